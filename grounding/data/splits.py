"""One way to read a split, whatever its format."""

from dataclasses import dataclass
from pathlib import Path

from grounding.data import flickr30k
from grounding.data.jsonl import read_jsonl
from grounding.data.mdetr import read_mdetr
from grounding.data.records import Photo
from grounding.errors import GroundingError
from grounding.files import digest

IMAGE_FOLDER = "flickr30k-images"
_SUFFIXES = {"flickr30k": "txt", "jsonl": "jsonl", "mdetr": "json"}


@dataclass(frozen=True)
class Corpus:
    """Where a data set lies. `format` is flickr30k, jsonl or mdetr."""

    format: str
    root: Path
    images: Path
    splits: Path

    @classmethod
    def at(cls, format: str, root: Path, images: Path | None = None, splits: Path | None = None) -> "Corpus":
        if not root.is_dir():
            raise GroundingError(f"The data folder {root} does not exist. Check data.root or --root.")
        return cls(format, root, images or root / IMAGE_FOLDER, splits or root)

    @property
    def collection(self) -> str:
        """The name under which image ids are unique. A Flickr id means one photo wherever its folder is."""
        return "flickr30k" if self.format == "flickr30k" else digest(str(self.images.resolve()))

    def read(self, split: str, sizes: bool = True) -> list[Photo]:
        """A split's photos. Scoring needs no `sizes`, and then no image is opened to find one."""
        if self.format == "flickr30k":
            source = flickr30k.locate_annotations(self.root)
            photos = flickr30k.read_photos(source, flickr30k.read_split_list(self._file(split)))
        elif self.format == "jsonl":
            photos = read_jsonl(self._file(split), self.images if sizes else None)
        else:
            photos = read_mdetr(self._file(split))
        if not any(caption.boxed for photo in photos for caption in photo.captions):
            raise GroundingError(f"The split {self._file(split)} has no phrase with a box. Give it annotated images.")
        return photos

    def stamp(self, split: str) -> str | None:
        """A key that changes whenever `read` might. Only Flickr30k Entities has one."""
        if self.format != "flickr30k":
            return None
        source = flickr30k.locate_annotations(self.root)
        return flickr30k.annotations_stamp(source, flickr30k.read_split_list(self._file(split)))

    def _file(self, split: str) -> Path:
        if (path := _split_file(self.splits, split, self.format)) is None:
            raise GroundingError(
                f"{self.splits / split}.{_SUFFIXES[self.format]} does not exist. "
                "Point data.splits or --splits at the folder of split files."
            )
        return path


def format_of(folder: Path, split: str) -> str:
    """The format whose split file is in `folder`."""
    return next((format for format in _SUFFIXES if _split_file(folder, split, format)), "flickr30k")


def _split_file(folder: Path, split: str, format: str) -> Path | None:
    if (path := folder / f"{split}.{_SUFFIXES[format]}").is_file():
        return path
    # MDETR's own files have names such as final_flickr_separateGT_val.json.
    found = sorted(folder.glob(f"*_{split}.json")) if format == "mdetr" else []
    if len(found) > 1:
        raise GroundingError(f"Both {found[0]} and {found[1]} could be the split. Name the right one {split}.json.")
    return found[0] if found else None
