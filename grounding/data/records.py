"""What every reader produces."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from grounding import limits
from grounding.boxes import Box
from grounding.errors import GroundingError
from grounding.model.text import Span


class Phrase(NamedTuple):
    """A marked stretch of a caption.

    Attributes:
        span: [start, end) in the caption's characters.
        boxes: the gold boxes in the photo's annotated frame. Empty when there is nothing to point at.
    """

    span: Span
    boxes: tuple[Box, ...] = ()
    types: tuple[str, ...] = ()


class Caption(NamedTuple):
    number: int
    text: str
    phrases: tuple[Phrase, ...]

    @property
    def boxed(self) -> list[Phrase]:
        return [phrase for phrase in self.phrases if phrase.boxes]

    def words_of(self, phrase: Phrase) -> str:
        return self.text[phrase.span[0] : phrase.span[1]]


class Photo(NamedTuple):
    """An image with its captions. `width` and `height` are the frame of the boxes, whatever the file's size."""

    id: str
    file: str
    width: float
    height: float
    captions: tuple[Caption, ...]


def type_names(typed: Iterable[str]) -> tuple[str, ...]:
    """Each type once, in one spelling, so that "People " and "people" share a row of the results."""
    names = (unicodedata.normalize("NFKC", name).lower().strip(" \t.") for name in typed)
    return tuple(dict.fromkeys(filter(None, names)))


def same_photo(known: Photo | None, named: Photo, place: str) -> Photo:
    """The photo that a caption joins: the one `known` under its id, which must agree with it, or else a new one."""
    if known and known._replace(captions=()) != named:
        raise GroundingError(f"{place}: an earlier caption gives the image {named.id} another suffix or size.")
    return known or named


def checked_caption(
    number: int, text: str, phrases: Sequence[Phrase], size: tuple[float, float], place: str
) -> Caption:
    """A caption whose spans and boxes came as numbers, with its phrases in reading order."""
    limits.check_caption(text, len(phrases), f"{place}: the caption")
    for phrase in phrases:
        check_span(text, phrase.span, place)
        for box in phrase.boxes:
            if problem := _box_problem(box, *size):
                covered = text[phrase.span[0] : phrase.span[1]]
                raise GroundingError(f"{place}: the box with corners {list(box)} of {covered!r} {problem}.")
    return Caption(number, text, tuple(sorted(phrases, key=lambda phrase: phrase.span)))


def check_span(text: str, span: Span, place: str) -> None:
    start, end = span
    covered = text[max(start, 0) : end]
    if not 0 <= start < end <= len(text) or not covered.strip():
        problem = f"is blank or outside the caption's {len(text)} characters"
    elif _inside_word(text, start) or _inside_word(text, end):
        problem = "cuts a word"
    else:
        return
    if not unicodedata.is_normalized("NFC", text):
        problem += ", perhaps because the caption's accents are characters of their own (Unicode NFD)"
    raise GroundingError(
        f"{place}: the span [{start}, {end}] covers {covered!r} and {problem}. "
        "Spans count characters from 0 and leave out their end."
    )


def _inside_word(text: str, position: int) -> bool:
    # Scripts from Thai onwards may be written without spaces, so there any position can be a boundary.
    around = text[max(position - 1, 0) : position + 1]
    return 0 < position < len(text) and around.isalpha() and max(around) < "\u0e00"


def _box_problem(box: Box, width: float, height: float) -> str | None:
    left, top, right, bottom = box
    if not (left < right and top < bottom):
        return "has no area: x2 must exceed x1, and y2 must exceed y1"
    if max(box) <= 1 < min(width, height):
        return "looks like fractions of the image: give pixels"
    # Annotators often overshoot an edge a little.
    slack = 0.05 * max(width, height)
    if min(left, top) < -slack or right > width + slack or bottom > height + slack:
        return f"lies outside the {width:g} x {height:g} image"
    return None
