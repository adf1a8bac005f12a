// What the page knows, and what follows from it. Nothing here changes it.
import { call } from "./api.js";

export const state = {
  project: await call("GET", "project"), offline: null, list: "left", page: 0,
  // Beside the server's fields, a photo has `seen`: the classes and the captions that have been on screen.
  photo: null, mode: "labels", label: null, caption: null, phrase: 0,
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
export const entityOf = phrase => shownSentence().phrases[phrase]?.entity ?? phrase;
export const speaksFor = phrase => entityOf(phrase) === entityOf(state.phrase) ? phrase === state.phrase
  : shownSentence().phrases.findIndex((_, other) => entityOf(other) === entityOf(phrase)) === phrase;
export const unsearched = () => state.photo ? state.project.classes.filter(one => !state.photo.document.classes.includes(one.id)) : [];
export const staleSentence = () => state.photo?.document.sentences.find(one => one.stale);
export const explanationKey = () => JSON.stringify([state.photo?.id, shownSentence()]);
// What the user is waiting for, if anything. Nothing can be confirmed meanwhile.
export const awaited = () => state.busy[0] ?? (unsearched().length || staleSentence() ? "Looking…" : null);
