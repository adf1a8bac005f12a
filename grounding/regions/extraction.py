"""Filling a store from image files. An entry is named by its image's content, so it cannot go stale."""

import glob
import logging
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from grounding.errors import GroundingError, listed
from grounding.io.cache import ONE_PROCESS, Processes, Tensors
from grounding.io.files import digest, read_derived, stamp, write_derived
from grounding.io.images import read_image
from grounding.regions.protocols import Extractor
from grounding.regions.store import RegionStore

log = logging.getLogger(__name__)


def _where_else(folder: Path, file: str) -> str | None:
    """Archives often unpack into a folder of their own name, or spell it with an underscore."""
    for depth in () if Path(file).is_absolute() else ("*", "*/*"):
        for found in folder.parent.glob(f"{depth}/{glob.escape(file)}"):
            return f"They seem to be elsewhere: set data.images={found.parents[len(Path(file).parts) - 1]}"
    return None


def locate_images(store: RegionStore, folder: Path, files: Mapping[str, str], collection: str) -> dict[str, str]:
    """The store key of each image id in `files`, which gives file names under `folder`.

    An index remembers each file's key. It saves reading unchanged files, and stands in for files that are gone.
    """
    index_file = store.folder / f"index-{collection}.json"
    index = read_derived(index_file)
    stored = {key.partition("-")[0] for key in store.stored()}
    keys, learnt, absent = {}, {}, []
    for identifier, file in files.items():
        known_stamp, key = index.get(identifier, (None, None))
        try:
            if (current := stamp(os.path.join(folder, file))) != known_stamp:  # noqa: PTH118  (a Path is slow)
                key = digest((folder / file).read_bytes())
                learnt[identifier] = (current, key)
        except (FileNotFoundError, NotADirectoryError):
            absent.append(identifier)
        keys[identifier] = key
    if missing := [files[identifier] for identifier in absent if keys[identifier] not in stored]:
        gone = "" if folder.is_dir() else ", which does not exist"
        remedy = _where_else(folder, missing[0]) or "Point data.images at the images, or take these out of the split."
        raise GroundingError(
            f"{len(missing)} of {len(files)} images have no stored regions and no file in {folder}{gone}: "
            f"{listed(missing)}. {remedy}"
        )
    if absent:
        log.warning(
            "%d images are not in %s; the regions stored earlier under their ids stand in.", len(absent), folder
        )
    if learnt:
        write_derived(index_file, read_derived(index_file) | learnt)
    return keys


def _unreadable(folder: Path, files: Mapping[str, str]) -> dict[str, str]:
    """The reason for each key whose image cannot be decoded."""
    reasons = {}
    for key, file in files.items():
        try:
            read_image(folder / file)
        except GroundingError as error:
            reasons[key] = str(error)
    return reasons


def extract_missing(
    store: RegionStore, extractor: Extractor, folder: Path, files: Mapping[str, str], team: Processes = ONE_PROCESS
) -> None:
    """Extract each store key of `files` that has no entry yet. Bad images are named first, and the rest are done."""
    stored = store.stored()
    bad = _unreadable(folder, {key: file for key, file in files.items() if key not in stored})
    names = ", ".join(files[key] for key in bad)
    if bad:
        log.warning("These images cannot be read, so the run will stop once the rest are extracted: %s", names)

    def compute(names: Sequence[str]) -> list[Tensors]:
        return [regions.tensors() for regions in extractor.extract([read_image(folder / name) for name in names])]

    good = {key: file for key, file in files.items() if key not in bad}
    store.fill(good, compute, chunk=extractor.batch_size, label="Extracting regions", processes=team)
    if bad:
        raise GroundingError(
            f"{len(bad)} of the images in {folder} cannot be read: {names}. Replace them, or take them out of the "
            f"split; the other images' regions are kept.\nThe first: {next(iter(bad.values()))}"
        )


class ExtractedRegions(NamedTuple):
    """`StoredRegions` that come from image files."""

    store: RegionStore
    keys: Mapping[str, str]
    extractor: Extractor
    folder: Path
    files: Mapping[str, str]

    def remake(self, identifier: str) -> Tensors:
        if not (path := self.folder / self.files[identifier]).is_file():
            raise GroundingError(
                f"{self.store.path(self.keys[identifier])} is damaged, and {path} is not there to make it again. "
                "Point data.images at the images."
            )
        return self.extractor.extract([read_image(path)])[0].tensors()


def extract_regions(
    extractor: Extractor,
    cache_dir: Path,
    folder: Path,
    files: Mapping[str, str],
    collection: str,
    processes: Processes = ONE_PROCESS,
    tiled: Collection[str] = (),
) -> ExtractedRegions:
    """Fill the extractor's store for each image id of `files`. Ids are unique within a `collection`.

    Args:
        tiled: the images that the extractor reads in tiles. A store may also hold their plain regions.
    """
    store = RegionStore(cache_dir, extractor.settings)
    keys = locate_images(store, folder, files, collection)
    for name in tiled:
        if (folder / files[name]).is_file() or store.path(f"{keys[name]}-tiled").is_file():
            keys[name] += "-tiled"
    extract_missing(store, extractor, folder, {keys[name]: file for name, file in files.items()}, processes)
    return ExtractedRegions(store, keys, extractor, folder, files)
