"""The reader of our own format: one caption a line. docs/data.md has the layout."""

import contextlib
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pydantic import BaseModel, FiniteFloat, PositiveFloat, model_validator

from grounding.data.readers.base import IMAGE_FOLDER, FolderReader
from grounding.data.readers.collecting import PhotoCollector
from grounding.errors import GroundingError
from grounding.io.files import json_lines
from grounding.io.images import image_id, read_size
from grounding.structures.records import Photo, Phrase, type_names


class _Phrase(BaseModel):
    span: tuple[int, int]
    boxes: tuple[tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat], ...] = ()
    types: tuple[str, ...] | None = None
    absent: bool | None = None

    @model_validator(mode="after")
    def _is_clear(self) -> Self:
        if self.absent and self.boxes:
            raise ValueError("an absent phrase cannot have boxes")
        if not self.absent and "boxes" not in self.model_fields_set:
            raise ValueError('a phrase needs boxes, which may be [], or "absent": true')
        return self


class SizedLine(BaseModel, allow_inf_nan=False):
    image: str
    width: PositiveFloat | None = None
    height: PositiveFloat | None = None

    @model_validator(mode="after")
    def _has_whole_size(self) -> Self:
        if (self.width is None) != (self.height is None):
            raise ValueError("give both width and height, or neither")
        return self


class _Line(SizedLine):
    caption: str
    phrases: list[_Phrase]


class JsonLines(FolderReader):
    """With `open_images` off, as in scoring, a size that the file leaves out is unbounded."""

    suffix = ".jsonl"
    open_images = True
    line: type[SizedLine] = _Line

    def _default_images(self) -> Path:
        """The root also serves if the paths in its files start from there, as those that we write do."""
        for path in self.root.glob("*.jsonl") if not (self.root / IMAGE_FOLDER).is_dir() else ():
            with contextlib.suppress(GroundingError, StopIteration):
                if (self.root / next(json_lines(path, self.line))[1].image).is_file():
                    return self.root
        return super()._default_images()

    def read(self, split: str) -> list[Photo]:
        collector = PhotoCollector()
        for place, line in json_lines(self.file(split), _Line):
            phrases = [
                Phrase(one.span, one.boxes, type_names(one.types or ()), bool(one.absent)) for one in line.phrases
            ]
            collector.add(self.photo_of(line, collector.known, split, place), line.caption, phrases, place)
        return collector.photos()

    def photo_of(self, line: SizedLine, known: Mapping[str, Photo], split: str, place: str) -> Photo:
        typed = line.image.strip().replace("\\", "/")
        file, first = self.located(typed, split), known.get(image_id(typed))
        # y.jpg and y.png are two photos, so the second keeps its suffix.
        name = typed if first and first.file != file else image_id(typed)
        if line.width and line.height:
            return Photo(name, file, line.width, line.height, ())
        return known.get(name) or Photo(name, file, *self._size(self.images / file, place), ())

    def _size(self, path: Path, place: str) -> tuple[float, float]:
        if not self.open_images:
            return math.inf, math.inf
        if not path.is_file():
            raise GroundingError(f"{place}: {path} does not exist. Set data.images, or give width and height.")
        return read_size(path)
