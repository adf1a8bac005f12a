"""The reader of YOLO folders, as Ultralytics, Roboflow, Label Studio and Darknet lay them out."""

import io
from functools import cached_property
from pathlib import Path
from typing import Any

from grounding.data.class_lists import numbered_classes, read_classes, read_yaml
from grounding.data.readers.class_sets import ClassSet, checked_box, photos_in, spellings, warn_of
from grounding.errors import GroundingError, listed
from grounding.io.files import numbered_lines
from grounding.io.images import read_size
from grounding.structures.labels import LabelledPhoto, Thing

_CLASS_FILES = ("data.yaml", "*.yaml", "*.yml", "classes.txt", "*.names", "*/classes.txt", "*/_darknet.labels")
_OVERSHOOT = 1.1


def _lines(path: Path) -> list[tuple[int, str]]:
    return list(numbered_lines(io.BytesIO(path.read_bytes()), path))


def _label_file(photo: Path) -> Path:
    """Under the `labels` folder that stands for its last `images` folder, or else beside it."""
    parts = photo.with_suffix(".txt").parts
    for index in reversed(range(len(parts) - 1)):
        if parts[index] == "images" and Path(*parts[:index], "labels").is_dir():
            return Path(*parts[:index], "labels", *parts[index + 1 :])
    return Path(*parts)


class Yolo(ClassSet):
    @cached_property
    def _class_file(self) -> Path:
        for path in (
            [self.named] if self.named else (one for name in _CLASS_FILES for one in sorted(self.root.glob(name)))
        ):
            return path
        raise GroundingError(f"{self.root} has no data.yaml or classes.txt, so its class numbers have no names.")

    @cached_property
    def _description(self) -> dict[str, Any]:
        content = read_yaml(self._class_file) if self._class_file.suffix in (".yaml", ".yml") else {}
        return content if isinstance(content, dict) else {}

    @cached_property
    def classes(self) -> dict[str, str]:
        return read_classes(self._class_file)

    def _found(self, name: str) -> Path | None:
        """A path of a data.yaml or of a list. It may start outside the folder, as Roboflow's ../train/images does."""
        parts = Path(name.strip().replace("\\", "/")).parts
        tails = [Path(*parts[start:]) for start in range(len(parts))] or [Path()]
        bases = (self.root, self.root / str(self._description.get("path", "")))
        inside = [base / tail for tail in tails[:2] if ".." not in tail.parts for base in bases]
        return next((path for path in (*inside, *(self.root / tail for tail in tails)) if path.exists()), None)

    def _sources(self, split: str) -> list[Path]:
        """Folders of photos, and lists of them."""
        for name in spellings(split):
            if given := self._description.get(name):
                found = [self._found(str(one)) for one in (given if isinstance(given, list) else [given])]
                # Roboflow names a test folder even when it exports none.
                if None in found and split != "test":
                    raise GroundingError(f"{self._class_file} has {name}: {given}, which is not in {self.root}.")
                return list(filter(None, found))
        usual = [f"{name}{end}" for name in spellings(split) for end in (".txt", "/images", "")]
        usual += [f"images/{name}" for name in spellings(split)] + ["images", "obj_train_data", ""] * (split == "train")
        return [self.root / name for name in usual if (self.root / name).exists()][:1]

    def has(self, split: str) -> bool:
        """A val that only repeats train is no split."""
        return bool(sources := self._sources(split)) and (split == "train" or sources != self._sources("train"))

    def _photos(self, split: str) -> list[LabelledPhoto]:
        names, photos = numbered_classes(self._class_file), list[Path]()
        for source in self._sources(split):
            if source.is_dir():
                photos += (own := photos_in(source, deep=True))
                labels = set(map(_label_file, own))
                strays = {path for folder in {one.parent for one in labels} for path in folder.glob("[!.]*.txt")}
                warn_of(sorted(strays - labels - {self._class_file}), "label files have no photo, and are left out")
            else:
                found = {line: self._found(line) for _, line in _lines(source)}
                if missing := [line for line, path in found.items() if path is None or not path.is_file()]:
                    raise GroundingError(
                        f"{source} lists {len(missing)} photos that are missing: {listed(missing, 3)}."
                    )
                photos += filter(None, found.values())
        warn_of(
            [path.name for path in photos if not _label_file(path).is_file()],
            "photos have no label file, so show nothing",
        )
        return [self._labelled(path, names) for path in dict.fromkeys(photos)]

    def _labelled(self, photo: Path, names: list[str]) -> LabelledPhoto:
        size, path, things = read_size(photo), _label_file(photo), []
        for number, line in _lines(path) if path.is_file() else ():
            place = f"{path}, line {number}"
            try:
                index, *values = map(float, line.split())
            except ValueError:
                raise GroundingError(f"{place} must be numbers with spaces between, and is {line!r:.80}.") from None
            if index not in range(len(names)):
                raise GroundingError(f"{place} has class {index:g}, and {self._class_file} has 0 to {len(names) - 1}.")
            # A confidence, or a pose's points, may follow a box.
            if len(values) in (4, 5) or (len(values) > 4 and "kpt_shape" in self._description):
                x, y, width, height = values = values[:4]
                box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
            elif len(values) >= 6:
                values = values[: len(values) // 2 * 2]
                box = (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
            else:
                raise GroundingError(f"{place} needs a class and then x, y, width and height, or a polygon's points.")
            if max(values) > _OVERSHOOT:
                raise GroundingError(f"{place} has the value {max(values):g}. YOLO's are fractions of the photo.")
            corners = [value * side for value, side in zip(box, size * 2, strict=True)]
            things.append(Thing(names[int(index)], checked_box(corners, size, place)))
        return self._photo(photo, size, things)
