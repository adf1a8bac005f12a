"""Which split each photo is in. A format only lists them, and the lists are reconciled here."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from grounding.errors import GroundingError, listed
from grounding.io.files import digest

SPLITS = ("train", "val", "test")
_SPELLINGS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}


class Entry(NamedTuple):
    """A photo, and where its annotations are: a file or a place in one. None if it has no such place."""

    photo: Path
    source: Path | str | None


class PhotoList(NamedTuple):
    """`name` says in a message where the list came from."""

    name: str
    entries: list[Entry]


def split_named(name: str) -> str | None:
    """The split that a folder, a list or a key stands for, as `Validation` and `train2017` do."""
    word = name.lower().rstrip("0123456789_-")
    return word if word in SPLITS else _SPELLINGS.get(word)


def split_within(name: str) -> str | None:
    """The same for a name of several words, as `instances_val2017`. The last word that names a split decides."""
    return next(filter(None, map(split_named, reversed(re.findall("[a-z]+", name.lower())))), None)


def _folders(entry: Entry, root: Path) -> list[str]:
    """Those under `root` that hold the photo or its annotations."""
    paths = (path for path in entry if isinstance(path, Path) and path.is_relative_to(root))
    return [name for path in paths for name in path.relative_to(root).parts[:-1]]


def by_folder(entries: Iterable[Entry], root: Path) -> dict[str, PhotoList]:
    """For a set with no lists. Photos that are in no split's folder are train, unless there is a folder for that."""
    folders = {entry: _folders(entry, root) for entry in entries}
    # A name such as val_data means a split only beside another, since test_tubes may be a class.
    loosely = {split_within(name) for own in folders.values() for name in own} - {None}
    readings, grouped = (split_named, split_within) if len(loosely) > 1 else (split_named,), defaultdict(list)
    for entry, own in folders.items():
        grouped[next((split for read in readings for name in own if (split := read(name))), "")].append(entry)
    grouped["train"] = grouped["train"] or grouped[""]
    return {split: PhotoList(f"the {split} folder of {root}", grouped[split]) for split in SPLITS if grouped[split]}


def reconciled(lists: dict[str, PhotoList], notes: list[str]) -> dict[str, list[Entry]]:
    """No photo is in two splits, and photos and annotations pair one to one. What is left out goes into `notes`."""
    splits = {split: _paired(lists[split]) for split in SPLITS if split in lists}
    _paired(PhotoList("", [entry for own in splits.values() for entry in own.values()]), across_splits=True)
    whole = {split: set(own) for split, own in splits.items()}
    for first, second in itertools.combinations(splits, 2):
        if not (shared := whole[first] & whole[second]):
            continue
        # A list that includes another loses its photos. Of two equal lists, the later only repeats the earlier.
        if shared not in (whole[first], whole[second]):
            raise GroundingError(
                f"{lists[first].name} and {lists[second].name} contradict each other: each has photos of its own, and "
                f"both have {listed(sorted(map(str, shared)), 3)}. Take those out of one."
            )
        loser, keeper = (second, first) if shared == whole[first] else (first, second)
        splits[loser] = {photo: entry for photo, entry in splits[loser].items() if photo not in shared}
        notes.append(
            f"{len(shared)} photos of {lists[loser].name} are in {lists[keeper].name} too, so they are {keeper} only."
        )
    for first, second in itertools.combinations(splits, 2):
        if copies := _copies(splits[first], splits[second]):
            splits[first] = {photo: entry for photo, entry in splits[first].items() if photo not in copies}
            notes.append(
                f"{len(copies)} {first} photos are copies of {second} ones, and are left out: {_named(copies)}"
            )
    return {
        split: sorted(own.values(), key=lambda entry: entry.photo.as_posix()) for split, own in splits.items() if own
    }


def _paired(photos: PhotoList, across_splits: bool = False) -> dict[Path, Entry]:
    """By the file that each photo really is. Two splits may each have annotations for one photo, since one loses it."""
    by_photo: dict[Path, Entry] = {}
    by_source: dict[object, Path] = {}
    for entry in photos.entries:
        real, source = entry.photo.resolve(), entry.source.resolve() if isinstance(entry.source, Path) else entry.source
        earlier = by_photo.setdefault(real, entry)
        if earlier.source != entry.source and earlier.photo == entry.photo and not across_splits:
            raise GroundingError(
                f"Both {earlier.source} and {entry.source} describe the photo {entry.photo}. Keep one."
            )
        if source and (other := by_source.setdefault(source, real)) != real:
            raise GroundingError(f"{entry.source} could describe {other} or {real}. Rename or remove one of the two.")
    return by_photo


def _copies(photos: Iterable[Path], others: Iterable[Path]) -> set[Path]:
    """Those of `photos` that are one of `others` byte for byte. Only files of the same size are read."""
    sizes = [{path: path.stat().st_size for path in own if path.is_file()} for own in (photos, others)]
    shared = set(sizes[0].values()) & set(sizes[1].values())
    ours, theirs = ({path: digest(path.read_bytes()) for path, size in own.items() if size in shared} for own in sizes)
    known = set(theirs.values())
    return {path for path, content in ours.items() if content in known}


def _named(paths: Iterable[Path]) -> str:
    return listed(sorted(path.name for path in paths), 3)
