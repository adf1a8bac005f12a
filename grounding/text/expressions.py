"""A marked expression has one answer, and the chain needs all of its parts to find it.

"[The man with no hat]" and "[the man] with no hat" are both grounded as the chain of "the man" and "no hat". Only the
first of those is given back.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from grounding.io import limits
from grounding.structures.records import Caption, Phrase, Span
from grounding.text.english import CONJUNCTION, words_of
from grounding.text.finder import PhraseFinder
from grounding.text.lists import FindPhrases, are_names

# What stands between the parts of "a man and a woman" or "guy red shirt", where neither describes the other.
_NO_LINK = re.compile(rf"\W*({CONJUNCTION}\W*)?", re.IGNORECASE)
_CAPTIONS_A_PASS = 256


class Parted(NamedTuple):
    """A caption with all the phrases of its chain, and the rows of those that stand for the marked ones."""

    caption: Caption
    rows: Sequence[int]

    @classmethod
    def whole(cls, caption: Caption) -> "Parted":
        return cls(caption, range(len(caption.phrases)))

    def linked(self, find: PhraseFinder, tree: bool) -> "Parted":
        """The linker may add phrases for owners."""
        caption = find.linked(self.caption, tree)
        rows = {phrase.span: row for row, phrase in enumerate(caption.phrases)}
        return Parted(caption, [rows[self.caption.phrases[row].span] for row in self.rows])


def _parts(text: str, marked: Phrase, found: Sequence[Span], find: FindPhrases) -> list[Phrase]:
    """The thing that it is about, and then those that describe it."""
    start, end = marked.span
    inside = [span for span in found if start <= span[0] and span[1] <= end]
    if not inside or any(first < end < last for first, last in found):
        return [marked]
    (_, head_end), *others = inside
    after = text[head_end : others[0][0] if others else end]
    if _NO_LINK.fullmatch(after) or not words_of(after) or are_names([text[start:end]], find)[0]:
        return [marked]
    return [
        marked._replace(span=(start, head_end), marked=marked.span),
        *(Phrase(span, is_part=True) for span in others),
    ]


def parted(captions: Sequence[Caption], find: PhraseFinder, tree: bool = False) -> list[Parted]:
    found: list[Parted] = []
    # The encoder remembers so many captions, between the chunker's reading and the linker's.
    for start in range(0, len(captions), _CAPTIONS_A_PASS):
        own = captions[start : start + _CAPTIONS_A_PASS]
        spans = find([one.text for one in own])
        found += [_parted(*pair, find).linked(find, tree) for pair in zip(own, spans, strict=True)]
    return found


def _parted(caption: Caption, spans: Sequence[Span], find: PhraseFinder) -> Parted:
    found = find.things(caption.text, spans)
    marked = [_parts(caption.text, phrase, found, find) for phrase in caption.phrases]
    unmarked = [
        Phrase((start, end))
        for start, end in found
        if all(end <= phrase.span[0] or phrase.span[1] <= start for phrase in caption.phrases)
    ]
    phrases = sorted([*unmarked, *(part for parts in marked for part in parts)], key=lambda phrase: phrase.span)
    if len(phrases) > limits.CAPTION_PHRASES:
        return Parted.whole(caption)
    return Parted(caption._replace(phrases=tuple(phrases)), [phrases.index(parts[0]) for parts in marked])
