"""The reader of RefCOCO, RefCOCO+ and RefCOCOg, as a plain list or in MDETR's form. An expression is one phrase."""

import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, FiniteFloat, PositiveFloat

from grounding.data.readers.mdetr import Mdetr, whole_expression
from grounding.io.files import validated
from grounding.io.images import SUFFIXES, image_id
from grounding.structures.records import Photo, PhotoCollector

# A number after COCO's own twelve digits counts the image's expressions.
_EXPRESSION_NUMBER = re.compile(r"(?<=\d{12})_\d+$")


class _Sentence(BaseModel):
    sent: str


class _Entry(BaseModel, coerce_numbers_to_str=True, allow_inf_nan=False):
    img_id: str
    sents: str | list[str | _Sentence]
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    width: PositiveFloat
    height: PositiveFloat


class RefCoco(Mdetr):
    usual_name = "refcoco"
    expressions = True

    def parse(self, content: Any, path: Path) -> list[Photo]:
        if not isinstance(content, list):
            return super().parse(content, path)
        collector = PhotoCollector()
        for index, value in enumerate(content):
            place = f"{path}, entry {index}"
            entry = validated(_Entry, value, place)
            name = entry.img_id.strip()
            stem, suffix = (image_id(name), Path(name).suffix) if name.lower().endswith(SUFFIXES) else (name, ".jpg")
            stem = _EXPRESSION_NUMBER.sub("", stem)
            photo = Photo(stem, stem + suffix, entry.width, entry.height, ())
            for sentence in [entry.sents] if isinstance(entry.sents, str) else entry.sents:
                text = sentence if isinstance(sentence, str) else sentence.sent
                collector.add(photo, text, [whole_expression(text, [entry.bbox])], place)
        return collector.photos()
