// What the buttons and the keys do to the project: confirming, moving among photos, and changing its photos and classes.
import { call } from "./api.js";
import { $, html, say } from "./dom.js";
import * as entities from "./entities.js";
import { record } from "./history.js";
import { asked, someOf } from "./panels.js";
import { offer } from "./passage.js";
import { awaited, classOf, isPinned, shownSentence, state } from "./state.js";
import { choosePhrase, edit, editMarks, editor, open, outbox, refresh, trail, whileBusy } from "./workspace.js";

// Nothing is confirmed sooner than this after it appears, so that a double click does not reach it unseen.
const GLANCE_MS = 800;
const isNew = photo => performance.now() - photo.changedAt < GLANCE_MS;

export async function goOn() {
  const from = state.photo;
  await refresh();
  const next = state.project.next.find(id => id !== from?.id && !outbox.latest(id)?.confirm);
  // The user may have opened another photo meanwhile.
  if (next && state.photo === from) await open(next);
  return next;
}

// In a review of the photos that are done, the next or the previous one. False if there is none.
async function review(after) {
  const from = state.photo, found = await call("GET", `photos/${from.id}/beside?after=${after}`);
  if (found && state.photo === from) {
    state.page = found.page;
    await Promise.all([open(found.id), refresh()]);
  }
  return Boolean(found);
}

export async function confirm() {
  const { photo, project } = state;
  if (!photo || photo.leaving) return;
  if (awaited()) return say("The model has not answered yet. Look at its answer, and then confirm.");
  if (isNew(photo)) return say("This has only just appeared. Look it over, and confirm again.");
  if (!project.classes.length && !photo.seen.captions.size) return say("Add a class, or show a sentence, first.");
  if (project.classes.some(one => !photo.seen.classes.has(one.id))) {
    state.mode = "labels";
    photo.changedAt = performance.now();
    return say("Look over this photo's classes too, and confirm again.");
  }
  // The boxes of a removed class are hidden, so they are kept only if they were checked before.
  const { document } = photo, isReview = state.list === "done" && photo.checked, checked = [...new Set([...photo.checked ?? [], ...project.classes.map(one => one.id)])];
  Object.assign(document, { classes: checked, suggested: {}, boxes: document.boxes.filter(mark => checked.includes(mark.label)) });
  outbox.push(photo.id, document, [...photo.seen.captions]);
  const earlier = photo.confirmed?.sentences.filter(one => !photo.seen.captions.has(one.caption)) ?? [];
  const sentences = [...earlier, ...structuredClone(document.sentences.filter(one => photo.seen.captions.has(one.caption)))];
  Object.assign(photo, { leaving: true, edited: false, checked, confirmed: { sentences } });
  try {
    if (!(isReview && await review(true)) && !await goOn() && !state.offline && !outbox.problem) say("That was the last photo.");
  } finally {
    photo.leaving = false;
  }
}

export async function step(by) {
  const ids = state.project.photos.map(one => one.id), place = ids.indexOf(state.photo?.id);
  if (by < 0 && trail.length) await open(trail.pop(), false);
  else if (state.list === "done" && state.photo?.checked) await review(by > 0);
  else if (ids[place + by]) await open(ids[place + by], by > 0);
}

// Does something on the server, and records how to take it back.
async function undoably(what, apply) {
  await apply(false);
  record({ what, apply });
}

export async function removePhoto() {
  const { id, name } = state.photo;
  await undoably(`removing ${name}`, isUndo => whileBusy(isUndo ? "Restoring…" : "Removing…", async () => {
    await outbox.flushed();
    await (isUndo ? call("POST", `photos/${id}/restore`) : call("DELETE", `photos/${id}`));
    trail.splice(0, trail.length, ...trail.filter(one => one !== id));
    if (!isUndo && state.photo?.id === id) state.photo = null;
    await (isUndo ? Promise.all([open(id), refresh()]) : state.photo ? refresh() : goOn());
  }));
  say(`${name} is removed. Ctrl Z brings it back.`);
}

export async function upload(files) {
  const problems = [];
  await whileBusy("Adding photos…", async () => {
    for (const file of files) {
      try {
        if (file.size > state.project.uploadLimit) throw new Error(`${file.name} is over ${state.project.uploadLimit / 1e6} MB.`);
        const { id } = await call("POST", `photos?name=${encodeURIComponent(file.name)}`, file);
        if (!state.photo) await open(id);
      } catch (error) {
        problems.push(error.message);
      }
    }
    await refresh();
  });
  if (problems.length) say(`${problems.length} of ${files.length} files were left out. ${problems.join(" ")}`, true);
}

