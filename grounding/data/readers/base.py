"""What a class must offer to be named by `data._target_`, and what our own readers share."""

import itertools
from pathlib import Path
from typing import Protocol, runtime_checkable

from grounding.errors import GroundingError
from grounding.io.files import digest, user_path
from grounding.io.images import SUFFIXES
from grounding.structures.records import Photo

IMAGE_FOLDER = "flickr30k-images"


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


def read_split(reader: Reader, split: str) -> list[Photo]:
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
        images: by default <root>/flickr30k-images, or the root itself if the photos lie there or one folder down.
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
        near = itertools.chain(self.root.glob("*"), self.root.glob("*/*"))
        if (self.root / IMAGE_FOLDER).is_dir() or not any(path.suffix.lower() in SUFFIXES for path in near):
            return self.root / IMAGE_FOLDER
        return self.root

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

    def file(self, split: str) -> Path:
        if (path := self.find(split)) is None:
            instead = ", or leave this split out with test=false" if split == "test" else ""
            raise GroundingError(
                f"{self.splits / split}{self.suffix} does not exist. "
                f"Point data.splits or --splits at the folder of split files{instead}."
            )
        return path
