"""The reader of MDETR-style annotation JSON."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, FiniteFloat, PositiveFloat

from grounding.data.readers.base import FolderReader
from grounding.errors import GroundingError, listed
from grounding.io.files import digest, read_json, stamp, validated
from grounding.io.images import image_id
from grounding.structures.boxes import Box
from grounding.structures.records import Photo, PhotoCollector, Phrase, Span, check_span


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
            raise GroundingError(
                f"{self.splits} has no file for the split {split} of {self.name or 'this data set'}. It holds "
                f"{listed(others, 20)}. Check the split, and data.name or --name."
            )
        return super().file(split)

    def read(self, split: str) -> list[Photo]:
        return [self._located(photo, split) for photo in self.parse(self.content(split), self.file(split))]

    def content(self, split: str) -> Any:
        return read_json(self.file(split))

    def stamp(self, split: str) -> str | None:
        """Where each photo lies is part of what is read, and a folder's stamp changes as files come and go."""
        folders = [self.images / name for name in ("", split, "train2014", "val2014")]
        return digest([split, [(str(path), stamp(path)) for path in (*self.sources(split), *folders) if path.exists()]])

    def sources(self, split: str) -> list[Path]:
        return [self.file(split)]

    def _located(self, photo: Photo, split: str) -> Photo:
        """MDETR keeps Flickr's images in a folder a split, and COCO's in the folder that their names give."""
        for folder in ("", f"{split}/", *(f"{part}/" for part in re.findall(r"^COCO_([a-z]+\d+)_", photo.file))):
            if (self.images / (folder + photo.file)).is_file():
                return photo._replace(file=folder + photo.file)
        return photo

    def parse(self, content: Any, path: Path) -> list[Photo]:
        if isinstance(content, list):
            raise GroundingError(f"{path} is a plain list, and not MDETR's form. For expressions, use data=refcoco.")
        parsed = validated(_File, content, path)
        annotations = defaultdict(list)
        for annotation in parsed.annotations:
            annotations[annotation.image_id].append(annotation)

        collector, seen = PhotoCollector(), set()
        for index, entry in enumerate(parsed.images):
            place, own = f"{path}, images[{index}] (id {entry.id})", annotations[entry.id]
            if entry.id in seen:
                raise GroundingError(f"{place} repeats the id of an earlier entry. Keep one.")
            seen.add(entry.id)
            if self.expressions or (entry.dataset_name or path.name).removeprefix("finetune_").startswith("refcoco"):
                phrases = [whole_expression(entry.caption, [annotation.bbox for annotation in own])]
            else:
                phrases = _phrases(entry, own, place)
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


def _phrases(entry: _Entry, annotations: Sequence[_Annotation], place: str) -> list[Phrase]:
    mentions = [_joined(entry.caption, annotation.tokens_positive, place) for annotation in annotations]
    boxes = defaultdict(list)
    if entry.tokens_positive_eval is None:
        for annotation, spans in zip(annotations, mentions, strict=True):
            for span in spans:
                boxes[span].append(annotation.bbox)
    else:
        for pieces in filter(None, entry.tokens_positive_eval):
            spans = _joined(entry.caption, pieces, place)
            start, end = spans[0][0], spans[-1][1]
            boxes[start, end] = [
                annotation.bbox
                for annotation, own in zip(annotations, mentions, strict=True)
                if any(left < end and start < right for left, right in own)
            ]
    return [Phrase(span, _corners(found)) for span, found in boxes.items()]


def _joined(text: str, spans: Sequence[Span], place: str) -> list[Span]:
    """Join spans that only white space parts: some data sets list a phrase word by word."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        check_span(text, (start, end), place)
        if joined and not text[joined[-1][1] : start].strip():
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined
