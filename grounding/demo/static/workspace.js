// The page's state, and what each action does to it. A change is shown at once, and the outbox sends it on.
import { call, Outbox } from "./api.js";
import { $, percent, say } from "./dom.js";
import { Editor, overlap } from "./editor.js";
import * as panels from "./panels.js";

// A photo cannot be confirmed sooner than this after it appears, so that a double click does not confirm it unseen.
const GLANCE_MS = 800;

export const state = {
  project: await call("GET", "project"), offline: null, list: "left", page: 0,
  photo: null, mode: "labels", label: null, caption: null, phrase: 0,
};
const histories = new Map();
export const trail = [];
let opening = 0, refreshing = 0;

export const outbox = new Outbox({
  project: state.project.id,
  onChange: () => panels.drawHeader(state, outbox),
  onStale: message => new Promise(resolve => {
    const dialog = $("stale");
    dialog.querySelector("p").textContent = message;
    dialog.returnValue = "";
    dialog.onclose = () => dialog.returnValue ? resolve(dialog.returnValue === "mine") : dialog.showModal();
    dialog.showModal();
    // An Enter that was meant for the photo must not answer this.
    document.activeElement.blur();
  }),
  onRefused: (id, error) => {
    if (error.status !== 409) say(error.message);
    if (id === state.photo?.id) attempt(open)(id);
  },
});

export const attempt = action => (...values) => Promise.resolve().then(() => action(...values)).catch(error => say(error.message));
export const sentenceOf = (photo, caption) => photo?.document.sentences.find(one => one.caption === caption);
// What the editor shows: the photo's labels, or one of its sentences.
export const layer = () => state.mode === "labels" ? state.photo?.document : sentenceOf(state.photo, state.caption);
const classOf = id => state.project.classes.find(one => one.id === id);

export const editor = new Editor($("canvas"), {
  marks: () => layer()?.boxes.filter(mark => state.mode !== "labels" || classOf(mark.label)) ?? [],
  style: ({ label, score }) => {
    const [name, number] = state.mode === "labels" ? [classOf(label).name, label - 1] : [layer().phrases[label].text, label];
    return { colour: panels.colourOf(number), text: score ? `${name} ${percent(score)}` : name };
  },
  draw: box => {
    if (!layer() || (state.mode === "labels" && !classOf(state.label))) {
      say(state.mode === "labels" ? "Add a class first." : "Type a caption first.");
      return render();
    }
    const label = state.mode === "labels" ? state.label : state.phrase;
    editor.selected = null;
    editMarks([label], marks => {
      // A first box for a phrase corrects the model's.
      const kept = state.mode === "labels" || layer().pinned.includes(label) ? marks : marks.filter(mark => mark.label !== label);
      return [...kept, { label, box, score: null }];
    });
  },
  reshape: (mark, box) => editMarks([mark.label], () => { Object.assign(mark, { box, score: null }); }),
  selected: mark => {
    if (mark && state.mode === "sentence") state.phrase = mark.label;
    render();
  },
});

export function render() {
  const { photo, project } = state, history = histories.get(photo?.id);
  if (!classOf(state.label)) state.label = project.classes[0]?.id ?? null;
  panels.drawHeader(state, outbox);
  for (const draw of [panels.drawPhotos, panels.drawClasses, panels.drawSentence, panels.drawModel]) draw(state, act);
  $("welcome").hidden = Boolean(photo);
  $("toolbar").hidden = $("confirm").disabled = !photo;
  if (!photo) return;
  if (state.mode === "labels") photo.classesSeen = true;
  const note = photo.looking ? "Looking…" : panels.noteOn(photo, project.classes) || "Not confirmed";
  $("name").textContent = photo.name;
  Object.assign($("state"), { textContent: note, className: note === "Confirmed" ? "badge done" : "badge" });
  $("undo").disabled = !history.undo.length;
  $("redo").disabled = !history.redo.length;
  editor.render();
}

function store(photo) {
  Object.assign(photo, { edited: true, touched: true });
  outbox.push(photo.id, photo.document, false);
  panels.drawExplanation(null);
  render();
}

// Every change that a person makes goes through here, so each can be undone.
export function edit(change, photo = state.photo) {
  const history = histories.get(photo.id);
  history.undo.push(structuredClone(photo.document));
  history.redo = [];
  change(photo.document);
  store(photo);
}

// `change` may give new marks. In a sentence, the phrases of `labels` become pinned and the others follow.
export function editMarks(labels, change) {
  const own = layer();
  edit(() => {
    own.boxes = change(own.boxes) ?? own.boxes;
    if (own.pinned) own.pinned = [...new Set([...own.pinned, ...labels])];
  });
  if (own.pinned) attempt(follow)(state.photo, own);
}

export function travel(from, to) {
  const history = histories.get(state.photo?.id);
  if (!history?.[from].length) return;
  history[to].push(state.photo.document);
  state.photo.document = history[from].pop();
  store(state.photo);
  attempt(suggest)(state.photo);
}

async function follow(photo, sentence) {
  const asked = JSON.stringify(sentence), answer = await call("POST", `photos/${photo.id}/ground`, sentence);
  // A later gesture has its own answer on the way.
  if (sentenceOf(photo, sentence.caption) !== sentence || JSON.stringify(sentence) !== asked || photo !== state.photo) return;
  const isPinned = mark => sentence.pinned.includes(mark.label);
  if (editor.gesture?.mark && !isPinned(editor.gesture.mark) && editor.gesture.kind !== "draw") return;
  sentence.boxes = [...sentence.boxes.filter(isPinned), ...answer.sentence.boxes.filter(mark => !isPinned(mark))];
  sentence.phrases = answer.sentence.phrases;
  store(photo);
}

// The model's boxes join those of the classes that the photo has not been searched for. They never replace any.
function take(photo, { boxes, classes }) {
  const { document } = photo, own = document.boxes;
  document.boxes = [...own, ...boxes.filter(mark => !document.classes.includes(mark.label) && !own.some(one => classOf(one.label) && overlap(one.box, mark.box) > 0.5))];
  document.classes = [...new Set([...document.classes, ...classes])];
}

export async function suggest(photo) {
  if (!photo || photo.looking || state.project.classes.every(one => photo.document.classes.includes(one.id))) return;
  photo.looking = true;
  render();
  try {
    const suggested = await call("POST", `photos/${photo.id}/suggest`);
    if (photo !== state.photo || photo.left) return;
    take(photo, suggested);
    // What has just appeared has not been seen either.
    if (photo.shownAt && suggested.boxes.length) Object.assign(photo, { shownAt: performance.now(), touched: false, classesSeen: false });
    if (photo.edited) outbox.push(photo.id, photo.document, false);
  } finally {
    photo.looking = false;
    render();
  }
  await suggest(photo);
}

export async function open(id, remember = true) {
  const turn = ++opening, sent = outbox.latest(id), photo = await call("POST", `photos/${id}/open`);
  const picture = Object.assign(new Image(), { src: panels.addressOf(photo, "full") });
  await picture.decode().catch(() => { throw new Error(`The file of ${photo.name} cannot be read.`); });
  if (turn !== opening) return;
  // What is still on its way is newer than what the server gave.
  const waiting = outbox.latest(id) ?? (outbox.revisions.get(id) > photo.revision ? sent : null);
  if (!waiting) outbox.seen(id, photo.revision);
  photo.document = structuredClone(waiting?.document) ?? photo.document ?? { boxes: [], sentences: [], classes: [] };
  if (photo.suggested) take(photo, photo.suggested);
  if (!histories.has(id)) histories.set(id, { undo: [], redo: [] });
  if (remember && state.photo && state.photo.id !== id) trail.push(state.photo.id);
  Object.assign(state, { photo, caption: photo.document.sentences.at(-1)?.caption ?? null, phrase: 0 });
  photo.shownAt = performance.now();
  panels.drawExplanation(null);
  editor.show(picture.src, [photo.width, photo.height]);
  render();
  attempt(suggest)(photo);
}

