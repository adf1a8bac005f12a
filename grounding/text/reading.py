"""From what a person typed to chains of phrases. A sentence is one chain, and each label of a list is its own."""

import re
import unicodedata
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from grounding.errors import GroundingError
from grounding.io import limits
from grounding.structures.records import Caption, Phrase, Span
from grounding.text.english import names_a_class, words_of
from grounding.text.finder import PhraseFinder
from grounding.text.lists import are_names, as_list, stretches
from grounding.text.marks import check_typed, read_marks
from grounding.text.sentences import without_markup

Typed = str | Sequence[str] | Mapping[str, str]

# As Python and JSON write a list. Its brackets mark no phrase.
_QUOTED_LIST = re.compile(r"""\s*\[\s*(["'“‘][^][]*["'”’],?)\s*\]\s*""")


class Chain(NamedTuple):
    """A text that is grounded on its own, and where it starts in what was typed.

    Attributes:
        words: if it is a class, of which the photo may show any number, the words to look for.
        is_marked: its phrases were typed in brackets.
    """

    caption: Caption
    offset: int = 0
    words: str | None = None
    is_marked: bool = False

    @property
    def is_label(self) -> bool:
        (start, end), text = self.caption.phrases[0].span, self.caption.text
        return not words_of(text[:start] + text[end:])


def _chain(text: str, spans: Sequence[Span], offset: int = 0, words: str | None = None) -> list[Chain]:
    return [Chain(Caption(0, text, tuple(map(Phrase, spans))), offset, words)] if spans else []


def _label(text: str, offset: int = 0, words: str | None = None) -> list[Chain]:
    lead = len(text) - len(text.lstrip())
    return _chain(text.strip(), [(0, len(text.strip()))], offset + lead, words or text.strip())


def classes_of(labels: Any) -> dict[str, str]:
    """Each label once, with the words to look for it by."""
    is_list = isinstance(labels, Collection) and not isinstance(labels, str)
    pairs = list(labels.items() if isinstance(labels, Mapping) else zip(labels, labels, strict=True)) if is_list else []
    if not is_list or not all(isinstance(text, str) for pair in pairs for text in pair):
        raise GroundingError(f"Give a caption as text, or labels as a list of texts, and not {labels!r:.80}.")
    for label, words in pairs:
        check_typed(label, "A label")
        check_typed(words, f"The prompt for {label!r:.60}")
        _warn_unless_english(words)
    return dict(pairs)


def _warn_unless_english(text: str) -> None:
    letters = [unicodedata.name(character, "") for character in text if character.isalpha()]
    if 2 * sum(name.startswith("LATIN") for name in letters) < len(letters):
        warnings.warn(f"The model reads English only, so its boxes for {text!r:.60} mean little.", stacklevel=5)


def read_typed(typed: Typed, find: PhraseFinder) -> list[Chain]:
    """`find` is the chunker. It is not called for a list of labels, or for a caption that marks its own phrases."""
    if not isinstance(typed, str):
        classes = classes_of(typed)
        return [chain for label in typed for chain in _label(label, words=classes[label])]

    text, marked = read_marks(typed)
    _warn_unless_english(text)
    if _QUOTED_LIST.fullmatch(typed):
        return [chain for start, end in stretches(text) for chain in _label(text[start:end], start)]
    if marked:
        return [chain._replace(is_marked=True) for chain in _chain(text, marked)]

    (phrases,) = find([text])
    if items := as_list(without_markup(text), phrases, find):
        return [chain for start, end in items for chain in _label(text[start:end], start)]
    items = stretches(without_markup(text))
    limits.check_caption(text, len(phrases), "The caption")
    lone = text[slice(*items[0])] if len(items) == 1 else ""
    if lone and (items == phrases or are_names([lone], find)[0] or (not phrases and len(words_of(lone)) <= 3)):
        if len(phrases) > 1:
            parts = ", ".join(text[slice(*span)] for span in phrases)
            warnings.warn(f"{text!r:.60} is read as one phrase. For several, write: {parts}", stacklevel=4)
        return _chain(lone, [(0, len(lone))], items[0][0], lone if names_a_class(lone) else None)
    return _chain(text, find.things(text, phrases))
