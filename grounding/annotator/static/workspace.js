// The open photo: its edits, and the model's answers about it. Every change ends in `update`, which asks the server
// whatever the state calls for and then draws the state.
import { call, Outbox } from "./api.js";
import { $, percent, say } from "./dom.js";
import { Editor, overlap } from "./editor.js";
import { forget, record } from "./history.js";
import { Inquiry } from "./inquiry.js";
import * as panels from "./panels.js";
import { classOf, entityOf, explanationKey, layer, sentenceOf, shownSentence, speaksFor, staleSentence, state, unsearched } from "./state.js";

export const trail = [];
let opening = 0, refreshes = 0, refreshed = 0;

export const attempt = action => (...values) =>
  Promise.resolve().then(() => action(...values)).catch(error => say(error.message)).finally(update);

export const outbox = new Outbox({
  project: state.project.id,
  onChange: () => panels.drawHeader(outbox),
  onStale: panels.askWhichVersion,
  onRefused: (id, error) => {
    if (error.status !== 409) say(error.message);
    forget(step => step.photo === id);
    if (id === state.photo?.id) attempt(open)(id);
  },
});

export const editor = new Editor($("canvas"), {
  marks: () => layer()?.boxes.filter(mark => state.mode === "labels" ? classOf(mark.label) : speaksFor(mark.label)) ?? [],
  ignored: () => state.mode === "labels" ? state.photo?.kept.filter(one => one.ignored && classOf(one.label)).map(one => one.box) ?? [] : [],
  style: ({ label, score }) => {
    const [name, number] = state.mode === "labels" ? [classOf(label).name, label - 1] : [layer().phrases[label].text, entityOf(label)];
    return { colour: panels.colourOf(number), text: score ? `${name} ${percent(score)}` : name };
  },
  draw: box => {
    if (!layer() || (state.mode === "labels" && !classOf(state.label))) {
      return say(state.mode === "labels" ? "Add a class first." : "Type a caption first.");
    }
    const mark = { label: state.mode === "labels" ? state.label : state.phrase, box, score: null };
    const own = layer().boxes.filter(one => one.label === mark.label);
    // A first box for a phrase corrects the model's one. Where the model found several, it joins them.
    const corrected = state.mode === "sentence" && !layer().pinned.includes(mark.label) && own.length === 1 ? own[0] : null;
    editMarks("drawing a box", mark.label, marks => [...marks.filter(one => one !== corrected), mark]);
    return mark;
  },
  reshape: (mark, box) => {
    editMarks("moving a box", mark.label, () => { Object.assign(mark, { box, score: null }); });
    return mark;
  },
  clicked: mark => { if (state.mode === "sentence") state.phrase = mark.label; },
  idle: () => update(),
});

const [search, following, explaining] = [0, 1, 2].map(() => new Inquiry(() => update()));

// The model's boxes for the classes that the photo has not been searched for.
function searchWanted(photo) {
  const ids = unsearched().map(one => one.id);
  return ids.length ? {
    key: [photo.id, ids],
    ask: () => call("POST", `photos/${photo.id}/suggest`),
    take: suggested => takeSuggestions(photo, suggested),
    // The photo can still be labelled by hand.
    refused: error => {
      say(error.message, true);
      photo.failed = ids;
      takeSuggestions(photo, { boxes: [], classes: ids });
    },
  } : null;
}

// They join the boxes that are there, and never replace any. They are saved with the next edit: saving them now would
// let a tab that only looks at a photo put another tab's copy out of date.
function takeSuggestions(photo, { boxes, classes }) {
  const { document } = photo, own = document.boxes.filter(one => classOf(one.label));
  const fresh = boxes.filter(mark => !document.classes.includes(mark.label) && !own.some(one => overlap(one.box, mark.box) > 0.5));
  document.boxes.push(...fresh);
  document.classes = [...new Set([...document.classes, ...classes])];
  if (fresh.length) photo.changedAt = performance.now();
}

// The other phrases of a sentence whose pins have changed.
function followingWanted(photo) {
  const sentence = staleSentence(), isPinned = mark => sentence.pinned.includes(mark.label);
  const settle = () => {
    Object.assign(sentence, { stale: false });
    photo.seen.captions.delete(sentence.caption);
    outbox.push(photo.id, photo.document);
  };
  return sentence ? {
    key: [photo.id, sentence],
    ask: () => call("POST", `photos/${photo.id}/ground`, sentence),
    take: ({ sentence: { boxes, phrases } }) => {
      const [before, after] = [sentence.boxes, boxes].map(marks => marks.filter(mark => !isPinned(mark)));
      const isSame = before.length === after.length && before.every((mark, index) => overlap(mark.box, after[index].box) > 0.9);
      if (!isSame) photo.changedAt = performance.now();
      Object.assign(sentence, { phrases, boxes: [...sentence.boxes.filter(isPinned), ...after] });
      settle();
    },
    refused: error => { say(error.message, true); settle(); },
  } : null;
}

function explanationWanted(photo) {
  const sentence = shownSentence(), key = explanationKey();
  return state.explaining && sentence && !sentence.stale && state.explanation?.key !== key ? {
    key,
    ask: () => call("POST", `photos/${photo.id}/explain`, sentence),
    take: phrases => { state.explanation = { key, phrases }; },
    refused: error => { say(error.message); state.explaining = false; },
  } : null;
}

