"""A photo with its grounded phrases: one colour for each entity, on its box and on each of its mentions."""

import colorsys
import importlib.util
import itertools
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from grounding.io.images import ImageLike, load_image
from grounding.prediction.answers import PRESENT, GroundedPhrase, Instance, first_mentions, numbered
from grounding.structures.boxes import Box
from grounding.structures.records import Span

# All light enough for black text.
COLOURS = ("#ffb000", "#56c8ff", "#5fe08a", "#ff8fc7", "#f5f04a", "#c0a0ff", "#ff8566", "#5fe6d8", "#d8c3a0")
ABSENT_COLOUR = "#e2e4e8"
_SMALLEST, _LARGEST = 720, 1600
_MASK_OPACITY = 110
_DOUBTED = "Struck through: doubted to be in the photo"


def _font(size: int) -> ImageFont.FreeTypeFont:
    """DejaVu Sans, which matplotlib brings. It covers Latin, Greek and Cyrillic, and the usual symbols."""
    spec = importlib.util.find_spec("matplotlib")
    assert spec is not None and spec.origin is not None
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)


def _colour(number: int) -> str:
    """Past the chosen ones, steps of the golden ratio keep the hues apart."""
    if number < len(COLOURS):
        return COLOURS[number]
    channels = colorsys.hls_to_rgb(number * 0.618034 % 1, (0.7, 0.84, 0.77)[number % 3], (0.6, 1.0)[number % 2])
    return "#" + "".join(f"{round(255 * one):02x}" for one in channels)


def colours_of(phrases: Sequence[GroundedPhrase], present: float = PRESENT) -> list[str]:
    return [_colour(one.entity or 0) if one.present >= present else ABSENT_COLOUR for one in numbered(phrases)]


def shown_scale(size: tuple[int, int]) -> float:
    """Pixels of a picture for each pixel of its photo."""
    return min(max(*size, _SMALLEST), _LARGEST) / max(size)


def draw_boxes(image: ImageLike, phrases: Sequence[GroundedPhrase], present: float = PRESENT) -> Image.Image:
    """The photo at a size for reading, with each instance of each entity that is at least this `present`."""
    photo = load_image(image)
    scale = shown_scale(photo.size)
    photo = photo.resize((max(round(photo.width * scale), 1), max(round(photo.height * scale), 1)))
    shown = [(one, _colour(one.entity or 0)) for one in first_mentions(phrases) if one.present >= present]
    # Many full labels would bury the photo, so then each entity has only its noun, and in smaller letters.
    is_crowded = len(shown) > len(COLOURS)
    text_size = max(photo.size) // (64 if is_crowded else 44)
    font, pen, drawn = _font(text_size), ImageDraw.Draw(photo), []
    for phrase, colour in shown:
        for instance in phrase.instances:
            if (mask := instance.mask) is not None:
                photo.paste(colour, mask=Image.fromarray(mask.astype("uint8") * _MASK_OPACITY).resize(photo.size))
        for rank, (box, probability) in enumerate(phrase.instances or [Instance(phrase.box, phrase.probability)]):
            label = f"{' '.join(phrase.text.split())[:40]}  {probability:.0%}"
            label = phrase.category[:20] * (rank == 0) if is_crowded else label
            drawn.append(([side * scale for side in box], label, colour))
    for corners, _, colour in drawn:
        pen.rectangle(corners, outline=colour, width=max(text_size // 5, 2))
    # Labels come after all the boxes, so that no line crosses one.
    taken: list[Box] = []
    for corners, label, colour in (one for one in drawn if one[1]):
        taken.append(_free_place(corners, font.getlength(label) + text_size, text_size * 3 // 2, photo.size, taken))
        _write(pen, font, label, taken[-1], colour)
    return photo


def draw(
    image: ImageLike, caption: str | Collection[str], phrases: Sequence[GroundedPhrase], present: float = PRESENT
) -> Image.Image:
    """`draw_boxes`, with the caption below in the same colours. A doubted phrase is grey and struck through."""
    photo, spans = draw_boxes(image, phrases, present), [phrase.span for phrase in phrases]
    if not isinstance(caption, str):
        caption, spans = listed_labels([phrase.text for phrase in phrases], ", ")
    text_size = max(photo.size) // 44
    font, line, width = _font(text_size), text_size * 3 // 2, max(photo.width, _SMALLEST // 2)

    # Cutting at the phrases' ends too keeps a full stop out of the colour.
    cuts = {position for match in re.finditer(r"\s+", caption) for position in match.span()}
    ordered = sorted(cuts | {0, len(caption)} | {position for span in spans for position in span})
    coloured = list(zip(spans, colours_of(phrases, present), strict=True))
    pieces, x, y = [], line / 2, photo.height + line / 2
    for start, end in itertools.pairwise(ordered):
        text = re.sub(r"\s+", " ", re.sub(r"[\[\]]", "", caption[start:end]))
        if x + font.getlength(text) > width - line / 2 and text.strip():
            x, y = line / 2, y + line + 2
        owners = (colour for span, colour in coloured if span[0] <= start < span[1])
        pieces.append((text, (x, y, x + font.getlength(text), y + line), next(owners, None)))
        x += font.getlength(text)

    has_doubts = any(colour == ABSENT_COLOUR for _, colour in coloured)
    canvas = Image.new("RGB", (width, round(y + (1.5 + has_doubts) * line)), "white")
    canvas.paste(photo)
    pen = ImageDraw.Draw(canvas)
    if has_doubts:
        pen.text((line / 2, y + 1.8 * line), _DOUBTED, "dimgrey", _font(text_size * 3 // 4), "lm")
    for piece in pieces:
        _write(pen, font, *piece)
    return canvas


def listed_labels(labels: Sequence[str], separator: str) -> tuple[str, list[Span]]:
    """As one text, and the span of each."""
    starts = itertools.accumulate((len(label + separator) for label in labels), initial=0)
    return separator.join(labels), [(start, start + len(label)) for label, start in zip(labels, starts, strict=False)]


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
