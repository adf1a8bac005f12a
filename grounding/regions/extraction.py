"""Filling a store from image files. An entry is named by its image's content, so it cannot go stale."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from PIL import Image

from grounding.cache import ALONE, Team, Tensors
from grounding.errors import GroundingError, listed
from grounding.files import digest, read_json, stamp, write_json
from grounding.images import read_image
from grounding.regions.store import Regions, RegionStore

log = logging.getLogger(__name__)


class Extractor(Protocol):
    batch_size: int

    @property
    def settings(self) -> dict[str, object]:
        """Everything that its output depends on, with its name under "kind"."""

    def extract(self, images: Sequence[Image.Image]) -> list[Regions]: ...


def locate_images(store: RegionStore, folder: Path, files: Mapping[str, str], collection: str) -> dict[str, str]:
    """The store key of each image id in `files`, which gives file names under `folder`.

    An index remembers each file's key. It saves reading unchanged files, and stands in for files that are gone.
    """
    index_file = store.folder / f"index-{collection}.json"
    index = read_json(index_file) if index_file.is_file() else {}
    stored = store.stored()
    keys, learnt, absent = {}, {}, []
    for identifier, file in files.items():
        known_stamp, key = index.get(identifier, (None, None))
        try:
            if (current := stamp(f"{folder}/{file}")) != known_stamp:
                key = digest((folder / file).read_bytes())
                learnt[identifier] = (current, key)
        except (FileNotFoundError, NotADirectoryError):
            absent.append(identifier)
        keys[identifier] = key
    if missing := [files[identifier] for identifier in absent if keys[identifier] not in stored]:
        gone = "" if folder.is_dir() else ", which does not exist"
        raise GroundingError(
            f"{len(missing)} of {len(files)} images have no stored regions and no file in {folder}{gone}: "
            f"{listed(missing)}. Point data.images at the images, or take these out of the split."
        )
    if absent:
        log.warning(
            "%d images are not in %s; the regions stored earlier under their ids stand in.", len(absent), folder
        )
    if learnt:
        write_json(index_file, (read_json(index_file) if index_file.is_file() else {}) | learnt)
    return keys


def extract_missing(
    store: RegionStore, extractor: Extractor, folder: Path, files: Mapping[str, str], team: Team = ALONE
) -> None:
    """Extract each store key of `files` that has no entry yet."""

    def compute(names: Sequence[str]) -> list[Tensors]:
        return [regions.tensors() for regions in extractor.extract([read_image(folder / name) for name in names])]

    store.fill(files, compute, chunk=extractor.batch_size, label="Extracting regions", team=team)
