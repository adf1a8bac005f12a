"""What every format shares. A subclass finds the files and parses them, and the checks are all made here."""

import io
import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from grounding.data.sets.splits import Entry, PhotoList, reconciled
from grounding.errors import GroundingError, OtherFormatError, listed
from grounding.io import limits
from grounding.io.files import files_under, numbered_lines, read_limited, relative, user_path
from grounding.io.images import is_photo, read_orientation, read_size
from grounding.structures.objects import AnnotatedPhoto, Annotation
from grounding.structures.records import Photo

log = logging.getLogger(__name__)

_ANNOTATION_SUFFIXES = (".txt", ".xml", ".json", ".yaml", ".yml")


class Contents(NamedTuple):
    """What a format finds in a set's folder.

    Attributes:
        classes: each name in the set's own order, and the words to look for it by.
        numbers: each class's number in the set's files.
        used: the files that describe the set, such as its lists.
        faults: for a split that cannot be read, why. The others can still be.
    """

    classes: dict[str, str]
    numbers: Mapping[str, int]
    lists: dict[str, PhotoList]
    used: Iterable[Path] = ()
    faults: Mapping[str, str] = {}


class Parsed(NamedTuple):
    """One photo's boxes, and the size that they refer to.

    Attributes:
        annotations: None if the photo has not been labelled.
        is_upright: the format says that the boxes follow the photo's EXIF rotation.
    """

    size: tuple[float, float]
    annotations: Sequence[Annotation] | None
    is_upright: bool = False
    record: str = ""


def lines_of(path: Path, limit: int = limits.ROW_BYTES) -> list[tuple[int, str]]:
    return list(numbered_lines(io.BytesIO(read_limited(path, limit)), path))


