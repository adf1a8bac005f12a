// How a person's word on who is who changes a sentence. The server then answers the other phrases again.
import { entityOf, mentionsOf } from "./state.js";

const tied = mentions => mentions.slice(1).map(other => [mentions[0], other]);
const touches = mentions => pair => pair.some(one => mentions.includes(one));

// These mentions are one entity, whose only pin, if it has one, is on `pinned`.
function makeOne(sentence, mentions, pinned) {
  const entity = entityOf(mentions[0], sentence);
  for (const one of mentions) sentence.phrases[one].entity = entity;
  Object.assign(sentence, {
    same: [...sentence.same.filter(pair => !touches(mentions)(pair)), ...tied(mentions)],
    different: sentence.different.filter(pair => !pair.every(one => mentions.includes(one))),
    pinned: [...sentence.pinned.filter(one => !mentions.includes(one)), ...pinned === undefined ? [] : [pinned]],
    stale: true,
  });
}

const pinOf = (sentence, mentions) => mentions.findLast(one => sentence.pinned.includes(one));

// The boxes of this mention now hold for its whole entity.
export function pin(sentence, phrase) {
  makeOne(sentence, mentionsOf(phrase, sentence), phrase);
}

export function unpin(sentence, phrase) {
  makeOne(sentence, mentionsOf(phrase, sentence));
}

// The entity of `phrase` takes the boxes of `target`, unless only its own are pinned.
export function join(sentence, phrase, target) {
  const [own, theirs] = [phrase, target].map(one => mentionsOf(one, sentence));
  // With no pin, an entity has the boxes of its first mention.
  const pinned = pinOf(sentence, theirs) ?? pinOf(sentence, own) ?? (theirs[0] > own[0] ? target : undefined);
  makeOne(sentence, [...own, ...theirs].sort((a, b) => a - b), pinned);
}

// The mention leaves its entity, which keeps its boxes.
export function part(sentence, phrase) {
  const mentions = mentionsOf(phrase, sentence), others = mentions.filter(one => one !== phrase);
  const wasPinned = pinOf(sentence, mentions) !== undefined;
  sentence.phrases[phrase].entity = Math.max(...sentence.phrases.map((_, one) => entityOf(one, sentence))) + 1;
  makeOne(sentence, [phrase]);
  makeOne(sentence, others, wasPinned || phrase < others[0] ? others[0] : undefined);
  sentence.different.push(...others.map(other => [other, phrase]));
}
