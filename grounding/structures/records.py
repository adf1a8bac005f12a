"""What every reader produces."""

import itertools
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from grounding.errors import GroundingError
from grounding.io import limits
from grounding.structures.boxes import Box, enclosing

Span = tuple[int, int]
NO_PARENT = -1


class Phrase(NamedTuple):
    """A marked stretch of a caption.

    Attributes:
        span: [start, end) in the caption's characters.
        boxes: the gold boxes in the photo's annotated frame. Empty when there is nothing to point at.
        absent: the photo is known not to show it. Having no box says less than that.
        any_one: it means one of its boxes, whichever, as "a boy" does among several.
        describes: it says which one the phrase before it means, as "a hat" does in "the boy with a hat". It is then
            `absent` if that one has none, whatever else the photo shows.
        denied: the caption says that that one has none, as in "the boy without a hat".
        peers: all the things of its kind, among which it is picked out.
        is_part: it was found inside a marked expression, after the thing that the expression is about.
        marked: for that thing, the span of the whole expression.
        words: what to look for, if not its own text: "a man" for "he", and "hat" for "the man's hat".
        parent: the number of the earlier phrase that it depends on, or NO_PARENT. None: the one before it.
        coreference: for each earlier phrase, nearest first, the log odds from the text alone that the two name one
            entity. It is -inf where the text says nothing.
        rival: the number of a phrase in an earlier sentence that has its noun and is surely another one.
        is_pronoun: it stands for an earlier phrase.
        repeats: as a later mention, it would say nothing new of its entity: "he", or "the man".
        said_absent: the text says that the photo has no such thing, as in "there are no dogs".
    """

    span: Span
    boxes: tuple[Box, ...] = ()
    types: tuple[str, ...] = ()
    absent: bool = False
    any_one: bool = False
    describes: bool = False
    denied: bool = False
    peers: tuple[Box, ...] = ()
    is_part: bool = False
    marked: Span | None = None
    words: str | None = None
    parent: int | None = None
    coreference: tuple[float, ...] = ()
    is_pronoun: bool = False
    said_absent: bool = False
    rival: int | None = None
    repeats: bool = False

    def accepted(self, protocol: str) -> Sequence[Box]:
        """The boxes that count as right: the one around them all (`merged`), or each (`any`)."""
        return [enclosing(self.boxes)] if protocol == "merged" and self.names_several else self.boxes

    @property
    def names_several(self) -> bool:
        return len(self.boxes) > 1 and not self.any_one

    @property
    def scored(self) -> bool:
        return bool(self.boxes) or self.absent


class Caption(NamedTuple):
    """`sentences` are the spans that the network reads apart, each with some phrase. By default it reads all."""

    number: int
    text: str
    phrases: tuple[Phrase, ...]
    sentences: tuple[Span, ...] = ()

    @property
    def boxed(self) -> list[Phrase]:
        return [phrase for phrase in self.phrases if phrase.boxes]

    def holds(self, number: int) -> bool:
        """Whether the photo shows that phrase as the phrases after it describe it."""
        later = (phrase for phrase in self.phrases[number + 1 :] if phrase.scored)
        said = itertools.takewhile(lambda phrase: phrase.describes, later)
        return not self.phrases[number].absent and all(phrase.absent == phrase.denied for phrase in said)

    @property
    def is_lone_phrase(self) -> bool:
        return [self.words_of(phrase) for phrase in self.phrases] == [self.text.strip()]

    def words_of(self, phrase: Phrase) -> str:
        return self.text[phrase.span[0] : phrase.span[1]]


class Photo(NamedTuple):
    """An image with its captions. `width` and `height` are the frame of the boxes, whatever the file's size."""

    id: str
    file: str
    width: float
    height: float
    captions: tuple[Caption, ...]

    @property
    def phrases(self) -> list[Phrase]:
        return [phrase for caption in self.captions for phrase in caption.phrases]

    def as_marked(self) -> "Photo":
        """With the span that the annotations give each phrase, where its chain holds only the first part."""
        captions = (
            caption._replace(phrases=tuple(one._replace(span=one.marked or one.span) for one in caption.phrases))
            for caption in self.captions
        )
        return self._replace(captions=tuple(captions))

    @property
    def phrase_texts(self) -> list[str]:
        return [caption.words_of(phrase) for caption in self.captions for phrase in caption.phrases]

    @property
    def queries(self) -> list[str]:
        """What a detector is asked for each phrase."""
        return [phrase.words or text for phrase, text in zip(self.phrases, self.phrase_texts, strict=True)]


def type_names(typed: Iterable[str]) -> tuple[str, ...]:
    """Each type once, in one spelling, so that "People " and "people" share a row of the results."""
    names = (unicodedata.normalize("NFKC", name).lower().strip(" \t.") for name in typed)
    return tuple(dict.fromkeys(filter(None, names)))


class PhotoCollector:
    """Gathers captions, which may come in any order, under their photos."""

    def __init__(self) -> None:
        self.known: dict[str, Photo] = {}
        self._captions: dict[str, dict[int, Caption]] = {}

    def add(self, photo: Photo, text: str, phrases: Sequence[Phrase], place: str, number: int | None = None) -> None:
        """`photo` has no captions of its own. By default a caption's number is its place among the photo's."""
        if self.known.setdefault(photo.id, photo) != photo:
            raise GroundingError(f"{place}: an earlier caption gives the image {photo.id} another suffix or size.")
        captions = self._captions.setdefault(photo.id, {})
        number = len(captions) if number is None else number
        if number in captions:
            raise GroundingError(f"{place} repeats the sentence_id of an earlier entry. Keep one.")
        captions[number] = checked_caption(number, text, phrases, (photo.width, photo.height), place)

    def photos(self) -> list[Photo]:
        return [photo._replace(captions=tuple(self._captions[name].values())) for name, photo in self.known.items()]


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
    if max(-left, right - width) > 0.05 * width or max(-top, bottom - height) > 0.05 * height:
        return f"lies outside the {width:g} x {height:g} image"
    return None
