// The page's state, and what each gesture does to it. A change is shown at once, and the outbox sends it on.
import { call, Outbox } from "./api.js";
import { $, percent, say } from "./dom.js";
import { Editor, overlap } from "./editor.js";
import * as panels from "./panels.js";

const POLL_MS = 700;
// A photo cannot be confirmed sooner than this after it appears, so that a double click does not confirm it unseen.
const GLANCE_MS = 800;

const state = {
  project: await call("GET", "project"), offline: null, list: "left", page: 0,
  photo: null, mode: "labels", label: null, caption: null, phrase: 0,
};
const histories = new Map(), trail = [];
let opening = 0, refreshing = 0;

const outbox = new Outbox({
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

const attempt = action => (...values) => Promise.resolve().then(() => action(...values)).catch(error => say(error.message));
const sentenceOf = (photo, caption) => photo?.document.sentences.find(one => one.caption === caption);
// What the editor shows: the photo's labels, or one of its sentences.
const layer = () => state.mode === "labels" ? state.photo?.document : sentenceOf(state.photo, state.caption);
const classOf = id => state.project.classes.find(one => one.id === id);

const editor = new Editor($("canvas"), {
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

function render() {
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
function edit(change, photo = state.photo) {
  const history = histories.get(photo.id);
  history.undo.push(structuredClone(photo.document));
  history.redo = [];
  change(photo.document);
  store(photo);
}

// `change` may give new marks. In a sentence, the phrases of `labels` become pinned and the others follow.
function editMarks(labels, change) {
  const own = layer();
  edit(() => {
    own.boxes = change(own.boxes) ?? own.boxes;
    if (own.pinned) own.pinned = [...new Set([...own.pinned, ...labels])];
  });
  if (own.pinned) attempt(follow)(state.photo, own);
}

function travel(from, to) {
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

async function suggest(photo) {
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

async function open(id, remember = true) {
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

async function refresh() {
  const turn = ++refreshing;
  try {
    const project = await call("GET", `project?state=${state.list}&page=${state.page}`);
    if (turn === refreshing) Object.assign(state, { project, offline: null });
  } catch (error) {
    state.offline = error.message;
  }
  render();
}

async function goOn() {
  await refresh();
  const next = state.project.next.find(id => id !== state.photo?.id && !outbox.latest(id)?.confirm);
  if (next) await open(next);
  return next;
}

async function confirm() {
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

async function step(by) {
  const ids = state.project.photos.map(one => one.id), place = ids.indexOf(state.photo?.id);
  if (by < 0 && trail.length) await open(trail.pop(), false);
  else if (ids[place + by]) await open(ids[place + by], by > 0);
}

async function upload(files) {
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

function asking(dialog, then) {
  dialog.returnValue = "";
  dialog.onclose = attempt(async () => {
    if (dialog.returnValue) await then(dialog.querySelector("form").elements, dialog.returnValue);
    await refresh();
  });
  dialog.showModal();
}

const act = {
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