export function update() {
  const { photo } = state, inquiries = [[search, searchWanted], [following, followingWanted], [explaining, explanationWanted]];
  // A reply must not change the boxes under a hand that is dragging one.
  while (inquiries.some(([inquiry, wanted]) => inquiry.pursue(wanted(photo), !editor.gesture)));
  if (!classOf(state.label)) state.label = state.project.classes[0]?.id ?? null;
  if (!(state.phrase < shownSentence()?.phrases.length)) state.phrase = 0;
  if (photo && state.mode === "labels") for (const id of photo.document.classes) photo.seen.classes.add(id);
  if (shownSentence()) photo.seen.captions.add(state.caption);
  panels.draw(outbox);
  editor.render();
}

// Resolves once the pins have been answered, or cannot be for now.
export async function settled() {
  while (following.isOpen && !state.offline) await new Promise(resolve => setTimeout(resolve, 20));
}

// The page shows `words` until the work is done.
export async function whileBusy(words, work) {
  state.busy.push(words);
  update();
  try {
    return await work();
  } finally {
    state.busy.splice(state.busy.indexOf(words), 1);
  }
}

function store(photo) {
  photo.edited = true;
  outbox.push(photo.id, photo.document);
  update();
}

// Every change that a person makes to a photo goes through here. Undoing it goes back to where it was made.
export function edit(what, change) {
  const { photo, mode, caption } = state, boxes = () => new Set(layer()?.boxes.map(mark => JSON.stringify([mark.box, mark.label])));
  let other = structuredClone(photo.document);
  record({
    what, photo: photo.id,
    apply: async () => {
      if (state.photo?.id !== photo.id && !await open(photo.id)) throw new Error("Another photo was opened meanwhile.");
      Object.assign(state, { mode, caption });
      const before = boxes();
      [state.photo.document, other] = [other, state.photo.document];
      const after = boxes();
      editor.flash([...before, ...after].filter(one => before.has(one) !== after.has(one)).map(one => JSON.parse(one)[0]));
      state.photo.seen.captions.clear();
      store(state.photo);
    },
  });
  change(photo.document);
  // A gesture shows that the user has looked.
  photo.changedAt = -Infinity;
  store(photo);
}

// `change` may give new marks. In a sentence, the phrase `label` becomes pinned and the others follow.
export function editMarks(what, label, change) {
  const own = layer();
  edit(what, () => {
    own.boxes = change(own.boxes) ?? own.boxes;
    if (!own.pinned) return;
    Object.assign(own, { pinned: [...new Set([...own.pinned, label])], stale: true });
    state.phrase = label;
  });
}

// Resolves to false if another photo was asked for meanwhile.
export async function open(id, remember = true) {
  const turn = ++opening;
  await settled();
  const sent = outbox.latest(id), photo = await call("POST", `photos/${id}/open`);
  const picture = Object.assign(new Image(), { src: panels.addressOf(photo, "full") });
  await picture.decode().catch(() => { throw new Error(`The file of ${photo.name} cannot be read.`); });
  if (turn !== opening) return false;
  // What is still on its way is newer than what the server gave.
  const isNewer = outbox.revisions.get(id) > photo.revision, inHand = state.photo?.id === id && isNewer ? state.photo : sent;
  const waiting = outbox.latest(id) ?? (isNewer ? inHand : null);
  if (!waiting) outbox.seen(id, photo.revision);
  photo.document = structuredClone(waiting?.document) ?? photo.document ?? { boxes: [], sentences: [], classes: [] };
  if (photo.suggested) takeSuggestions(photo, photo.suggested);
  Object.assign(photo, { seen: { classes: new Set(), captions: new Set() }, changedAt: performance.now() });
  if (remember && state.photo && state.photo.id !== id) trail.push(state.photo.id);
  Object.assign(state, { photo, caption: photo.document.sentences.at(-1)?.caption ?? null, phrase: 0, explaining: false });
  editor.show(picture.src, [photo.width, photo.height]);
  update();
  return true;
}

// A reply is used unless one that was asked for later has come first. So a slow server's replies all count.
export async function refresh() {
  const turn = ++refreshes, query = () => `project?state=${state.list}&page=${state.page}`, asked = query();
  const outcome = await call("GET", asked).then(project => ({ project, offline: null }), error => ({ offline: error.message }));
  if (turn > refreshed && asked === query()) {
    refreshed = turn;
    Object.assign(state, outcome);
  }
  update();
}

export async function ask(caption) {
  const photo = state.photo;
  if (!photo) return say("Add a photo first.");
  if (!sentenceOf(caption)) {
    const { sentence, warnings } = await whileBusy("Finding…", () => call("POST", `photos/${photo.id}/ground`, { caption }));
    if (photo !== state.photo || sentenceOf(caption)) return;
    edit("adding a sentence", document => document.sentences.push(sentence));
    photo.changedAt = performance.now();
    if (warnings.length) say(warnings.join(" "));
  }
  Object.assign(state, { caption, phrase: 0 });
}
