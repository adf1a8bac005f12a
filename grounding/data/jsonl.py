"""The reader of our own format: one caption a line. docs/data.md has the layout."""

import math
from pathlib import Path

from pydantic import BaseModel, FiniteFloat, PositiveFloat

from grounding.data.records import Photo, Phrase, checked_caption, same_photo, type_names
from grounding.errors import GroundingError
from grounding.files import json_lines
from grounding.images import image_id, read_size


class _Phrase(BaseModel):
    span: tuple[int, int]
    boxes: tuple[tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat], ...]
    types: tuple[str, ...] | None = None


class _Line(BaseModel, allow_inf_nan=False):
    image: str
    caption: str
    phrases: list[_Phrase]
    width: PositiveFloat | None = None
    height: PositiveFloat | None = None


def read_jsonl(path: Path, images: Path | None) -> list[Photo]:
    """A size that the file leaves out is read from `images`; without that folder it is unbounded."""
    photos: dict[str, Photo] = {}
    for place, line in json_lines(path, _Line):
        file = line.image.strip().replace("\\", "/")
        identifier = image_id(file)
        known = photos.get(identifier)
        if line.width and line.height:
            size = (line.width, line.height)
        elif known:
            size = (known.width, known.height)
        elif images is None:
            size = (math.inf, math.inf)
        elif (images / file).is_file():
            size = read_size(images / file)
        else:
            raise GroundingError(f"{place}: {images / file} does not exist. Set data.images, or give width and height.")
        photo = same_photo(known, Photo(identifier, file, *size, ()), place)
        phrases = [Phrase(one.span, one.boxes, type_names(one.types or ())) for one in line.phrases]
        caption = checked_caption(len(photo.captions), line.caption, phrases, size, place)
        photos[identifier] = photo._replace(captions=(*photo.captions, caption))
    return list(photos.values())
