// The open photo: its edits, and the model's answers about it. Every change ends in `update`, which asks the server
// whatever the state calls for and then draws the state.
import { call, Outbox } from "./api.js";
import { $, percent, say } from "./dom.js";
import { Editor, overlap } from "./editor.js";
import * as entities from "./entities.js";
import { forget, record } from "./history.js";
import { Inquiry } from "./inquiry.js";
import * as panels from "./panels.js";
import * as passage from "./passage.js";
import { classOf, entityOf, explanationKey, isOutdated, layer, sentenceOf, shownSentence, speaksFor, staleSentence, state, unsearched } from "./state.js";

export const trail = [];
let opening = 0, refreshes = 0, refreshed = 0;

export const attempt = action => (...values) =>
  Promise.resolve().then(() => action(...values)).catch(error => say(error.message)).finally(update);

export const outbox = new Outbox({
  project: state.project.id,
  onChange: () => panels.drawHeader(outbox),
  onStale: panels.askWhichVersion,
  onRefused: (id, error) => {
    forget(step => step.photo === id);
    if (id !== state.photo?.id) return;
    if (error.status === 410) state.photo = null;
    attempt(state.photo ? open : refresh)(id);
  },
});

export const editor = new Editor($("canvas"), {
  marks: () => layer()?.boxes.filter(mark => state.mode === "labels" ? classOf(mark.label) : speaksFor(mark.label)) ?? [],
  ignored: () => state.mode === "labels" ? state.photo?.kept.filter(one => one.ignored && classOf(one.label)).map(one => one.box) ?? [] : [],
  style: ({ label, score }) => {
    const [name, number] = state.mode === "labels" ? [classOf(label).name, label - 1] : [layer().phrases[label].text, entityOf(label)];
    const isLit = state.mode === "sentence" && state.lit !== null && entityOf(state.lit) === number;
    return { colour: panels.colourOf(number), text: score ? `${name} ${percent(score)}` : name, isLit };
  },
  draw: box => {
    if (!layer() || layer().phrases?.length === 0 || (state.mode === "labels" && !classOf(state.label))) {
      return say(state.mode === "labels" ? "Add a class first." : "Type a caption first.");
    }
    const mark = { label: state.mode === "labels" ? state.label : state.phrase, box, score: null };
    const own = layer().boxes.filter(one => one.label === mark.label);
    // A phrase's only box is replaced. Where it has several, the new one joins them.
    const corrected = state.mode === "sentence" && state.tool !== "adding" && own.length === 1 ? own[0] : null;
    editMarks("drawing a box", mark.label, marks => [...marks.filter(one => one !== corrected), mark]);
    return mark;
  },
  reshape: (mark, box) => {
    editMarks("moving a box", mark.label, () => { Object.assign(mark, { box, score: null }); });
    return mark;
  },
  clicked: mark => { if (state.mode === "sentence") choosePhrase(mark.label); },
  aimed: mark => {
    state.lit = state.mode === "sentence" ? mark?.label ?? null : null;
    passage.light();
  },
  idle: () => update(),
});

const [search, following, explaining] = [0, 1, 2].map(() => new Inquiry(() => update()));

// The model's boxes for the classes that the photo has not been searched for, or only by an earlier model.
function searchWanted(photo) {
  const ids = state.project.classes.filter(one => unsearched().includes(one) || (photo && isOutdated(one.id))).map(one => one.id);
  const { generation } = state.project;
  return ids.length ? {
    key: [photo.id, ids, generation],
    ask: () => call("POST", `photos/${photo.id}/suggest`),
    take: suggested => takeSuggestions(photo, suggested),
    // The photo can still be labelled by hand.
    refused: error => {
      say(error.message, true);
      takeSuggestions(photo, { boxes: photo.document.boxes, classes: ids, generation });
      photo.failed = ids;
    },
  } : null;
}

// They replace only boxes that nobody has touched. They are saved with the next edit: saving them now would let a tab
// that only looks at a photo put another tab's copy out of date.
function takeSuggestions(photo, { boxes, classes, generation }) {
  const { document } = photo, isUntouched = id => id in document.suggested;
  const renewed = classes.filter(id => !document.classes.includes(id) || (isUntouched(id) && document.suggested[id] !== generation));
  const replaced = document.boxes.filter(mark => renewed.includes(mark.label) && isUntouched(mark.label));
  const kept = document.boxes.filter(mark => !replaced.includes(mark)), shown = kept.filter(one => classOf(one.label));
  const fresh = boxes.filter(mark => renewed.includes(mark.label) && !shown.some(one => overlap(one.box, mark.box) > 0.5));
  for (const id of renewed.filter(id => !kept.some(mark => mark.label === id))) document.suggested[id] = generation;
  Object.assign(document, { boxes: [...kept, ...fresh], classes: [...new Set([...document.classes, ...classes])] });
  photo.failed = photo.failed?.filter(id => !renewed.includes(id));
  // The reply may know of a model that the last look at the project did not.
  state.project.generation = generation;
  if (!areAlike(replaced, fresh)) photo.changedAt = performance.now();
}