export async function importPath() {
  const answer = await asked($("importing"));
  if (!answer) return;
  const path = answer.fields.path.value, bringIn = may_renumber => whileBusy("Importing…", () => call("POST", "import", { path, may_renumber }));
  let { said, renumbered } = await bringIn(false);
  if (renumbered) {
    const agreed = await askAboutNumbers(renumbered);
    if (!agreed) return;
    ({ said } = await bringIn(true));
    if (agreed.fields.none.checked) await refresh().then(() => declareAbsent(state.project.classes.map(one => one.id)));
  }
  say(said, true);
  await refresh();
  // A set's photos come in as done, and the open photo may have got boxes.
  if (!state.project.counts.left) state.list = "done";
  await refresh();
  const shown = state.photo ?? state.project.photos[0];
  if (shown) await open(shown.id);
}

function askAboutNumbers(changes) {
  const row = (tag, cells) => html("tr", {}, ...cells.map(cell => html(tag, {}, String(cell))));
  $("renumbering").querySelector("form").reset();
  $("renumbering").querySelector("table").replaceChildren(row("th", ["Class", "In the set", "Here"]), ...changes.map(one => row("td", one)));
  return asked($("renumbering"));
}

export async function addClasses(names) {
  const known = state.project.classes.map(one => one.id), ids = [];
  await whileBusy("Looking…", async () => {
    for (const name of names) ids.push((await call("POST", "classes", { name })).id);
    await refresh();
  });
  const added = ids.filter(id => !known.includes(id));
  if (added.length && state.project.confirmed) await askIfAbsent(added);
}

// A photo that was confirmed before a class existed says nothing about it, unless the user says so.
export async function askIfAbsent(ids) {
  const names = ids.map(id => classOf(id)?.name).join(" or ");
  $("absent").querySelector("p").textContent = `Do the photos that you have already confirmed have no ${names} in them?`;
  if ((await asked($("absent")))?.choice === "none") await declareAbsent(ids);
}

async function declareAbsent(ids) {
  let undo = [];
  await undoably(`saying that they have no ${someOf(ids.map(id => classOf(id)?.name))}`, isUndo => whileBusy("Saving…", async () => {
    await outbox.flushed();
    ({ undo } = await call("POST", "absent", isUndo ? { undo } : { classes: ids }));
    await Promise.all([refresh(), state.photo?.checked && open(state.photo.id)]);
  }));
}

export async function editClass(id) {
  const { name, words } = classOf(id), fields = $("editing").querySelector("form").elements;
  [fields.title.value, fields.words.value] = [name, words];
  const answer = await asked($("editing")), changed = { name: fields.title.value, words: fields.words.value };
  if (!answer) return;
  const isRemoval = answer.choice === "remove";
  await undoably(`${isRemoval ? "removing" : "editing"} the class ${name}`, isUndo => whileBusy("Saving…", async () => {
    if (isRemoval) await (isUndo ? call("POST", `classes/${id}/restore`) : call("DELETE", `classes/${id}`));
    else await call("PUT", `classes/${id}`, isUndo ? { name, words } : changed);
    // Other words may find what the earlier ones did not.
    const document = state.photo?.document;
    if (!isRemoval && document && !state.photo.checked?.includes(id) && !document.boxes.some(mark => mark.label === id)) {
      document.classes = document.classes.filter(one => one !== id);
    }
    state.mode = "labels";
    await refresh();
  }));
}

// Chooses the class or the phrase to draw. Among classes, the highlighted box gets it too.
export function pick(label) {
  if (state.mode === "sentence") return choosePhrase(label);
  const mark = editor.target;
  state.label = label;
  if (!mark || mark.label === label) return;
  editMarks("relabelling a box", label, () => {
    delete state.photo.document.suggested[mark.label];
    Object.assign(mark, { label, score: null });
  });
}

export function erase(mark) {
  editMarks("deleting a box", mark.label, marks => marks.filter(one => one !== mark));
}

export function togglePin(phrase) {
  const sentence = shownSentence(), [what, change] = isPinned(phrase) ? ["unpinning", entities.unpin] : ["pinning", entities.pin];
  edit(`${what} a phrase`, () => change(sentence, phrase));
}

export function part() {
  const sentence = shownSentence();
  edit("parting two phrases", () => entities.part(sentence, state.phrase));
}

export function toggleTool(tool) {
  state.tool = state.tool === tool ? null : tool;
}

export function light(phrase) {
  state.lit = phrase;
}

export function showSentence(caption) {
  Object.assign(state, { caption, phrase: 0, tool: null });
  offer(caption);
}

export function removeSentence(caption) {
  state.caption = caption;
  edit("removing a sentence", document => { document.sentences = document.sentences.filter(one => one.caption !== caption); });
}

export function showRival(box) {
  editor.rival = box;
}