class LabelledSet:
    """A detection set. One with no splits of its own is all train.

    Args:
        root: its folder, or the file that describes it.
        images, splits: the folders of its photos and of its lists, if they are not where the format puts them.
        skipped: folders inside `root` that are no part of it.
    """

    is_exhaustive = True
    # With their masks, the records of a large set would take gigabytes.
    keeps_records = False

    def __init__(
        self,
        root: str | Path,
        images: str | Path | None = None,
        splits: str | Path | None = None,
        skipped: Sequence[Path] = (),
    ) -> None:
        for key, path in (("root", root), ("images", images), ("splits", splits)):
            if path and not user_path(path).exists():
                raise GroundingError(f"The data folder {path} does not exist. Check data.{key}.")
        self.named = user_path(root) if user_path(root).is_file() else None
        self.root = self.named.parent if self.named else user_path(root)
        self.images, self.list_folder = user_path(images or self.root), user_path(splits) if splits else None
        # What was left out or taken in a way that the user might not expect.
        self.skipped, self.notes = skipped, list[str]()
        self._folders: dict[Path, dict[str, list[Path]]] = {}

    def evidence(self) -> Path | None:
        """A file that shows the set to be in this format."""
        raise NotImplementedError

    def _scan(self) -> Contents:
        raise NotImplementedError

    def _parse(self, entries: Sequence[Entry]) -> list[Parsed]:
        raise NotImplementedError

    @cached_property
    def files(self) -> list[Path]:
        return files_under(self.root, self.skipped)

    def siblings(self, path: Path) -> list[Path]:
        """The files that are `path` with any suffix after it. A folder is listed once."""
        if path.parent not in self._folders:
            by_stem = self._folders[path.parent] = defaultdict[str, list[Path]](list)
            for file in sorted(path.parent.glob("[!.]*")):
                by_stem[file.stem].append(file)
        return self._folders[path.parent].get(path.name, [])

    @cached_property
    def contents(self) -> Contents:
        return self._scan()

    @property
    def classes(self) -> dict[str, str]:
        return self.contents.classes

    @cached_property
    def _splits(self) -> dict[str, list[Entry]]:
        lists, notes = self.contents.lists, list[str]()
        splits = reconciled(lists, notes)
        used = [part for own in lists.values() for entry in own.entries for part in entry if isinstance(part, Path)]
        # A set that is named by its file may lie in a folder of other things.
        around = [file for folder in {path.parent for path in used} for file in folder.glob("[!.]*")]
        known = {path.resolve() for path in (*used, *self.contents.used)}
        unused = sorted(
            path for path in (around if self.named else {*around, *self.files}) if path.resolve() not in known
        )
        self._note(notes)
        self._count([path for path in unused if is_photo(path)], "photos are in no split, or have no annotations")
        self._count([path for path in unused if path.suffix.lower() in _ANNOTATION_SUFFIXES], "files are not used")
        return splits

    def _note(self, notes: Sequence[str]) -> None:
        for note in (note for note in notes if note not in self.notes):
            self.notes.append(note)
            log.warning("Warning: %s", note)

    def _count(self, paths: Sequence[Path], what: str) -> None:
        if paths:
            self._note([f"{len(paths)} {what}: {listed([relative(path, self.root) for path in paths], 10)}"])

    def has(self, split: str) -> bool:
        return split in self._splits or split in self.contents.faults

    def _entries(self, split: str) -> list[Entry]:
        if split in self.contents.faults:
            raise GroundingError(self.contents.faults[split] + " A run can skip it, by test=false." * (split == "test"))
        if split not in self._splits:
            others = ", ".join({**self._splits, **self.contents.faults})
            remedy = f"It has {others}." if others else "docs/labels.md shows the layouts that are read."
            raise (GroundingError if others else OtherFormatError)(
                f"{self.root} has no {split} split in {type(self).__name__.upper()} form. {remedy}"
            )
        return self._splits[split]

    def labelled(self, split: str) -> list[AnnotatedPhoto]:
        """In the order of their file names. A photo of a split that nobody has labelled is checked for no class."""
        paths, parsed = [entry.photo for entry in self._entries(split)], self._parse(self._entries(split))
        _check_frames(paths, parsed)
        bare = [path for path, one in zip(paths, parsed, strict=True) if one.annotations is None]
        is_labelled = len(bare) < len(paths)
        self._count(
            bare, "photos have no label file, so show nothing" if is_labelled else f"{split} photos have no labels"
        )
        photos, checked = [], self.classes if is_labelled else {}
        for path, (size, annotations, _, record) in zip(paths, parsed, strict=True):
            file = relative(path, self.images)
            photos.append(AnnotatedPhoto(file, file, *size, tuple(dict.fromkeys(annotations or ())), checked, record))
        boxes = [(one.box, photo.width) for photo in photos for one in photo.annotations]
        if boxes and all(max(box) <= 1 < width for box, width in boxes):
            raise GroundingError(f"The boxes of {self.root} look like fractions of the photo. Give pixels.")
        return photos

    def read(self, split: str) -> list[Photo]:
        """For the grounder, with a caption for each class."""
        return [photo.as_photo(with_ignored=True) for photo in self.labelled(split)]


def _check_frames(paths: Sequence[Path], parsed: Sequence[Parsed]) -> None:
    """Tools differ in whether they turn a photo by its EXIF tag. Only a quarter turn shows which this set's did."""
    doubtful, honours_tags = [], False
    for path, (labelled_as, annotations, is_upright, _) in zip(paths, parsed, strict=True):
        if (size := read_size(path)) == labelled_as[::-1] != labelled_as:
            raise GroundingError(
                f"{path} is shown as {size[0]} x {size[1]}, and was labelled as {size[1]} x {size[0]}. Its boxes seem "
                "to ignore its EXIF rotation. Remove that tag from the photo, or label it upright."
            )
        if not is_upright and (orientation := read_orientation(path)) in range(2, 9):
            honours_tags |= orientation > 4 and size[0] != size[1]
            doubtful += [path] * bool(annotations)
    if doubtful and not honours_tags:
        raise GroundingError(
            f"{doubtful[0]} has an EXIF tag that turns it, and the set does not say whether its boxes are turned too. "
            "If it was labelled upright, save it again as it is shown. Otherwise remove the tag."
        )
