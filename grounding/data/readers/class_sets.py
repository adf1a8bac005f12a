"""What the readers of detection sets share. Such a set has classes and boxes, and no captions."""

import logging
import math
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from grounding.errors import GroundingError, listed
from grounding.io.files import user_path
from grounding.io.images import SUFFIXES
from grounding.structures.boxes import Box
from grounding.structures.labels import LabelledPhoto, Thing
from grounding.structures.records import Photo

log = logging.getLogger(__name__)


def spellings(split: str) -> tuple[str, ...]:
    return ("val", "valid", "validation") if split in ("val", "valid", "validation") else (split,)


def photos_in(folder: Path, deep: bool = False) -> list[Path]:
    paths = folder.rglob("[!.]*") if deep else folder.glob("[!.]*")
    return sorted(path for path in paths if path.suffix.lower() in SUFFIXES)


def checked_box(box: Sequence[float], size: tuple[float, float], place: str) -> Box:
    """Published sets have boxes with no area, and boxes that overshoot. Those stay as they are, and count."""
    left, top, right, bottom = box
    if not (all(map(math.isfinite, box)) and left <= right and top <= bottom):
        raise GroundingError(f"{place}: the box with corners {list(box)} ends before it begins, or is not finite.")
    if left > size[0] or top > size[1] or min(right, bottom) < 0:
        raise GroundingError(
            f"{place}: the box with corners {list(box)} lies outside the {size[0]:g} x {size[1]:g} photo."
        )
    return left, top, right, bottom


def warn_of(names: Sequence[object], what: str) -> None:
    if names:
        log.warning("Warning: %d %s: %s", len(names), what, listed(list(map(str, names)), 3))


class ClassSet:
    """A detection set. A set with no splits of its own is all train.

    Args:
        images: where the photos are, if they are not where the format puts them.
    """

    def __init__(self, root: str | Path, images: str | Path | None = None) -> None:
        self.root = user_path(root)
        if not self.root.exists():
            raise GroundingError(f"The data folder {root} does not exist. Check data.root.")
        # A file, such as data.yaml, may stand for its folder.
        self.named = self.root if self.root.is_file() else None
        self.root = self.root.parent if self.named else self.root
        self.images = user_path(images) if images else self.root

    @cached_property
    def classes(self) -> dict[str, str]:
        """Each class in the set's own order, and the words to look for it by."""
        raise NotImplementedError

    def has(self, split: str) -> bool:
        raise NotImplementedError

    def _photos(self, split: str) -> list[LabelledPhoto]:
        raise NotImplementedError

    def labelled(self, split: str) -> list[LabelledPhoto]:
        """In the order of their file names."""
        if not self.has(split):
            others = [name for name in ("train", "val", "test") if self.has(name)]
            remedy = f"It has {', '.join(others)}." if others else "docs/labels.md shows the layouts that are read."
            raise GroundingError(f"{self.root} has no {split} split in {type(self).__name__.upper()} form. {remedy}")
        photos = sorted(self._photos(split), key=lambda photo: photo.file)
        if not any(photo.things for photo in photos):
            raise GroundingError(f"The {split} split of {self.root} has no box.")
        if all(max(thing.box) <= 1 < photo.width for photo in photos for thing in photo.things):
            raise GroundingError(f"The boxes of {self.root} look like fractions of the photo. Give pixels.")
        return photos

    def read(self, split: str) -> list[Photo]:
        return [photo.as_photo() for photo in self.labelled(split)]

    def _photo(self, path: Path, size: tuple[float, float], things: Sequence[Thing]) -> LabelledPhoto:
        file = Path(os.path.relpath(path, self.images)).as_posix()
        return LabelledPhoto(file, file, *size, tuple(things), self.classes)
