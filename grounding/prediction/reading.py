"""From what a person typed to chains of phrases. A sentence is one chain, and each label of a list is its own."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from grounding.errors import GroundingError
from grounding.io import limits
from grounding.prediction.lists import FindPhrases, as_list, stretches
from grounding.prediction.marks import check_typed, read_marks
from grounding.regions.colours import COLOURS
from grounding.structures.english import DETERMINERS, is_place, words_of
from grounding.structures.records import Caption, Phrase, Span

Typed = str | Sequence[str]

# As Python and JSON write a list. Its brackets mark no phrase.
_QUOTED_LIST = re.compile(r"""\s*\[\s*(["'“‘][^][]*["'”’],?)\s*\]\s*""")


class Chain(NamedTuple):
    """A text that is grounded on its own, and where it starts in what was typed."""

    caption: Caption
    offset: int = 0

    @property
    def is_label(self) -> bool:
        (start, end), text = self.caption.phrases[0].span, self.caption.text
        return not words_of(text[:start] + text[end:])


def _chain(text: str, spans: Sequence[Span], offset: int = 0) -> list[Chain]:
    return [Chain(Caption(0, text, tuple(map(Phrase, spans))), offset)] if spans else []


def _label(text: str, offset: int = 0) -> list[Chain]:
    lead = len(text) - len(text.lstrip())
    return _chain(text.strip(), [(0, len(text.strip()))], offset + lead)


def _things(text: str, spans: Sequence[Span]) -> list[Span]:
    """Less the later phrases that only give a place, as in "the girl on the left of the photo"."""
    return [span for span in spans if not is_place(text[slice(*span)], text[: span[0]])] or list(spans)


def _with_colours_joined(text: str, spans: Sequence[Span]) -> list[Span]:
    """With no article before it, the chunker parts "black and white dog" as it does "dog and cat"."""
    joined: list[Span] = []
    for start, end in spans:
        goes_on = joined and text[joined[-1][0] : start].lower().split() in ([colour, "and"] for colour in COLOURS)
        joined.append((joined.pop()[0] if goes_on and joined[-1][0] == 0 else start, end))
    return joined


def _item(text: str, phrases: Sequence[Span], offset: int) -> list[Chain]:
    return _chain(text, _things(text, phrases), offset) if phrases else _label(text, offset)


def _warn_unless_english(text: str) -> None:
    letters = [unicodedata.name(character, "") for character in text if character.isalpha()]
    if 2 * sum(name.startswith("LATIN") for name in letters) < len(letters):
        warnings.warn(f"The model reads English only, so its boxes for {text!r:.60} mean little.", stacklevel=5)


def read_typed(typed: Typed, find: FindPhrases) -> list[Chain]:
    """`find` is the chunker. It is not called for a list of labels, or for a caption that marks its own phrases."""
    if not isinstance(typed, str):
        if not isinstance(typed, Sequence) or not all(isinstance(label, str) for label in typed):
            raise GroundingError(f"Give a caption as text, or labels as a list of texts, and not {typed!r:.80}.")
        for label in typed:
            check_typed(label, "A label")
            _warn_unless_english(label)
        return [chain for label in typed for chain in _label(label)]

    text, marked = read_marks(typed)
    _warn_unless_english(text)
    if _QUOTED_LIST.fullmatch(typed):
        return [chain for start, end in stretches(text, []) for chain in _label(text[start:end], start)]
    if marked:
        return _chain(text, marked)

    def find_joined(texts: Sequence[str]) -> list[list[Span]]:
        return list(map(_with_colours_joined, texts, find(texts)))

    (phrases,) = find_joined([text])
    items = stretches(text, phrases)
    if listed := as_list(text, items, phrases, find_joined):
        return [chain for item in listed for chain in _item(text[slice(*item.span)], item.phrases, item.span[0])]
    limits.check_caption(text, len(phrases), "The caption")
    words = words_of(text)
    covered = [word for start, end in phrases for word in words_of(text[start:end])] == words
    # Three nouns in a row that the chunker parts are three things. Two may as well be "tennis ball".
    is_compound = covered and DETERMINERS.isdisjoint(words) and not len(phrases) == len(words) > 2
    if len(items) == 1 and (is_compound or (not phrases and len(words) <= 3)):
        if len(words) > 2 or len(phrases) > 1:
            warnings.warn(f"{text!r:.60} is read as one phrase. For several, write: {', '.join(words)}", stacklevel=4)
        return _label(text[slice(*items[0])], items[0][0])
    return _chain(text, _things(text, phrases))
