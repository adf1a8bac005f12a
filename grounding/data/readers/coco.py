"""The reader of COCO's own layout, and of the COCO files that Roboflow, CVAT and Label Studio export."""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, FiniteFloat, PositiveFloat

from grounding.data.class_lists import coco_classes
from grounding.data.readers.class_sets import ClassSet, checked_box, spellings
from grounding.errors import GroundingError, listed
from grounding.io.files import read_json, validated
from grounding.structures.labels import LabelledPhoto, Thing

_SPLITS = ("train", *spellings("val"), "test")
# COCO publishes these beside its instances.
_OTHER_TASKS = re.compile(r"captions_|person_keypoints_|stuff_|panoptic_|image_info_")


class _Image(BaseModel, coerce_numbers_to_str=True, allow_inf_nan=False):
    id: str
    file_name: str
    width: PositiveFloat
    height: PositiveFloat


class _Annotation(BaseModel, coerce_numbers_to_str=True):
    image_id: str
    category_id: str
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool | None = None
    area: FiniteFloat | None = None


class _File(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]


class Coco(ClassSet):
    """A split's file has the split's name in its own, or lies in a folder of that name.

    Args:
        name: some words of the file's name, such as 2017, where several files could be a split.
    """

    def __init__(self, root: str | Path, images: str | Path | None = None, name: str | None = None) -> None:
        super().__init__(root, images)
        self.name = name or ""

    def _file(self, split: str) -> Path | None:
        if self.named:
            return self.named
        every = [path for pattern in ("[!.]*.json", "[!.]*/[!.]*.json") for path in sorted(self.root.glob(pattern))]
        every = [path for path in every if self.name in path.name and not _OTHER_TASKS.match(path.name)]

        def is_of(path: Path, names: tuple[str, ...]) -> bool:
            words = "|".join(map(re.escape, names))
            return bool(re.search(rf"(?<![a-z])({words})(?![a-z])", path.relative_to(self.root).as_posix(), re.I))

        found = [path for path in every if is_of(path, spellings(split))]
        if split == "train" and not any(is_of(path, _SPLITS) for path in every):
            # Other programs keep JSON files of their own beside the labels.
            found = [path for path in every if b'"annotations"' in path.read_bytes()]
        if len(found) > 1:
            raise GroundingError(
                f"Both {found[0]} and {found[1]} could be the {split} split. Give some words of its name in data.name."
            )
        return found[0] if found else None

    def has(self, split: str) -> bool:
        return self._file(split) is not None and not (self.named and split == "test")

    @cached_property
    def classes(self) -> dict[str, str]:
        files = dict.fromkeys(filter(None, map(self._file, ("train", "val"))))
        return {name: name for path in files for name in coco_classes(read_json(path), path).values()}

    def _photos(self, split: str) -> list[LabelledPhoto]:
        path = self._file(split)
        assert path is not None
        content = read_json(path)
        names, parsed = coco_classes(content, path), validated(_File, content, path)
        self.classes |= {name: name for name in names.values() if name not in self.classes}
        images, things = {image.id: image for image in parsed.images}, defaultdict(list)
        if len(images) < len(parsed.images):
            raise GroundingError(f"{path} gives two images one id, so their boxes cannot be told apart.")
        for index, one in enumerate(parsed.annotations):
            place, (x, y, width, height) = f"{path}, annotations[{index}]", one.bbox
            if one.image_id not in images or one.category_id not in names:
                raise GroundingError(
                    f"{place} names image {one.image_id} and category {one.category_id}. One is missing."
                )
            size = images[one.image_id].width, images[one.image_id].height
            box = checked_box((x, y, x + width, y + height), size, place)
            things[one.image_id].append(Thing(names[one.category_id], box, bool(one.iscrowd), one.area))

        part = path.stem.removeprefix("instances_")
        folders = [self.images / name for name in (part, f"images/{part}", *spellings(split), "", "images")]
        folders.insert(0 if self.images == self.root else len(folders), path.parent)
        found = {image.id: _located(image.file_name, folders) for image in parsed.images}
        if missing := [image.file_name for image in parsed.images if found[image.id] is None]:
            raise GroundingError(
                f"{len(missing)} of the {len(images)} photos of {path} are not under {self.images}: "
                f"{listed(missing, 3)}. Point data.images at their folder."
            )
        return [
            self._photo(file, (images[key].width, images[key].height), things[key])
            for key, file in found.items()
            if file
        ]


def _located(name: str, folders: list[Path]) -> Path | None:
    """Exports often keep the path that the photo had on another machine."""
    path = PurePosixPath(name.strip().replace("\\", "/"))
    return next((folder / own for own in (path, path.name) for folder in folders if (folder / own).is_file()), None)
