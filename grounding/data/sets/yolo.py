"""YOLO folders, as Ultralytics, Roboflow, CVAT, Label Studio and Darknet lay them out.

Each path has one meaning, that of Ultralytics' `check_det_dataset` and `get_img_files`. Where those start from the
working folder, this starts from the set's own.
"""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from grounding.data.sets.base import Contents, LabelledSet, Parsed, lines_of
from grounding.data.sets.class_lists import YAML, numbered_classes, read_classes, read_yaml
from grounding.data.sets.splits import Entry, PhotoList, by_folder, split_named
from grounding.data.sets.yolo_rows import read_boxes
from grounding.errors import GroundingError, listed
from grounding.io.files import files_under, read_limited
from grounding.io.images import is_photo, read_size

_NULLS = ("", "~", "null", "Null", "NULL", "None")


def _path(typed: str) -> Path:
    return Path(typed.strip().replace("\\", "/"))


class Yolo(LabelledSet):
    @cached_property
    def _class_files(self) -> list[Path]:
        """The YAML file that describes the set, or else its lists of classes."""
        if self.named:
            return [self.named] * (self.named.suffix.lower() in (*YAML, ".txt", ".names"))
        beside = [path for path in sorted(self.root.glob("[!.]*")) if path.suffix.lower() in YAML]
        described = [path for path in beside if re.search(rb"\b(names|nc)\W?\s*:", read_limited(path))]
        if described := [path for path in described if path.name == "data.yaml"] or described:
            if len(described) > 1:
                raise GroundingError(f"Both {described[0]} and {described[1]} describe a set. Give one as data.root.")
            return described
        lists = [
            one
            for one in self.files
            if one.name.lower() in ("classes.txt", "_darknet.labels") or one.suffix == ".names"
        ]
        return [path for path in lists if path.parent == self.root] or lists

    def evidence(self) -> Path | None:
        if not self._class_files:
            return None
        # A list of classes alone may only be there for `--classes`.
        is_set = self.named or any(self._entry(path).source for path in self.files if is_photo(path))
        return self._class_files[0] if is_set or self._split_keys else None

    @cached_property
    def _description(self) -> dict[str, Any]:
        content = read_yaml(self._class_files[0]) if self._class_files[0].suffix.lower() in YAML else {}
        return (
            {key: value for key, value in content.items() if value not in _NULLS} if isinstance(content, dict) else {}
        )

    @property
    def _split_keys(self) -> list[str]:
        return [key for key in self._description if split_named(key)]

    @cached_property
    def _base(self) -> Path:
        """The folder that the description's paths start from."""
        if self.images != self.root or not isinstance(given := self._description.get("path", "."), str):
            return self.images
        if (self.root / _path(given)).is_dir():
            return self.root / _path(given)
        # Ultralytics looks for it in the folder where it keeps its sets.
        if not _path(given).is_absolute() and _path(given).name == self.root.absolute().name:
            return self.root
        raise GroundingError(
            f"{self._class_files[0]} has path: {given}, which does not exist. Mend that line or remove it."
        )

    def _sources(self) -> dict[str, list[Path]]:
        """Each split's folders of photos, or lists of them."""
        sources: dict[str, list[Path]] = {}
        for key in () if self.list_folder else self._split_keys:
            given = self._description[key] if isinstance(self._description[key], list) else [self._description[key]]
            if not all(isinstance(one, str) for one in given):
                raise GroundingError(f"{self._class_files[0]}: {key} must be a path, or a list of paths.")
            for typed in given:
                path = self._base / _path(typed)
                # Roboflow writes ../train/images for a folder that is beside the file.
                path = self._base / _path(typed[3:]) if typed.startswith("../") and not path.exists() else path
                sources.setdefault(str(split_named(key)), []).append(Path(os.path.normpath(path)))
        for path in () if sources else sorted((self.list_folder or self.root).glob("*.[tT][xX][tT]")):
            if (split := split_named(path.stem)) and not any(map(is_photo, self.siblings(path.with_suffix("")))):
                sources.setdefault(split, []).append(path)
        if self.list_folder and not sources:
            raise GroundingError(f"data.splits={self.list_folder} holds no list, such as train.txt or val.txt.")
        return sources

    def _listed(self, source: Path) -> list[Path]:
        if source.is_dir():
            return list(filter(is_photo, files_under(source, self.skipped)))
        # Darknet and CVAT call the set's folder `data`.
        prefix = "" if (self._base / "data").is_dir() else "data/"
        lines = (line.replace("\\", "/") for _, line in lines_of(source))
        paths = (
            source.parent / line if line.startswith("./") else self._base / line.removeprefix(prefix) for line in lines
        )
        return [Path(os.path.normpath(path)) for path in paths]

    def _entry(self, photo: Path) -> Entry:
        """Its label file is under the `labels` folder that stands for its last `images` folder, or else beside it."""
        stem = photo.with_suffix("")
        images = next((folder for folder in stem.parents if folder.name == "images"), None)
        for place in (images.with_name("labels") / stem.relative_to(images), stem) if images else (stem,):
            if files := [path for path in self.siblings(place) if path.suffix.lower() == ".txt"]:
                return Entry(photo, files[0])
        return Entry(photo, None)

    def _scan(self) -> Contents:
        if not self._class_files:
            raise GroundingError(f"{self.root} has no data.yaml or classes.txt, so its class numbers have no names.")
        first, names = self._class_files[0], numbered_classes(self._class_files[0])
        for other in (path for path in self._class_files if numbered_classes(path) != names):
            raise GroundingError(
                f"{first} and {other} number the classes differently. Keep one, or name it as data.root."
            )
        sources, lists, faults = self._sources(), {}, {}
        for split, paths in sources.items():
            if missing := [str(path) for path in paths if not path.exists()]:
                faults[split] = f"{first} has {missing[0]} as its {split} split, which does not exist. Mend that line."
                continue
            photos = [photo for path in paths for photo in self._listed(path)]
            lists[split] = PhotoList(" and ".join(map(str, paths)), list(map(self._entry, photos)))
            if missing := [str(path) for path in photos if not path.is_file()]:
                faults[split] = (
                    f"{lists[split].name} lists {len(missing)} photos that are missing: {listed(missing, 3)}."
                )
        if not sources:
            lists = by_folder(map(self._entry, self._listed(self._base)), self._base)
        numbers = {name: names.index(name) for name in names}
        return Contents(
            read_classes(first),
            numbers,
            lists,
            self._class_files + [path for own in sources.values() for path in own],
            faults,
        )

    def _parse(self, entries: Sequence[Entry]) -> list[Parsed]:
        sizes = [read_size(entry.photo) for entry in entries]
        files = {Path(source): size for (_, source), size in zip(entries, sizes, strict=True) if source}
        boxes = read_boxes(files, self._class_files[0], "kpt_shape" in self._description)
        # Ultralytics turns a photo by its EXIF tag.
        return [Parsed(size, boxes.get(source), True) for (_, source), size in zip(entries, sizes, strict=True)]
