"""COCO's own layout, and the COCO files that Roboflow, CVAT, Label Studio and the page export."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import BaseModel, FiniteFloat, PositiveFloat

from grounding.data.sets.base import Contents, LabelledSet, Parsed
from grounding.data.sets.class_lists import coco_classes
from grounding.data.sets.splits import Entry, PhotoList, split_named, split_within
from grounding.errors import GroundingError, listed
from grounding.io.files import read_json, validated
from grounding.io.images import read_size
from grounding.structures.objects import Annotation, drawn_box

# COCO publishes these beside its instances.
_OTHER_TASKS = re.compile(r"captions_|person_keypoints_|stuff_|panoptic_|image_info_")


class _Image(BaseModel, coerce_numbers_to_str=True, allow_inf_nan=False):
    id: str
    file_name: str
    width: PositiveFloat
    height: PositiveFloat
    split: str | None = None


class _Annotation(BaseModel, coerce_numbers_to_str=True):
    image_id: str
    category_id: str
    bbox: list[FiniteFloat] | None = None
    segmentation: Any = None
    iscrowd: bool | None = None
    ignore: bool | None = None
    area: FiniteFloat | None = None
    # Only this program writes it, and its boxes are always upright.
    phrase: Any = None

    def corners(self, place: str) -> list[float]:
        try:
            if self.bbox:
                x, y, width, height = self.bbox
                return [x, y, x + width, y + height]
            points = [float(value) for polygon in self.segmentation for value in polygon]
            return [min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])]
        except (TypeError, ValueError):
            raise GroundingError(f"{place} needs a bbox of x, y, width and height, or a polygon.") from None


class _File(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation] | None = None


class Coco(LabelledSet):
    """A split's file has the split's name in its own, or lies in a folder of that name. Any other file is train.

    Args:
        name: some words of the file's name, such as 2017, where several files could be a split.
    """

    def __init__(self, root: str | Path, *folders: Any, name: str | None = None, **options: Any) -> None:
        super().__init__(root, *folders, **options)
        self.name, self._parsed = name or "", dict[object, Parsed]()
        self._typed: dict[Path, PurePosixPath] = {}

    @cached_property
    def _candidates(self) -> list[Path]:
        if self.named and (self.list_folder or self.name not in self.named.name):
            raise GroundingError(f"data.root already names the file {self.named}. Leave out data.splits and data.name.")
        home = self.list_folder or self.root
        every = [self.named] if self.named else [*sorted(home.glob("[!.]*")), *sorted(home.glob("[!.]*/[!.]*"))]
        every = [path for path in every if path.suffix.lower() == ".json" and path.parent not in self.skipped]
        every = [path for path in every if self.named or (self.name in path.name and not _OTHER_TASKS.match(path.name))]
        # Other programs keep JSON files of their own beside the annotations.
        return [
            path for path in every if self.named or re.search(rb'"(images|annotations)"\s*:\s*\[', path.read_bytes())
        ]

    def evidence(self) -> Path | None:
        return next(iter(self._candidates), None)

    def _scan(self) -> Contents:
        files = defaultdict(list)
        for path in self._candidates:
            files[split_within(path.stem) or split_named(path.absolute().parent.name) or ""].append(path)
        unnamed = files.pop("", [])
        files["train"] = files["train"] or unnamed
        numbers, lists, faults = dict[str, int](), dict[str, PhotoList](), dict[str, str]()
        for split, (path, *others) in sorted(
            ((k, v) for k, v in files.items() if v), key=lambda one: one[0] != "train"
        ):
            if others:
                raise GroundingError(
                    f"Both {path} and {others[0]} could be the {split} split. Give some words of its name in data.name."
                )
            images = self._read(path, numbers)
            photos = self._located(images, path, split)
            if missing := [photo.name for photo in photos if not photo.is_file()]:
                faults[split] = (
                    f"{len(missing)} of the {len(photos)} photos of {path} are not under {self.images}: "
                    f"{listed(missing, 3)}. Point data.images at their folder."
                )
            for image, photo in zip(images, photos, strict=True):
                own = split_named(image.split or "") or split
                earlier = lists.setdefault(own, PhotoList(str(path), [])).entries
                earlier.append(Entry(photo, _place(path, image)))
                faults |= {own: faults[split]} if missing else {}
        return Contents(
            {name: name for name in numbers}, numbers, lists, [own[0] for own in files.values() if own], faults
        )

    def _read(self, path: Path, numbers: dict[str, int]) -> list[_Image]:
        """Parse a file's boxes, add its classes to `numbers`, and give its images."""
        content = read_json(path)
        parsed = validated(_File, content, path)
        names = coco_classes(content, path) if parsed.annotations or "categories" in content else {}
        for key, name in names.items():
            numbers.setdefault(name, int(key) if key.isdecimal() else len(numbers) + 1)
        images, boxes = {image.id: image for image in parsed.images}, defaultdict(list)
        if len(images) < len(parsed.images):
            raise GroundingError(f"{path} gives two images one id, so their boxes cannot be told apart.")
        for index, one in enumerate(parsed.annotations or ()):
            place = f"{path}, annotations[{index}]"
            if one.image_id not in images or one.category_id not in names:
                raise GroundingError(
                    f"{place} names image {one.image_id} and category {one.category_id}. One is missing."
                )
            box = drawn_box(one.corners(place), (images[one.image_id].width, images[one.image_id].height), place)
            ignored = bool(one.iscrowd or one.ignore)
            fields = (ignored, one.area, bool(one.iscrowd), self._record(content["annotations"][index]))
            boxes[one.image_id].append(Annotation(names[one.category_id], box, *fields))
        is_ours = any(one.phrase for one in parsed.annotations or ())
        for image, record in zip(parsed.images, content["images"], strict=True):
            own = boxes[image.id] if parsed.annotations else None
            self._parsed[_place(path, image)] = Parsed((image.width, image.height), own, is_ours, self._record(record))
        return parsed.images

    def _record(self, fields: object) -> str:
        return json.dumps(fields) if self.keeps_records else ""

    def _located(self, images: Sequence[_Image], path: Path, split: str) -> list[Path]:
        """COCO's file names start from one folder, which the file does not name: the first that has them all."""
        # A file in annotations/ that is named as the set has its photos one folder up.
        home = self.images.parent if self.images == path.parent and path.parent.name == "annotations" else self.images
        part, homes = path.stem.removeprefix("instances_"), (home, home / "images")
        of_split = [one for own in homes for one in sorted(own.glob("[!.]*/")) if split_named(one.name) == split]
        folders = [*(own / part for own in homes), *of_split, *homes]
        folders.insert(0 if self.images == self.root else len(folders), path.parent)
        whole = [PurePosixPath(image.file_name.strip().replace("\\", "/")) for image in images]
        # Exports often keep the path that the photo had on another machine.
        options = [(folder, own) for own in (whole, [PurePosixPath(one.name) for one in whole]) for folder in folders]
        complete = (one for one in options if all((one[0] / name).is_file() for name in one[1]))
        folder, own = next(complete, None) or max(
            options, key=lambda one: sum((one[0] / x).is_file() for x in one[1][:200])
        )
        if folder in of_split and folder.name != part:
            for other in (one for one in of_split if not one.samefile(folder)):
                if all((other / name).is_file() for name in own):
                    raise GroundingError(
                        f"Both {folder} and {other} have the photos of {path}. Name one in data.images."
                    )
        photos = [folder / name for name in own]
        for image, typed, photo in zip(images, whole, photos, strict=True):
            earlier = self._typed.setdefault(photo, typed)
            if own is not whole and photo.is_file() and (earlier != typed or not _could_be(image, photo)):
                reason = "has another shape" if earlier == typed else f"already stands for {earlier}"
                raise GroundingError(
                    f"{path} names {typed}, which is not there, and {photo} {reason}. Point data.images at the photos."
                )
        return photos

    def _parse(self, entries: Sequence[Entry]) -> list[Parsed]:
        return [self._parsed[entry.source] for entry in entries]


def _place(path: Path, image: _Image) -> str:
    return f"{path}, image {image.id} ({image.file_name})"


def _could_be(image: _Image, photo: Path) -> bool:
    """Whether the file has the shape that was labelled, at any scale and either way up."""
    return math.isclose(
        *(max(size) / min(size) for size in (read_size(photo), (image.width, image.height))), rel_tol=0.02
    )
