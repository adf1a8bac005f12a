"""The RefCOCO sets and gRefCOCO: as published, as a plain list, or in MDETR's form. An expression is one phrase."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, FiniteFloat, PositiveFloat, RootModel

from grounding.data.readers.collecting import PhotoCollector
from grounding.data.readers.mdetr import NO_TARGET, Mdetr, whole_expression
from grounding.errors import GroundingError
from grounding.io.files import read_json, validated
from grounding.io.images import SUFFIXES, image_id
from grounding.io.pickles import read_pickle
from grounding.structures.records import Photo

# A number after COCO's own twelve digits counts the image's expressions.
_EXPRESSION_NUMBER = re.compile(r"(?<=\d{12})_\d+$")

_PUBLISHED = re.compile(r"(?P<generalised>g)?refs\((?P<splitter>\w+)\)\.(p|json)")
_Box = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class _Sentence(BaseModel):
    sent: str


class _Entry(BaseModel, coerce_numbers_to_str=True, allow_inf_nan=False):
    img_id: str
    sents: str | list[str | _Sentence]
    bbox: _Box | list[_Box]
    width: PositiveFloat
    height: PositiveFloat


class _Reference(BaseModel):
    image_id: int
    ann_id: int | list[int]
    split: str
    sentences: list[_Sentence]

    @property
    def targets(self) -> list[int]:
        return [one for one in (self.ann_id if isinstance(self.ann_id, list) else [self.ann_id]) if one != NO_TARGET]


class _References(RootModel[list[_Reference]]):
    pass


class RefCoco(Mdetr):
    usual_name = "refcoco"
    expressions = True

    @cached_property
    def published(self) -> Path | None:
        """The authors' refs(SPLITTER).p or grefs(unc).json. `name` may give its folder, or its splitter."""
        found = [path for depth in ("", "*/") for path in sorted(self.splits.glob(f"{depth}*refs(*).*"))]
        named = [
            path
            for path in found
            if (match := _PUBLISHED.fullmatch(path.name))
            if self.name in (None, path.parent.name, match["splitter"], match["generalised"] and "grefcoco")
        ]
        # Results are reported on the UNC and UMD splits.
        return min(named, key=lambda path: (path.parent.name != self.usual_name, "google" in path.name), default=None)

    @cached_property
    def references(self) -> list[_Reference]:
        path = self.published
        assert path is not None
        content = read_json(path) if path.suffix == ".json" else read_pickle(path, "a plain list of references")
        return validated(_References, content, path).root

    def find(self, split: str) -> Path | None:
        if (converted := super().find(split)) or not self.published:
            return converted
        return self.published if any(one.split == split for one in self.references) else None

    def file(self, split: str) -> Path:
        if self.published and not self.find(split):
            others = ", ".join(sorted({one.split for one in self.references}))
            raise GroundingError(f"{self.published} has no split {split}. It has {others}.")
        return super().file(split)

    def sources(self, split: str) -> list[Path]:
        path = self.file(split)
        return [path, path.with_name("instances.json")] if path == self.published else [path]

    def content(self, split: str) -> Any:
        """The published files, as a plain list."""
        path, *boxes = self.sources(split)
        if not boxes:
            return read_json(path)
        instances = read_json(boxes[0])
        try:
            images, annotations = ({one["id"]: one for one in instances[key]} for key in ("images", "annotations"))
            return [
                {"img_id": (image := images[one.image_id])["file_name"], "sents": one.sentences}
                | {"bbox": [annotations[target]["bbox"] for target in one.targets]}
                | {"width": image["width"], "height": image["height"]}
                for one in self.references
                if one.split == split
            ]
        except (KeyError, TypeError) as error:
            raise GroundingError(f"{boxes[0]} lacks {error}, which {path} needs. Take both from one archive.") from None

    def parse(self, content: Any, path: Path) -> list[Photo]:
        if not isinstance(content, list):
            return super().parse(content, path)
        collector = PhotoCollector(lenient=True)
        for index, value in enumerate(content):
            place = f"{path}, entry {index}"
            entry = validated(_Entry, value, place)
            name = entry.img_id.strip()
            stem, suffix = (image_id(name), Path(name).suffix) if name.lower().endswith(SUFFIXES) else (name, ".jpg")
            stem = _EXPRESSION_NUMBER.sub("", stem)
            photo = Photo(stem, stem + suffix, entry.width, entry.height, ())
            boxes = entry.bbox if isinstance(entry.bbox, list) else [entry.bbox]
            for sentence in [entry.sents] if isinstance(entry.sents, str) else entry.sents:
                text = sentence if isinstance(sentence, str) else sentence.sent
                collector.add(photo, text, [whole_expression(text, boxes)._replace(absent=not boxes)], place)
        return collector.photos()
