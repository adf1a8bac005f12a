"""A photo with its grounded phrases: one colour for each phrase, in the caption and on its box."""

import importlib.util
import itertools
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from grounding.io.images import ImageLike, load_image
from grounding.prediction.answers import PRESENT, GroundedPhrase, Instance
from grounding.structures.boxes import Box
from grounding.structures.records import Span

# All light enough for black text.
COLOURS = ("#ffb000", "#56c8ff", "#5fe08a", "#ff8fc7", "#f5f04a", "#c0a0ff", "#ff8566", "#5fe6d8", "#d8c3a0")
ABSENT_COLOUR = "#e2e4e8"
_SMALLEST, _LARGEST = 720, 1600


def _font(size: int) -> ImageFont.FreeTypeFont:
    """DejaVu Sans, which matplotlib brings. It covers Latin, Greek and Cyrillic, and the usual symbols."""
    spec = importlib.util.find_spec("matplotlib")
    assert spec is not None and spec.origin is not None
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)


def colours_of(phrases: Sequence[GroundedPhrase], present: float = PRESENT) -> list[str]:
    return [
        COLOURS[index % len(COLOURS)] if one.present >= present else ABSENT_COLOUR for index, one in enumerate(phrases)
    ]


def shown_scale(size: tuple[int, int]) -> float:
    """Pixels of a picture for each pixel of its photo."""
    return min(max(*size, _SMALLEST), _LARGEST) / max(size)


def draw_boxes(image: ImageLike, phrases: Sequence[GroundedPhrase], present: float = PRESENT) -> Image.Image:
    """The photo at a size for reading, with each instance of each phrase that is at least this `present`."""
    photo = load_image(image)
    scale = shown_scale(photo.size)
    photo = photo.resize((max(round(photo.width * scale), 1), max(round(photo.height * scale), 1)))
    text_size = max(photo.size) // 44
    font, pen = _font(text_size), ImageDraw.Draw(photo)
    drawn = [
        ([side * scale for side in box], f"{' '.join(phrase.text.split())[:40]}  {probability:.0%}", colour)
        for phrase, colour in zip(phrases, colours_of(phrases, present), strict=True)
        for box, probability in phrase.instances or [Instance(phrase.box, phrase.probability)]
        if phrase.present >= present
    ]
    for box, _, colour in drawn:
        pen.rectangle(box, outline=colour, width=max(text_size // 5, 2))
    # Labels come after all the boxes, so that no line crosses one.
    taken: list[Box] = []
    for box, label, colour in drawn:
        taken.append(_free_place(box, font.getlength(label) + text_size, text_size * 3 // 2, photo.size, taken))
        _write(pen, font, label, taken[-1], colour)
    return photo


def draw(
    image: ImageLike, caption: str | Collection[str], phrases: Sequence[GroundedPhrase], present: float = PRESENT
) -> Image.Image:
    """`draw_boxes`, with the caption below in the same colours. An absent phrase is grey and struck through."""
    photo, spans = draw_boxes(image, phrases, present), [phrase.span for phrase in phrases]
    if not isinstance(caption, str):
        caption, spans = _listed([phrase.text for phrase in phrases])
    text_size = max(photo.size) // 44
    font, line, width = _font(text_size), text_size * 3 // 2, max(photo.width, _SMALLEST // 2)

    # Cutting at the phrases' ends too keeps a full stop out of the colour.
    cuts = {position for match in re.finditer(r"\s+", caption) for position in match.span()}
    ordered = sorted(cuts | {0, len(caption)} | {position for span in spans for position in span})
    pieces, x, y = [], line / 2, photo.height + line / 2
    for start, end in itertools.pairwise(ordered):
        text = re.sub(r"\s+", " ", re.sub(r"[\[\]]", "", caption[start:end]))
        if x + font.getlength(text) > width - line / 2 and text.strip():
            x, y = line / 2, y + line + 2
        owners = (
            colour
            for span, colour in zip(spans, colours_of(phrases, present), strict=True)
            if span[0] <= start < span[1]
        )
        pieces.append((text, (x, y, x + font.getlength(text), y + line), next(owners, None)))
        x += font.getlength(text)

    canvas = Image.new("RGB", (width, round(y + 1.5 * line)), "white")
    canvas.paste(photo)
    pen = ImageDraw.Draw(canvas)
    for piece in pieces:
        _write(pen, font, *piece)
    return canvas


def _listed(labels: Sequence[str]) -> tuple[str, list[Span]]:
    ends = itertools.accumulate(len(label) + 2 for label in labels)
    return ", ".join(labels), [(end - 2 - len(label), end - 2) for label, end in zip(labels, ends, strict=True)]


def _write(pen: ImageDraw.ImageDraw, font: ImageFont.FreeTypeFont, text: str, area: Box, colour: str | None) -> None:
    middle = (area[1] + area[3]) / 2
    if colour:
        pen.rectangle(area, colour)
    pen.text(((area[0] + area[2]) / 2, middle), text, "black", font, "mm")
    if colour == ABSENT_COLOUR:
        pen.line((area[0], middle, area[2], middle), "black")


def _free_place(box: Sequence[float], width: float, height: float, frame: tuple[int, int], taken: Sequence[Box]) -> Box:
    """The place nearest above the box's corner that is inside the frame and clear of earlier labels."""
    left = max(min(box[0], frame[0] - width), 0)
    tops = [box[1] + row * (height + 1) for row in sorted(range(-20, 20), key=lambda row: abs(row + 0.9))]
    places = [(left, top, left + width, top + height) for top in tops if 0 <= top <= frame[1] - height]
    for place in places:
        if not any(place[0] < b[2] and b[0] < place[2] and place[1] < b[3] and b[1] < place[3] for b in taken):
            return place
    return places[0] if places else (left, 0, left + width, height)
