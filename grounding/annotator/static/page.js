// Binds the forms, buttons and keys to the actions, and starts the page.
import * as actions from "./actions.js";
import { call } from "./api.js";
import { $, say } from "./dom.js";
import { travel } from "./history.js";
import * as panels from "./panels.js";
import { isCorrection } from "./passage.js";
import { firstMentions, state } from "./state.js";
import { ask, attempt, editor, open, outbox, refresh, update, whileBusy } from "./workspace.js";

const POLL_MS = 700, SLOW_DOUBLE_CLICK_MS = 2500;
const act = Object.fromEntries(Object.entries({ ...actions, open, travel }).map(([name, action]) => [name, attempt(action)]));
panels.bind(act);

// Afterwards the keys belong to the editor again.
function onSubmit(form, action) {
  form.onsubmit = event => {
    event.preventDefault();
    document.activeElement.blur();
    attempt(action)(form.elements[0]);
  };
}

onSubmit($("new-class"), field => {
  const names = field.value.split(",").filter(name => name.trim());
  field.value = "";
  return actions.addClasses(names);
});
onSubmit($("ask"), field => ask(field.value.trim(), isCorrection()));
const captionField = $("ask").elements.caption;
captionField.oninput = update;
captionField.onkeydown = event => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("ask").requestSubmit();
};
$("keep").onclick = attempt(() => ask(captionField.value.trim(), false));
$("join").onclick = () => act.toggleTool("joining");
$("another").onclick = () => act.toggleTool("adding");
$("part").onclick = act.part;

$("why").onclick = attempt(() => { state.explaining = !state.explaining; });
$("confirm").onclick = act.confirm;
$("undo").onclick = () => act.travel(true);
$("redo").onclick = () => act.travel(false);
$("fit").onclick = () => editor.fit();
$("add").onclick = () => $("files").click();
$("files").onchange = () => act.upload([...$("files").files]).then(() => { $("files").value = ""; });
$("import").onclick = act.importPath;
// The second click of a slow double click lands on the next photo, with the pointer still on the button.
let removedAt = -Infinity;
$("remove").onpointerleave = () => { if (state.photo) removedAt = -Infinity; };
$("remove").onclick = () => {
  if (state.busy.length || performance.now() - removedAt < SLOW_DOUBLE_CLICK_MS) return;
  act.removePhoto().then(() => { removedAt = performance.now(); });
};
for (const button of document.querySelectorAll("[data-export]")) {
  button.onclick = attempt(() => whileBusy("Exporting…", async () => {
    await outbox.flushed();
    const { written, leftOut } = await call("POST", `export/${button.dataset.export}`);
    say(`Written to ${written}. ${leftOut}`.trim(), Boolean(leftOut));
  }));
}
$("export").ontoggle = attempt(async () => {
  if ($("export").open) $("left-out").textContent = await outbox.flushed().then(() => call("GET", "left-out"));
});
for (const tab of $("lists").children) tab.onclick = () => { Object.assign(state, { list: tab.dataset.list, page: 0 }); refresh(); };
for (const tab of $("modes").children) tab.onclick = () => { state.mode = tab.dataset.mode; update(); };
$("earlier").onclick = () => { state.page -= 1; refresh(); };
$("later").onclick = () => { state.page += 1; refresh(); };
addEventListener("dragover", event => event.preventDefault());
addEventListener("drop", event => { event.preventDefault(); act.upload([...event.dataTransfer.files]); });
addEventListener("beforeunload", event => { if (outbox.problem) event.preventDefault(); });
addEventListener("click", event => {
  if (!event.target.closest("#export")) $("export").open = false;
  // After a click with the mouse, Enter and Space belong to the editor and not to that button.
  if (event.detail) event.target.closest("button, mark")?.blur();
});

function keyAction({ key, ctrlKey, metaKey, shiftKey, repeat }) {
  const mark = editor.target, letter = key.toLowerCase();
  if (ctrlKey || metaKey) return { z: () => travel(!shiftKey), y: () => travel(false) }[letter];
  const arrow = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[key];
  if (arrow) return () => mark && editor.host.reshape(mark, editor.shifted(mark.box, arrow.map(x => x * (shiftKey ? 10 : 1))));
  if (/^[1-9]$/.test(key)) {
    const labels = state.mode === "labels" ? state.project.classes.map(one => one.id) : firstMentions();
    return () => key <= labels.length && actions.pick(labels[key - 1]);
  }
  const erase = () => mark && !repeat && actions.erase(mark);
  return {
    delete: erase, backspace: erase, escape: () => { state.tool = null; editor.cancel(); }, enter: () => repeat || actions.confirm(), f: () => editor.fit(),
    " ": () => { editor.panning = true; }, a: () => actions.step(-1), d: () => actions.step(1),
  }[letter];
}

addEventListener("keydown", event => {
  const isControl = event.target.closest("button, summary, a, mark") && ["Enter", " "].includes(event.key);
  const action = !event.target.closest("input, textarea") && !document.querySelector("dialog[open]") && !isControl && !event.altKey && keyAction(event);
  if (!action) return;
  event.preventDefault();
  // In the middle of a drag, only Escape has a clear meaning.
  if (!editor.gesture || event.key === "Escape") attempt(action)();
});
addEventListener("keyup", event => { if (event.key === " ") editor.panning = false; });
addEventListener("blur", () => { editor.panning = false; });

if (!state.project.counts.left && state.project.counts.done) state.list = "done";
update();
await outbox.recover();
await (state.project.current ? open(state.project.current) : Promise.reject()).catch(attempt(async () => {
  if (!await actions.goOn() && !state.photo && state.project.photos.length) await open(state.project.photos[0].id);
}));
for (;;) {
  await new Promise(resolve => setTimeout(resolve, POLL_MS));
  await refresh();
}
