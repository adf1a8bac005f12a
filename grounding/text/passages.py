"""Reading a text: its sentences, the phrases that name things, their parents and their antecedents."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch

from grounding.io import limits
from grounding.io.files import digest
from grounding.structures.records import NO_PARENT, Caption, Phrase, Span
from grounding.text.coreference import Options, WhoIsWho
from grounding.text.english import definite_modifiers, head_word, past_place, split_owner
from grounding.text.expressions import with_parts
from grounding.text.finder import PhraseFinder
from grounding.text.linker import Described, names_nothing
from grounding.text.linking import Guesses, linked, owner_in
from grounding.text.sentences import holding, sentences_of

# The encoder remembers so many captions, between the chunker's reading and the linker's.
_CAPTIONS_A_PASS = 256


class Passage(NamedTuple):
    """A text that has been read.

    Attributes:
        caption: with its sentences, and all the phrases of their CRFs.
        asked: the rows of the phrases to give back. The others, such as owners, only help to find those.
        options: for each phrase, the entities that its words let it join.
    """

    caption: Caption
    asked: tuple[int, ...]
    options: tuple[Options, ...]

    @classmethod
    def as_marked(cls, caption: Caption) -> "Passage":
        return cls(caption, tuple(range(len(caption.phrases))), (Options(),) * len(caption.phrases))


class PassageReader(NamedTuple):
    """Reads text as one model needs it.

    Attributes:
        parts: a marked caption also gets the phrases that the chunker finds, inside its marks and between them.
        tree: each phrase gets a parent. Otherwise a sentence is a chain.
        entities: pronouns and second mentions get their antecedents.
    """

    find: PhraseFinder
    parts: bool
    tree: bool
    entities: bool

    @property
    def fingerprint(self) -> str:
        return digest([self.find.fingerprint, self.parts, self.tree, self.entities])

    def read(self, captions: Sequence[Caption]) -> list[Passage]:
        """A caption with no phrases is unmarked, and gets those that the chunker finds."""
        passages = []
        for start in range(0, len(captions), _CAPTIONS_A_PASS):
            some = captions[start : start + _CAPTIONS_A_PASS]
            to_chunk = [caption.text for caption in some if self.parts or not caption.phrases]
            chunks = dict(zip(to_chunk, self.find(to_chunk), strict=True))
            passages += [self._read(one, chunks[one.text] if self.parts or not one.phrases else []) for one in some]
        return passages

    @torch.no_grad()
    def _read(self, caption: Caption, chunks: Sequence[Span]) -> Passage:
        chunks = _past_places(caption.text, chunks)
        marks = [phrase.span for phrase in caption.phrases]
        sentences = sentences_of(caption.text, marks)
        if not chunks and (not marks or (len(sentences) == 1 and not self.parts)):
            # Such a model was trained and scored on the marked phrases as they stand.
            return Passage.as_marked(caption)

        spans = _possible_phrases(caption.text, marks, chunks)
        described = self.find.linker.describe([self.find.mentions(caption.text, holding(sentences, spans), spans)])
        rows = {span: row for row, span in enumerate(spans)}
        nothings = set(itertools.compress(spans, names_nothing(described.kinds).tolist()))
        phrases = self._phrases(caption, _things(caption.text, chunks, nothings))
        asked = [is_asked for _, is_asked in phrases]
        caption = caption._replace(phrases=tuple(phrase for phrase, _ in phrases))
        caption = caption._replace(sentences=holding(sentences, [phrase.span for phrase in caption.phrases]))
        if not (phrases and (self.tree or self.entities)):
            return Passage.as_marked(caption)._replace(asked=tuple(itertools.compress(itertools.count(), asked)))

        caption, asked, owners = _with_owners(caption, asked, nothings)
        return self._linked(caption, asked, owners, described.of([rows[one.span] for one in caption.phrases]))

    def _phrases(self, caption: Caption, things: Sequence[Span]) -> list[tuple[Phrase, bool]]:
        """Each with whether it is asked for."""
        if not caption.phrases:
            return [(Phrase(span), True) for span in things]
        phrases = with_parts(caption, things, self.find)
        return phrases if len(phrases) <= limits.CAPTION_PHRASES else [(one, True) for one in caption.phrases]

    def _linked(self, caption: Caption, asked: Sequence[bool], owners: set[int], described: Described) -> Passage:
        guesses = Guesses.of(described, self.find.linker(described))
        phrases = linked(caption, owners, guesses)
        options = dict.fromkeys(phrases, Options())
        if self.entities:
            who = WhoIsWho(caption, phrases, guesses)
            phrases, options = who.phrases, who.options

        # Owners that stand for nothing have left gaps among the rows.
        places: dict[int | None, int] = {row: place for place, row in enumerate(phrases)}
        return Passage(
            caption._replace(phrases=tuple(self._renumbered(phrase, places) for phrase in phrases.values())),
            tuple(places[row] for row in phrases if asked[row]),
            tuple(Options(*(frozenset(map(places.__getitem__, rows)) for rows in own)) for own in options.values()),
        )

    def _renumbered(self, phrase: Phrase, places: Mapping[int | None, int]) -> Phrase:
        mention = phrase.mention
        return phrase.with_mention(
            parent=places.get(mention.parent, NO_PARENT) if self.tree else None,
            antecedent=places.get(mention.antecedent) if self.entities else None,
            rivals=tuple(places[rival] for rival in mention.rivals),
        )


def _past_places(text: str, chunks: Sequence[Span]) -> list[Span]:
    """With "the catcher" for "the right of the catcher", and nothing for "the left"."""
    spans = ((start + past_place(text[start:end]), end) for start, end in chunks)
    return [(start, end) for start, end in spans if start < end]


def _possible_phrases(text: str, marks: Sequence[Span], chunks: Sequence[Span]) -> list[Span]:
    """All that may become one, in reading order, so that the linker reads the text once."""
    heads = {(start, last) for start, end in marks for _, last in chunks if start < last <= end}
    spans = {*marks, *chunks, *heads}
    splits = ((start, split_owner(text[start:end])) for start, end in spans)
    owners = {(start + split[0][0], start + split[0][1]) for start, split in splits if split}
    return sorted(spans | owners)


def _things(text: str, chunks: Sequence[Span], nothings: set[Span]) -> list[Span]:
    """Less "the image" and the like. "The painting" is a thing, though, once a painting has been named."""
    things, nouns = [], set()
    for span in chunks:
        words = text[slice(*span)]
        if span not in nothings or (definite_modifiers(words) is not None and head_word(words) in nouns):
            things.append(span)
            nouns.add(head_word(words))
    return things


def _with_owners(caption: Caption, asked: Sequence[bool], nothings: set[Span]) -> tuple[Caption, list[bool], set[int]]:
    """With a phrase for each owner that the grounder must find. Also gives their rows."""
    phrases, is_asked, owners = list[Phrase](), list[bool](), set[int]()
    for phrase, own_is_asked in zip(caption.phrases, asked, strict=True):
        owner = owner_in(caption, phrase, phrases[-1] if phrases else None)
        if owner and owner.span not in nothings:
            owners.add(len(phrases))
            phrases.append(owner)
            is_asked.append(False)
        phrases.append(phrase)
        is_asked.append(own_is_asked)
    return caption._replace(phrases=tuple(phrases)), is_asked, owners
