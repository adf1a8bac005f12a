"""A marked expression has one answer, and the CRF needs all of its parts to find it.

"[The man with no hat]" and "[the man] with no hat" are both grounded as "the man" and "no hat". Only the first of those
is given back.
"""

import re
from collections.abc import Sequence

from grounding.structures.records import Caption, Phrase, Span
from grounding.text.english import CONJUNCTION, words_of
from grounding.text.lists import FindPhrases, are_names

# What stands between the parts of "a man and a woman" or "guy red shirt", where neither describes the other.
_NO_LINK = re.compile(rf"\W*({CONJUNCTION}\W*)?", re.IGNORECASE)


def with_parts(caption: Caption, things: Sequence[Span], find: FindPhrases) -> list[tuple[Phrase, bool]]:
    """The parts of the marked phrases and the things outside them, in order. Each says if it stands for a mark."""
    phrases = [
        (Phrase((start, end)), False)
        for start, end in things
        if all(end <= marked.span[0] or marked.span[1] <= start for marked in caption.phrases)
    ]
    for marked in caption.phrases:
        head, *others = _parts(caption.text, marked, things, find)
        phrases += [(head, True), *((part, False) for part in others)]
    return sorted(phrases, key=lambda pair: pair[0].span)


def _parts(text: str, marked: Phrase, things: Sequence[Span], find: FindPhrases) -> list[Phrase]:
    """The thing that it is about, and then those that describe it."""
    start, end = marked.span
    inside = [span for span in things if start <= span[0] and span[1] <= end]
    if not inside or any(first < end < last for first, last in things):
        return [marked]
    (_, head_end), *others = inside
    after = text[head_end : others[0][0] if others else end]
    if _NO_LINK.fullmatch(after) or not words_of(after) or are_names([text[start:end]], find)[0]:
        return [marked]
    head = marked._replace(span=(start, head_end)).with_mention(marked=marked.span)
    return [head, *(Phrase(span).with_mention(is_part=True) for span in others)]
