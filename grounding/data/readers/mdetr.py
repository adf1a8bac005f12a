"""The reader of MDETR-style annotation JSON."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, FiniteFloat, PositiveFloat

from grounding.data.readers.base import FolderReader
from grounding.data.readers.collecting import PhotoCollector, joined, phrases_of
from grounding.errors import GroundingError, OtherFormatError, listed
from grounding.io.files import digest, read_json, stamp, validated
from grounding.io.images import image_id
from grounding.structures.boxes import Box
from grounding.structures.records import Photo, Phrase, Span

NO_TARGET = -1


class _Entry(BaseModel, coerce_numbers_to_str=True, allow_inf_nan=False):
    id: str
    file_name: str
    caption: str
    width: PositiveFloat
    height: PositiveFloat
    sentence_id: int | None = None
    dataset_name: str | None = None
    tokens_positive_eval: list[list[Span]] | None = None


class _Annotation(BaseModel, coerce_numbers_to_str=True):
    image_id: str
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    tokens_positive: list[Span]
    category_id: int | str | None = None
    empty: bool = False

    @property
    def is_no_target(self) -> bool:
        """gRefCOCO's stand-in, for an expression that names nothing in the photo."""
        return self.empty or self.category_id == NO_TARGET


class _File(BaseModel):
    images: list[_Entry]
    annotations: list[_Annotation]


class Mdetr(FolderReader):
    """A split is <split>.json, or a file whose name ends in _<split>.json.

    Args:
        name: which of several such files, by the words before the split: flickr_mergedGT, refcoco+ and so on.
    """

    suffix = ".json"
    # Of the files in MDETR's own folder, these have every single box, from which both protocols follow.
    usual_name = "separateGT"
    expressions = False

    def __init__(
        self,
        root: str | Path,
        images: str | Path | None = None,
        splits: str | Path | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(root, images, splits)
        self.name = name

    def find(self, split: str) -> Path | None:
        def named(name: str) -> list[Path]:
            ending = re.compile(rf"(^|_){re.escape(name)}_{re.escape(split)}\.json$", re.IGNORECASE)
            return [path for path in every if ending.search(path.name)]

        if not self.name and (plain := super().find(split)):
            return plain
        every = sorted(self.splits.glob("[!.]*.json"))
        has_usual = any(f"_{self.usual_name}_" in path.name for path in every)
        name = self.name or (self.usual_name if has_usual else None)
        found = named(name) if name else [path for path in every if path.name.endswith(f"_{split}.json")]
        if not found and not self.name and not self.expressions:
            found = [path for path in every if path.name.endswith(f"_{split}.json") and "_ref" not in path.name]
        if len(found) > 1:
            raise GroundingError(
                f"Both {found[0]} and {found[1]} could be the split. Choose with data.name or --name, "
                f"as in data.name={found[0].name.removesuffix(f'_{split}.json')}"
            )
        return found[0] if found else None

    def file(self, split: str) -> Path:
        if self.find(split) is None and (others := sorted(path.name for path in self.splits.glob("*_*.json"))):
            raise self.error_for_a_missing_split(
                f"{self.splits} has no file for the split {split} of {self.name or 'this data set'}. It holds "
                f"{listed(others, 20)}. Check the split, and data.name or --name."
            )
        return super().file(split)

    def read(self, split: str) -> list[Photo]:
        photos = self.parse(self.content(split), self.file(split))
        return [photo._replace(file=self.located(photo.file, split)) for photo in photos]

    def content(self, split: str) -> Any:
        return read_json(self.file(split))

    def stamp(self, split: str) -> str | None:
        """Where each photo lies is part of what is read, and a folder's stamp changes as files come and go."""
        paths = (*self.sources(split), *self.photo_folders)
        return digest([split, [(str(path), stamp(path)) for path in paths if path.exists()]])

    def sources(self, split: str) -> list[Path]:
        return [self.file(split)]

    def parse(self, content: Any, path: Path) -> list[Photo]:
        if isinstance(content, list):
            raise OtherFormatError(f"{path} is a plain list, and not MDETR's form. For expressions, use data=refcoco.")
        parsed = validated(_File, content, path)
        annotations = defaultdict(list)
        for annotation in parsed.annotations:
            annotations[annotation.image_id].append(annotation)

        collector, seen = PhotoCollector(lenient=True), set()
        for index, entry in enumerate(parsed.images):
            place, own = f"{path}, images[{index}] (id {entry.id})", annotations[entry.id]
            if entry.id in seen:
                raise GroundingError(f"{place} repeats the id of an earlier entry. Keep one.")
            seen.add(entry.id)
            if self.expressions or re.match("(finetune_)?g?refcoco", entry.dataset_name or path.name):
                targets = [one.bbox for one in own if not one.is_no_target]
                phrases = [whole_expression(entry.caption, targets)._replace(absent=bool(own) and not targets)]
            else:
                phrases = _phrases(entry, own)
            photo = Photo(image_id(entry.file_name), entry.file_name.strip(), entry.width, entry.height, ())
            collector.add(photo, entry.caption, phrases, place, entry.sentence_id)
        if orphans := sorted(annotations.keys() - seen):
            raise GroundingError(
                f"{path}: annotations name the image_id {listed(orphans)}, which no entry of images has."
            )
        return collector.photos()


def _corners(boxes: Sequence[Box]) -> tuple[Box, ...]:
    return tuple((x, y, x + width, y + height) for x, y, width, height in boxes)


def whole_expression(text: str, boxes: Sequence[Box]) -> Phrase:
    """All of `text` as one phrase, whose boxes are given as x, y, width, height."""
    return Phrase((len(text) - len(text.lstrip()), len(text.rstrip())), _corners(boxes))


def _phrases(entry: _Entry, annotations: Sequence[_Annotation]) -> list[Phrase]:
    if entry.tokens_positive_eval is None:
        return phrases_of(entry.caption, [(one.tokens_positive, _corners([one.bbox])) for one in annotations])
    phrases = {}
    for spans in (joined(entry.caption, pieces) for pieces in entry.tokens_positive_eval if pieces):
        start, end = spans[0][0], spans[-1][1]
        own = [one for one in annotations if any(left < end and start < right for left, right in one.tokens_positive)]
        phrases[start, end] = Phrase((start, end), _corners([one.bbox for one in own]))
    return list(phrases.values())
