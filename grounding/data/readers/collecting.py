"""Gathering captions under their photos, and checking the spans and boxes that came as numbers."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from grounding.errors import GroundingError
from grounding.io import limits
from grounding.structures.boxes import Box
from grounding.structures.records import Caption, Photo, Phrase, Span

# More bad boxes than both of these are no slips, but a file that means something else by its numbers.
_FEW, _SMALL_SHARE = 5, 0.1


class PhotoCollector:
    """Captions may come in any order. If it is `lenient`, a few bad boxes are left out in place of being refused."""

    def __init__(self, lenient: bool = False) -> None:
        self.lenient, self.known = lenient, dict[str, Photo]()
        self._captions: defaultdict[str, dict[int, Caption]] = defaultdict(dict)
        self._first_problem = ""

    def add(self, photo: Photo, text: str, phrases: Sequence[Phrase], place: str, number: int | None = None) -> None:
        """`photo` has no captions of its own. By default a caption's number is its place among the photo's."""
        if self.known.setdefault(photo.id, photo) != photo:
            raise GroundingError(f"{place}: an earlier caption gives the image {photo.id} another suffix or size.")
        captions = self._captions[photo.id]
        number = len(captions) if number is None else number
        if number in captions:
            raise GroundingError(f"{place} repeats the sentence_id of an earlier entry. Keep one.")
        limits.check_caption(text, len(phrases), f"{place}: the caption")
        kept = [
            one._replace(
                boxes=tuple(box for box in one.boxes if self._passes(_box_problem(box, photo, text, one), place))
            )
            for one in phrases
            if self._passes(_span_problem(text, one.span), place)
        ]
        bad_boxes = sum(len(one.boxes) for one in phrases) - sum(len(one.boxes) for one in kept)
        captions[number] = Caption(number, text, tuple(sorted(kept, key=lambda one: one.span)), bad_boxes=bad_boxes)

    def _passes(self, problem: str | None, place: str) -> bool:
        if problem and not self.lenient:
            raise GroundingError(f"{place}: {problem}")
        if problem and not self._first_problem:
            self._first_problem = f"{place}: {problem}"
        return not problem

    def photos(self) -> list[Photo]:
        photos = [photo._replace(captions=tuple(self._captions[name].values())) for name, photo in self.known.items()]
        bad, good = bad_boxes_in(photos), sum(len(phrase.boxes) for photo in photos for phrase in photo.phrases)
        if bad > max(_FEW, _SMALL_SHARE * (bad + good)) or (bad and not good):
            raise GroundingError(f"{bad:,} of {bad + good:,} boxes are bad. The first is at {self._first_problem}")
        return photos


def bad_boxes_in(photos: Iterable[Photo]) -> int:
    return sum(caption.bad_boxes for photo in photos for caption in photo.captions)


def bad_boxes_note(count: int) -> str:
    return (
        f"{count:,} bad boxes are left out. A phrase counts by its other boxes, "
        "and with none it is neither trained on nor scored."
    )


def phrases_of(text: str, regions: Iterable[tuple[Sequence[Span], Sequence[Box]]]) -> list[Phrase]:
    """From boxes that each name any number of spans. Each span is a phrase, with all the boxes that name it."""
    named: defaultdict[Span, list[Box]] = defaultdict(list)
    for spans, boxes in regions:
        for span in joined(text, spans):
            named[span] += boxes
    return [Phrase(span, tuple(boxes)) for span, boxes in named.items()]


def joined(text: str, spans: Sequence[Span]) -> list[Span]:
    """Join spans that only white space parts: some data sets list a phrase word by word."""
    found: list[Span] = []
    for start, end in sorted(spans):
        if found and not text[found[-1][1] : start].strip():
            found[-1] = (found[-1][0], max(end, found[-1][1]))
        else:
            found.append((start, end))
    return found


def _span_problem(text: str, span: Span) -> str | None:
    start, end = span
    covered = text[max(start, 0) : end]
    if not 0 <= start < end <= len(text) or not covered.strip():
        problem = f"is blank or outside the caption's {len(text)} characters"
    elif _inside_word(text, start) or _inside_word(text, end):
        problem = "cuts a word"
    else:
        return None
    if not unicodedata.is_normalized("NFC", text):
        problem += ", perhaps because the caption's accents are characters of their own (Unicode NFD)"
    return (
        f"the span [{start}, {end}] covers {covered!r} and {problem}. "
        "Spans count characters from 0 and leave out their end."
    )


def _inside_word(text: str, position: int) -> bool:
    # Scripts from Thai onwards may be written without spaces, so there any position can be a boundary.
    around = text[max(position - 1, 0) : position + 1]
    return 0 < position < len(text) and around.isalpha() and max(around) < "\u0e00"


def _box_problem(box: Box, photo: Photo, text: str, phrase: Phrase) -> str | None:
    (left, top, right, bottom), width, height = box, photo.width, photo.height
    if not (left < right and top < bottom):
        problem = "has no area: x2 must exceed x1, and y2 must exceed y1"
    elif max(box) <= 1 < min(width, height):
        problem = "looks like fractions of the image: give pixels"
    # Annotators often overshoot an edge a little.
    elif max(-left, right - width) > 0.05 * width or max(-top, bottom - height) > 0.05 * height:
        problem = f"lies outside the {width:g} x {height:g} image"
    else:
        return None
    return f"the box with corners {list(box)} of {text[slice(*phrase.span)]!r} {problem}."
