"""The reader of ODVG, the JSON Lines that mmdetection and Open-GroundingDino train on."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, FiniteFloat, model_validator

from grounding.data.readers.collecting import PhotoCollector, phrases_of
from grounding.data.readers.jsonl import JsonLines, SizedLine
from grounding.errors import GroundingError
from grounding.io.files import json_lines
from grounding.structures.boxes import Box
from grounding.structures.records import Photo, Phrase, Span

_Corners = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class _Region(BaseModel):
    bbox: _Corners | list[_Corners]
    phrase: str | list[str]
    tokens_positive: list[Span] | None = None

    @property
    def boxes(self) -> list[Box]:
        return self.bbox if isinstance(self.bbox, list) else [self.bbox]

    @property
    def words(self) -> str:
        return " ".join(self.phrase) if isinstance(self.phrase, list) else self.phrase

    def spans_in(self, caption: str) -> Sequence[Span]:
        """Open-GroundingDino's files give none. The words then count if the caption has them just once."""
        if self.tokens_positive:
            return self.tokens_positive
        found = list(re.finditer(rf"(?<!\w){re.escape(self.words.strip())}(?!\w)", caption, re.IGNORECASE))
        return [found[0].span()] if len(found) == 1 else []


class _Grounding(BaseModel):
    caption: str = ""
    regions: list[_Region]


class _Object(_Region):
    phrase: str = Field(alias="category")


class _Detection(BaseModel):
    instances: list[_Object]


class _Line(SizedLine):
    image: str = Field(alias="filename")
    grounding: _Grounding | None
    detection: _Detection | None = None

    @model_validator(mode="before")
    @classmethod
    def _may_lack_grounding(cls, fields: Any) -> Any:
        return {"grounding": None} | fields if isinstance(fields, dict) and fields.get("detection") else fields

    def captions(self) -> Iterator[tuple[str, list[Phrase]]]:
        """Words that have no place in the caption, and each class, are a caption of their own."""
        caption, regions = (self.grounding.caption, self.grounding.regions) if self.grounding else ("", [])
        placed, lone = [], defaultdict[str, list[Box]](list)
        for region in (*regions, *(self.detection.instances if self.detection else ())):
            if spans := not isinstance(region, _Object) and region.spans_in(caption):
                placed.append((spans, region.boxes))
            else:
                lone[region.words.strip()] += region.boxes
        if placed:
            yield caption, phrases_of(caption, placed)
        for words, boxes in lone.items():
            yield words, [Phrase((0, len(words)), tuple(boxes))]


class Odvg(JsonLines):
    line = _Line

    def read(self, split: str) -> list[Photo]:
        collector = PhotoCollector(lenient=True)
        for place, line in json_lines(self.file(split), _Line):
            photo = self.photo_of(line, collector.known, split, place)
            for text, phrases in line.captions():
                collector.add(photo, text, phrases, place)
        return collector.photos()


def is_odvg(path: Path) -> bool:
    try:
        return any(json_lines(path, _Line))
    except GroundingError:
        return False