export async function refresh() {
  const turn = ++refreshing;
  try {
    const project = await call("GET", `project?state=${state.list}&page=${state.page}`);
    if (turn === refreshing) Object.assign(state, { project, offline: null });
  } catch (error) {
    state.offline = error.message;
  }
  render();
}

export async function goOn() {
  await refresh();
  const next = state.project.next.find(id => id !== state.photo?.id && !outbox.latest(id)?.confirm);
  if (next) await open(next);
  return next;
}

export async function confirm() {
  const photo = state.photo;
  if (!photo || photo.left) return;
  if (!photo.touched && performance.now() - photo.shownAt < GLANCE_MS) return say("This one has only just appeared. Look it over, and confirm again.");
  if (!state.project.classes.length && !photo.document.sentences.length) return say("Add a class or a sentence first.");
  if (!photo.classesSeen && state.project.classes.length) {
    state.mode = "labels";
    Object.assign(photo, { shownAt: performance.now(), touched: false });
    render();
    return say("Look over this photo's classes too, and confirm again.");
  }
  // The boxes of a removed class are hidden, so they are kept only if they were checked before.
  const checked = photo.document.classes = [...new Set([...photo.checked ?? [], ...state.project.classes.map(one => one.id)])];
  photo.document.boxes = photo.document.boxes.filter(mark => checked.includes(mark.label));
  outbox.push(photo.id, photo.document, true);
  Object.assign(photo, { left: true, edited: false, checked: photo.document.classes });
  try {
    if (!await goOn() && !state.offline && !outbox.problem) say("That was the last photo.");
  } finally {
    photo.left = false;
  }
}

export async function step(by) {
  const ids = state.project.photos.map(one => one.id), place = ids.indexOf(state.photo?.id);
  if (by < 0 && trail.length) await open(trail.pop(), false);
  else if (ids[place + by]) await open(ids[place + by], by > 0);
}

export async function upload(files) {
  const problems = [];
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
  if (problems.length) say(`${problems.length} of ${files.length} files were left out. ${problems[0]}`, true);
}

export function asking(dialog, then) {
  dialog.returnValue = "";
  dialog.onclose = attempt(async () => {
    if (dialog.returnValue) await then(dialog.querySelector("form").elements, dialog.returnValue);
    await refresh();
  });
  dialog.showModal();
}

export const act = {
  open: attempt(open),
  pick(label) {
    const mark = editor.selected;
    state[state.mode === "labels" ? "label" : "phrase"] = label;
    if (state.mode === "sentence") {
      editor.selected = null;
      panels.drawExplanation(null);
    } else if (mark && mark.label !== label) editMarks([], () => { Object.assign(mark, { label, score: null }); });
    render();
  },
  editClass(id) {
    const fields = $("editing").querySelector("form").elements;
    [fields.title.value, fields.words.value] = [classOf(id).name, classOf(id).words];
    asking($("editing"), (_, choice) => choice === "remove"
      ? call("DELETE", `classes/${id}`) : call("PUT", `classes/${id}`, { name: fields.title.value, words: fields.words.value }));
  },
  togglePin(phrase) {
    const sentence = layer(), others = sentence.pinned.filter(one => one !== phrase);
    edit(() => { sentence.pinned = sentence.pinned.includes(phrase) ? others : [...others, phrase]; });
    attempt(follow)(state.photo, sentence);
  },
  showSentence(caption) {
    Object.assign(state, { caption, phrase: 0 });
    panels.drawExplanation(null);
    render();
  },
  removeSentence: caption => edit(document => { document.sentences = document.sentences.filter(one => one.caption !== caption); }),
  showRival(box) {
    editor.rival = box;
    editor.render();
  },
};
