"""What a class must offer to be named by `data._target_`, and what our own readers share."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Protocol, runtime_checkable

from grounding.errors import GroundingError, OtherFormatError
from grounding.io.files import digest, file_digest, user_path
from grounding.io.images import SUFFIXES
from grounding.structures.records import Photo

IMAGE_FOLDER = "flickr30k-images"
_FORMATS = (
    "These formats are read: data=flickr30k (Entities), jsonl (our own), odvg, mdetr, refcoco (also gRefCOCO), coco, "
    "yolo and voc. Convert any other, such as GRIT or Visual Genome, to ODVG. docs/data.md shows each."
)


class Reader(Protocol):
    """A data set. It may also be any of the five below."""

    @property
    def images(self) -> Path:
        """The folder that each photo's `file` is relative to."""

    def read(self, split: str) -> list[Photo]: ...


@runtime_checkable
class Noted(Protocol):
    """`note` is printed before the data is used."""

    note: str


@runtime_checkable
class Exhaustive(Protocol):
    """If `is_exhaustive`, its phrases are classes, and a class that has no box is not in the photo."""

    is_exhaustive: bool


@runtime_checkable
class Collected(Protocol):
    """Its image ids are unique under the name `collection`, wherever its folder is."""

    collection: str | None


@runtime_checkable
class Tested(Protocol):
    @property
    def test_splits(self) -> list[str]:
        """The splits that a run is scored on at its end, beside val. Without this, it is "test"."""


@runtime_checkable
class Stamped(Protocol):
    def stamp(self, split: str) -> str | None:
        """A key that changes whenever `read` might, under which its result is cached. None: it is not cached."""


@contextmanager
def _naming_the_formats() -> Iterator[None]:
    try:
        yield
    except OtherFormatError as error:
        raise GroundingError(f"{error}\n{_FORMATS}") from None


def stamp_of(reader: Reader, split: str) -> str | None:
    with _naming_the_formats():
        return reader.stamp(split) if isinstance(reader, Stamped) else None


def read_split(reader: Reader, split: str) -> list[Photo]:
    with _naming_the_formats():
        photos = reader.read(split)
    if not any(caption.boxed for photo in photos for caption in photo.captions):
        raise GroundingError(f"The split {split} has no phrase with a box. Give it annotated images.")
    if len({photo.id for photo in photos}) < len(photos):
        raise GroundingError(f"The split {split} gives an image id twice. Put all of a photo's captions in one Photo.")
    return photos


def collection_of(reader: Reader) -> str:
    """The name under which its image ids are unique: by default, that of its image folder."""
    return (isinstance(reader, Collected) and reader.collection) or digest(str(Path(reader.images).resolve()))


class FolderReader:
    """A data set with one file a split.

    Args:
        images: by default <root>/flickr30k-images, or the root if the photos lie there or up to two folders down.
        splits: the folder of split files; by default the root.
    """

    suffix: str
    collection: str | None = None

    def __init__(self, root: str | Path, images: str | Path | None = None, splits: str | Path | None = None) -> None:
        self.root = user_path(root)
        if not self.root.is_dir():
            raise GroundingError(f"The data folder {root} does not exist. Check data.root or --root.")
        self.images = user_path(images) if images else self._default_images()
        self.splits = user_path(splits) if splits else self.root

    def _default_images(self) -> Path:
        near = itertools.chain.from_iterable(map(self.root.glob, ("*", "*/*", "*/*/*")))
        if (self.root / IMAGE_FOLDER).is_dir() or not any(path.suffix.lower() in SUFFIXES for path in near):
            return self.root / IMAGE_FOLDER
        return self.root

    @cached_property
    def photo_folders(self) -> list[Path]:
        """`images`, and those up to two folders down."""
        folders = level = [self.images] if self.images.is_dir() else []
        for _ in range(2):
            inside = (entry for folder in level for entry in os.scandir(folder) if entry.is_dir())
            level = sorted(Path(entry) for entry in inside if entry.name[0] != "." and entry.name != "__MACOSX")
            folders = folders + level
        return folders

    @cached_property
    def _homes(self) -> dict[str, list[Path]]:
        """By the name of a file or a folder, the folders below `images` that have one."""
        homes = defaultdict(list)
        for folder in self.photo_folders[1:]:
            for name in os.listdir(folder):  # noqa: PTH208  (a Path for each of 100,000 photos is slow)
                homes[name].append(folder)
        return homes

    def located(self, file: str, split: str) -> str:
        """A photo's path under `images`. Public sets give a name alone, and keep their photos in several folders."""
        if (self.images / file).is_file():
            return file
        found = [home / file for home in self._homes.get(file.partition("/")[0], ()) if (home / file).is_file()]
        # MDETR keeps Flickr's photos in a folder a split, and COCO's in the folder that their names give.
        usual = (split, *re.findall(r"^COCO_([a-z]+\d+)_", file))
        found = [path for path in found if set(usual) & set(path.relative_to(self.images).parts)] or found
        if len(found) > 1 and len(set(map(file_digest, found))) > 1:
            raise GroundingError(f"{found[0]} and {found[-1]} differ, and either could be {file}. Set data.images.")
        return found[0].relative_to(self.images).as_posix() if found else file

    def read(self, split: str) -> list[Photo]:
        raise NotImplementedError

    def stamp(self, split: str) -> str | None:
        return None

    @property
    def test_splits(self) -> list[str]:
        halves = [split for split in ("testA", "testB") if self.find(split)]
        return halves if halves and not self.find("test") else ["test"]

    def find(self, split: str) -> Path | None:
        path = self.splits / f"{split}{self.suffix}"
        return path if path.is_file() else None

    def error_for_a_missing_split(self, message: str) -> GroundingError:
        has_any = any(map(self.find, ("train", "val", *self.test_splits)))
        return GroundingError(message) if has_any else OtherFormatError(message)

    def file(self, split: str) -> Path:
        if (path := self.find(split)) is None:
            instead = ", or leave this split out with test=false" if split == "test" else ""
            raise self.error_for_a_missing_split(
                f"{self.splits / split}{self.suffix} does not exist. "
                f"Point data.splits or --splits at the folder of split files{instead}."
            )
        return path
