// What the page knows, and what follows from it. Nothing here changes it.
import { call } from "./api.js";

export const state = {
  project: await call("GET", "project"), offline: null, list: "left", page: 0,
  // Beside the server's fields, a photo has `seen`: the classes and the captions that have been on screen.
  photo: null, mode: "labels", label: null, caption: null, phrase: 0,
  // `lit` is a phrase that the pointer is on, in the text or on the photo. `tool` is null, "joining" or "adding".
  lit: null, tool: null,
  // The explanation is { key, phrases }, and is shown only while its key is that of the sentence on screen.
  explaining: false, explanation: null,
  // The words for each request of the user's that the server has not finished.
  busy: [],
};

export const classOf = id => state.project.classes.find(one => one.id === id);
export const sentenceOf = caption => state.photo?.document.sentences.find(one => one.caption === caption);
export const shownSentence = () => state.mode === "sentence" ? sentenceOf(state.caption) : undefined;
// What the editor shows: the photo's classes, or one of its sentences.
export const layer = () => state.mode === "labels" ? state.photo?.document : shownSentence();
// The mentions of one entity share a colour, and only one of them shows its boxes: the chosen one, or else the first.
export const entityOf = (phrase, sentence = shownSentence()) => sentence.phrases[phrase]?.entity ?? phrase;
export const mentionsOf = (phrase, sentence = shownSentence()) =>
  [...sentence.phrases.keys()].filter(other => entityOf(other, sentence) === entityOf(phrase, sentence));
export const firstMentions = () => [...shownSentence()?.phrases.keys() ?? []].filter(phrase => mentionsOf(phrase)[0] === phrase);
export const speaksFor = phrase => phrase === (entityOf(phrase) === entityOf(state.phrase) ? state.phrase : mentionsOf(phrase)[0]);
export const isPinned = phrase => mentionsOf(phrase).some(one => shownSentence().pinned.includes(one));
// An earlier model gave this class's boxes, and nobody has touched them.
export const isOutdated = id => (state.photo.document.suggested[id] ?? state.project.generation) !== state.project.generation;
export const unsearched = () => state.photo ? state.project.classes.filter(one => !state.photo.document.classes.includes(one.id)) : [];
export const staleSentence = () => state.photo?.document.sentences.find(one => one.stale);
export const explanationKey = () => JSON.stringify([state.photo?.id, shownSentence()]);
// What the user is waiting for, if anything. Nothing can be confirmed meanwhile.
export const isFinding = () => Boolean(state.photo?.document.sentences.some(one => !one.phrases.length));
export const awaited = () => state.busy[0] ?? (isFinding() ? "Finding…" : unsearched().length || staleSentence() ? "Looking…" : null);