const areAlike = (marks, others) =>
  marks.length === others.length && marks.every(mark => others.some(one => one.label === mark.label && overlap(one.box, mark.box) > 0.9));

// The phrases of a new caption, or the other phrases of one whose pins or entities have changed.
function followingWanted(photo) {
  const sentence = staleSentence(), isNew = !sentence?.phrases.length, isPinned = mark => sentence.pinned.includes(mark.label);
  const settle = () => {
    Object.assign(sentence, { stale: false });
    photo.seen.captions.delete(sentence.caption);
    outbox.push(photo.id, photo.document);
  };
  return sentence ? {
    key: [photo.id, sentence],
    ask: () => call("POST", `photos/${photo.id}/ground`, sentence),
    take: ({ sentence: answered, warnings }) => {
      const [before, after] = [sentence, answered].map(({ boxes }) => boxes.filter(mark => !isPinned(mark)));
      if (isNew || !areAlike(before, after)) photo.changedAt = performance.now();
      Object.assign(sentence, answered, { boxes: [...sentence.boxes.filter(isPinned), ...after] });
      if (isNew && warnings.length) say(warnings.join(" "));
      settle();
    },
    refused: error => {
      say(error.message, true);
      // The text stays in its field, and any sentence that it was to correct comes back.
      if (isNew) photo.document.sentences = photo.document.sentences.map(one => one === sentence ? one.replaces : one).filter(Boolean);
      settle();
    },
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
  if (photo && !sentenceOf(state.caption)) state.caption = photo.document.sentences.at(-1)?.caption ?? null;
  if (!(state.phrase < shownSentence()?.phrases.length)) state.phrase = 0;
  if (photo && state.mode === "labels") for (const id of photo.document.classes) photo.seen.classes.add(id);
  if (shownSentence()) photo.seen.captions.add(state.caption);
  panels.draw(outbox);
  passage.drawSentences();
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
  state.tool = null;
  store(photo);
}

// `change` may give new marks. In a sentence, the phrase `label` becomes pinned and the others follow.
export function editMarks(what, label, change) {
  const own = layer();
  edit(what, () => {
    own.boxes = change(own.boxes) ?? own.boxes;
    if (own.suggested) return delete own.suggested[label];
    entities.pin(own, label);
    state.phrase = label;
  });
}

// After "Same as…", the phrase that was chosen joins this one.
export function choosePhrase(phrase) {
  const sentence = shownSentence(), chosen = state.phrase, joins = state.tool === "joining" && entityOf(phrase) !== entityOf(chosen);
  Object.assign(state, { phrase, tool: null });
  if (joins) edit("joining two phrases", () => entities.join(sentence, chosen, phrase));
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
  // A change that waited in the browser may be from a page that had none of these fields.
  photo.document.suggested ??= {};
  for (const one of photo.document.sentences) Object.assign(one, { same: one.same ?? [], different: one.different ?? [] });
  if (photo.suggested) takeSuggestions(photo, photo.suggested);
  Object.assign(photo, { seen: { classes: new Set(), captions: new Set() }, changedAt: performance.now() });
  if (remember && state.photo && state.photo.id !== id) trail.push(state.photo.id);
  Object.assign(state, { photo, caption: photo.document.sentences.at(-1)?.caption ?? null, phrase: 0, explaining: false, tool: null });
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

// The caption joins the photo at once, so it is kept whatever happens before its answer comes.
export function ask(caption, corrects) {
  if (!state.photo) return say("Add a photo first.");
  if (!caption) return say("Type a caption first.");
  if (!sentenceOf(caption)) {
    const shown = corrects ? shownSentence() : null, replaces = shown?.phrases.length ? shown : shown?.replaces ?? null;
    const sentence = { caption, phrases: [], boxes: [], pinned: [], same: [], different: [], stale: true, replaces };
    edit(shown ? "correcting a sentence" : "adding a sentence", document => {
      document.sentences = shown ? document.sentences.map(one => one === shown ? sentence : one) : [...document.sentences, sentence];
    });
  }
  Object.assign(state, { caption, phrase: 0 });
}
