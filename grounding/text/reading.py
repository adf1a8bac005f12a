"""What a person typed: either some classes, or a text whose phrases are to be grounded."""

import re
import unicodedata
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from grounding.errors import GroundingError
from grounding.io import limits
from grounding.structures.records import Caption, Phrase, Span
from grounding.text.english import is_surely_a_class, may_be_a_class, words_of
from grounding.text.finder import PhraseFinder
from grounding.text.lists import are_names, as_list, stretches
from grounding.text.marks import check_typed, read_marks

Typed = str | Sequence[str] | Mapping[str, str]

# As Python and JSON write a list. Its brackets mark no phrase.
_QUOTED_LIST = re.compile(r"""\s*\[\s*(["'“‘][^][]*["'”’],?)\s*\]\s*""")


class Label(NamedTuple):
    """A class, of which the photo may show any number: its name, the words to look for, and where it was typed."""

    name: str
    words: str
    span: Span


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


def _labels(text: str, spans: Sequence[Span]) -> list[Label]:
    return [Label(text[start:end], text[start:end], (start, end)) for start, end in spans]


def read_typed(typed: Typed, find: PhraseFinder) -> list[Label] | Caption:
    """A caption has the plain text, and the phrases that are marked in it, if any. A lone phrase counts as marked."""
    if not isinstance(typed, str):
        classes = classes_of(typed)
        return [Label(one.strip(), classes[one], (len(one) - len(one.lstrip()), len(one.rstrip()))) for one in typed]
    check_typed(typed, "The caption")
    _warn_unless_english(typed)
    if quoted := _QUOTED_LIST.fullmatch(typed):
        return _labels(typed, stretches(" " * quoted.start(1) + quoted[1]))
    text, marked = read_marks(typed)
    if marked:
        return Caption(0, text, tuple(map(Phrase, marked)))

    (phrases,) = find([text])
    if items := as_list(text, phrases, find):
        return _labels(text, items)
    limits.check_caption(text, len(phrases), "The caption")
    items = stretches(text)
    if len(items) != 1 or not _is_one_phrase(text, items[0], phrases, find):
        return Caption(0, text, ())
    (start, end), lone = items[0], text[slice(*items[0])]
    if len(phrases) > 1:
        parts = ", ".join(text[slice(*span)] for span in phrases)
        warnings.warn(f"{text!r:.60} is read as one phrase. For several, write: {parts}", stacklevel=4)
    if is_surely_a_class(lone) or (may_be_a_class(lone) and not find.picks_one(lone)):
        return _labels(text, items)
    return Caption(0, " " * start + lone, (Phrase((start, end)),))


def _is_one_phrase(text: str, item: Span, phrases: Sequence[Span], find: PhraseFinder) -> bool:
    words = text[slice(*item)]
    return list(phrases) == [item] or are_names([words], find)[0] or (not phrases and len(words_of(words)) <= 3)
