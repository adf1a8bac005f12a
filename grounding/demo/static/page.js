// Binds the forms, buttons and keys to the workspace, and starts the page.
import { call } from "./api.js";
import { $, say } from "./dom.js";
import * as panels from "./panels.js";
import {
  act, asking, attempt, confirm, edit, editMarks, editor, goOn, layer, open, outbox, refresh, render, sentenceOf,
  state, step, suggest, trail, travel, upload,
} from "./workspace.js";

const POLL_MS = 700;

function onSubmit(form, action) {
  form.onsubmit = event => {
    event.preventDefault();
    attempt(action)(form.elements[0]);
  };
}

onSubmit($("new-class"), async field => {
  const names = field.value.split(",").filter(name => name.trim());
  field.value = "";
  field.blur();
  for (const name of names) await call("POST", "classes", { name });
  await refresh();
  await suggest(state.photo);
});

onSubmit($("ask"), async field => {
  const photo = state.photo, caption = field.value.trim();
  if (!photo) return say("Add a photo first.");
  if (!sentenceOf(photo, caption)) {
    const { sentence, warnings } = await call("POST", `photos/${photo.id}/ground`, { caption });
    if (photo !== state.photo) return;
    if (!sentenceOf(photo, caption)) edit(document => document.sentences.push(sentence));
    if (warnings.length) say(warnings.join(" "));
  }
  act.showSentence(caption);
});

$("why").onclick = attempt(async () => {
  const sentence = layer(), explained = await call("POST", `photos/${state.photo.id}/explain`, sentence);
  if (sentence === layer()) panels.drawExplanation(explained[state.phrase], act);
});
$("confirm").onclick = attempt(confirm);
$("undo").onclick = () => travel("undo", "redo");
$("redo").onclick = () => travel("redo", "undo");
$("fit").onclick = () => editor.fit();
$("add").onclick = () => $("files").click();
$("files").onchange = () => attempt(upload)([...$("files").files]).then(() => { $("files").value = ""; });
$("import").onclick = () => asking($("importing"), async ({ path }) => {
  say((await call("POST", "import", { path: path.value })).said);
  if (!state.photo) await goOn();
});
$("remove").onclick = attempt(async () => {
  const { id, name } = state.photo;
  await call("DELETE", `photos/${id}`);
  state.photo = null;
  trail.splice(0, trail.length, ...trail.filter(one => one !== id));
  say(`${name} is removed. If you add it again, its boxes come back.`);
  await goOn();
});
for (const button of document.querySelectorAll("[data-export]")) {
  button.onclick = attempt(async () => say((await call("POST", `export/${button.dataset.export}`)).said));
}
for (const tab of $("lists").children) tab.onclick = () => { Object.assign(state, { list: tab.dataset.list, page: 0 }); refresh(); };
for (const tab of $("modes").children) tab.onclick = () => { state.mode = tab.dataset.mode; render(); };
$("earlier").onclick = () => { state.page -= 1; refresh(); };
$("later").onclick = () => { state.page += 1; refresh(); };
addEventListener("dragover", event => event.preventDefault());
addEventListener("drop", event => { event.preventDefault(); attempt(upload)([...event.dataTransfer.files]); });
addEventListener("beforeunload", event => { if (outbox.problem) event.preventDefault(); });
addEventListener("click", event => {
  if (!event.target.closest("#export")) $("export").open = false;
  // After a click with the mouse, Enter and Space belong to the editor and not to that button.
  if (event.detail) event.target.closest("button")?.blur();
});

function keyAction({ key, ctrlKey, metaKey, shiftKey, repeat }) {
  const mark = editor.selected, letter = key.toLowerCase();
  if (ctrlKey || metaKey) return { z: () => shiftKey ? travel("redo", "undo") : travel("undo", "redo"), y: () => travel("redo", "undo") }[letter];
  const arrow = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[key];
  if (arrow && mark) return () => editor.host.reshape(mark, editor.shifted(mark.box, arrow.map(x => x * (shiftKey ? 10 : 1))));
  if (/^[1-9]$/.test(key)) {
    const labels = state.mode === "labels" ? state.project.classes.map(one => one.id) : [...layer()?.phrases.keys() ?? []];
    return () => key <= labels.length && act.pick(labels[key - 1]);
  }
  const aimed = editor.aimed, erase = () => aimed && !repeat && editMarks([aimed.label], marks => marks.filter(one => one !== aimed));
  const [back, forward] = [() => attempt(step)(-1), () => attempt(step)(1)];
  return {
    delete: erase, backspace: erase, escape: () => editor.cancel(), enter: () => repeat || attempt(confirm)(), f: () => editor.fit(),
    " ": () => { editor.panning = true; }, a: back, arrowleft: back, d: forward, arrowright: forward,
  }[letter];
}

addEventListener("keydown", event => {
  const isControl = event.target.closest("button, summary, a") && ["Enter", " "].includes(event.key);
  const action = !event.target.closest("input") && !document.querySelector("dialog[open]") && !isControl && !event.altKey && keyAction(event);
  if (!action) return;
  event.preventDefault();
  action();
});
addEventListener("keyup", event => { if (event.key === " ") editor.panning = false; });
addEventListener("blur", () => { editor.panning = false; });

render();
await outbox.recover();
await (state.project.current ? open(state.project.current) : Promise.reject()).catch(attempt(goOn));
for (;;) {
  await new Promise(resolve => setTimeout(resolve, POLL_MS));
  await refresh();
}
