"""A photo with its grounded phrases: one colour for each phrase, in the caption and on its box."""

import io
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from grounding.boxes import Box
from grounding.errors import GroundingError
from grounding.files import write_whole
from grounding.predictor import GroundedPhrase

# All light enough for black text.
_COLOURS = ("#ffb000", "#56c8ff", "#5fe08a", "#ff8fc7", "#f5f04a", "#c0a0ff", "#ff8566", "#5fe6d8", "#d8c3a0")
_SMALLEST, _LARGEST = 720, 1600


def draw(photo: Image.Image, caption: str, phrases: Sequence[GroundedPhrase]) -> Image.Image:
    scale = min(max(max(photo.size), _SMALLEST), _LARGEST) / max(photo.size)
    photo = photo.resize((max(round(photo.width * scale), 1), max(round(photo.height * scale), 1)))
    text_size = max(photo.size) // 40
    font, line, width = ImageFont.load_default(text_size), text_size * 3 // 2, max(photo.width, _SMALLEST // 2)
    colours = [_COLOURS[index % len(_COLOURS)] for index in range(len(phrases))]

    # The caption, laid out below the photo. Cutting at the phrases' ends too keeps a full stop out of the colour.
    cuts = {position for match in re.finditer(r"\s+", caption) for position in match.span()}
    ordered = sorted(cuts | {0, len(caption)} | {position for phrase in phrases for position in phrase.span})
    pieces, x, y = [], line / 2, photo.height + line / 2
    for start, end in itertools.pairwise(ordered):
        text = re.sub(r"\s+", " ", re.sub(r"[\[\]]", "", caption[start:end]))
        if x + font.getlength(text) > width - line / 2 and text.strip():
            x, y = line / 2, y + line + 2
        owners = [
            colour for phrase, colour in zip(phrases, colours, strict=True) if phrase.span[0] <= start < phrase.span[1]
        ]
        pieces.append((text, (x, y, x + font.getlength(text), y + line), owners[0] if owners else None))
        x += font.getlength(text)

    canvas = Image.new("RGB", (width, round(y + 1.5 * line)), "white")
    canvas.paste(photo)
    pen = ImageDraw.Draw(canvas)

    def write(text: str, area: Box, colour: str | None) -> None:
        if colour:
            pen.rectangle(area, colour)
        pen.text(((area[0] + area[2]) / 2, (area[1] + area[3]) / 2), text, "black", font, "mm")

    for piece in pieces:
        write(*piece)
    boxes = [[side * scale for side in phrase.box] for phrase in phrases]
    for box, colour in zip(boxes, colours, strict=True):
        pen.rectangle(box, outline=colour, width=max(text_size // 5, 2))
    # Labels come after all the boxes, so that no line crosses one.
    taken: list[Box] = []
    for phrase, box, colour in zip(phrases, boxes, colours, strict=True):
        label = f"{' '.join(phrase.text.split())[:40]}  {phrase.probability:.0%}"
        taken.append(_free_place(box, font.getlength(label) + line / 2, line, (width, photo.height), taken))
        write(label, taken[-1], colour)
    return canvas


def _free_place(box: Sequence[float], width: float, height: float, frame: tuple[int, int], taken: Sequence[Box]) -> Box:
    """The place nearest above the box's corner that is inside the frame and clear of earlier labels."""
    left = max(min(box[0], frame[0] - width), 0)
    tops = [box[1] + row * (height + 1) for row in sorted(range(-20, 20), key=lambda row: abs(row + 0.9))]
    places = [(left, top, left + width, top + height) for top in tops if 0 <= top <= frame[1] - height]
    for place in places:
        if not any(place[0] < b[2] and b[0] < place[2] and place[1] < b[3] and b[1] < place[3] for b in taken):
            return place
    return places[0] if places else (left, 0, left + width, height)


def save(picture: Image.Image, path: Path) -> None:
    content = io.BytesIO()
    format = Image.registered_extensions().get(path.suffix.lower())
    if format not in Image.SAVE:
        raise GroundingError(f"Cannot tell a picture format from the name {path}. End it in .png or .jpg.")
    picture.save(content, format)
    write_whole(path, content.getvalue())
