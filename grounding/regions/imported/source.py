"""Filling a store from feature files. The store is keyed by those files, so changing one starts a new store."""

import glob
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from tqdm import tqdm

from grounding.errors import GroundingError, listed
from grounding.io import limits
from grounding.io.cache import ONE_PROCESS, Processes, Tensors
from grounding.io.files import digest, stamps, user_path, write_json
from grounding.regions.imported.layouts import Imported, ban_index_of, read_features
from grounding.regions.store import RegionStore

log = logging.getLogger(__name__)

_FEATURE_FILE = re.compile(r"[^.].*\.(tsv(\.\d+)?|npz|npy|hdf5|h5)", re.IGNORECASE)


def source_files(source: str) -> list[Path]:
    """The feature files that a file name, a folder or a glob stands for."""
    path = user_path(source)
    matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    files = []
    for match in matches:
        if match.is_dir():
            files += sorted(file for file in match.rglob("*") if _FEATURE_FILE.fullmatch(file.name) and file.is_file())
        elif match.suffix != ".pkl":
            files.append(match)
    if not files:
        raise GroundingError(f"regions.source={source} matches no TSV, HDF5 or npz file. Check the path.")
    return list(dict.fromkeys(files))


class ImportedRegions:
    """Feature files in place of an extractor. Of an image's repeats, the first is kept.

    Args:
        source: a file, a folder or a glob.
        skip_damaged: pass over rows that are cut short, in place of stopping.
    """

    store: RegionStore
    keys: dict[str, str]

    def __init__(self, source: str, skip_damaged: bool = False) -> None:
        self.source, self.skip_damaged = source, skip_damaged

    def fill(self, cache_dir: Path, identifiers: Sequence[str], processes: Processes = ONE_PROCESS) -> Self:
        """Import what the store lacks. From then on this serves as `StoredRegions` for these images."""
        files = source_files(self.source)
        indexes = [index for index in map(ban_index_of, files) if index.is_file()]
        settings = {"kind": "imported", "files": stamps(files + indexes), "skip_damaged": self.skip_damaged}
        store = self.store = RegionStore(cache_dir, settings)
        finished = store.folder / "imported-count.json"
        if processes.rank == 0 and not (
            finished.is_file() and finished.read_bytes().strip() == b"%d" % len(store.stored())
        ):
            _import(store, files, self.skip_damaged)
            write_json(finished, len(store.stored()))
        processes.wait()

        self.keys, stored = {identifier: digest(identifier) for identifier in identifiers}, store.stored()
        if missing := [identifier for identifier, key in self.keys.items() if key not in stored]:
            raise GroundingError(
                f"{len(missing)} of {len(self.keys)} images have no features in {self.source}: {listed(missing)}. "
                "Add the files that hold them to regions.source, or take them out of the split."
            )
        return self

    def remake(self, identifier: str) -> Tensors:
        self.store.path(self.keys[identifier]).unlink(missing_ok=True)
        _import(self.store, source_files(self.source), self.skip_damaged)
        return self.store.read(self.keys[identifier])


def _import(store: RegionStore, files: Sequence[Path], skip_damaged: bool) -> None:
    def on_damage(error: GroundingError) -> None:
        if not skip_damaged:
            raise GroundingError(f"{error} Extract it again, or pass over it with regions.skip_damaged=true.")
        log.warning("Skipped: %s", error)

    stored = store.stored()
    # Half precision without base64 takes about 3/8 of a TSV, and half of a binary file.
    store.check_room(
        sum(file.stat().st_size for file in files) * 3 / 8 - sum(store.path(key).stat().st_size for key in stored)
    )
    size = None
    for image in tqdm((image for file in files for image in read_features(file, on_damage)), "Importing", unit="image"):
        try:
            tensors = _entry(image, size)
        except GroundingError as error:
            on_damage(error)
            continue
        size = image.features.shape[1]
        if (key := digest(image.id)) not in stored:
            store.write(key, tensors)
            stored.add(key)


def _entry(image: Imported, feature_size: int | None) -> Tensors:
    boxes, features = (torch.from_numpy(np.array(array, np.float32)) for array in (image.boxes, image.features))
    if features.dim() != 2 or boxes.shape != (len(features), 4) or features.numel() == 0:
        raise GroundingError(f"{image.place} has boxes {list(boxes.shape)} but features {list(features.shape)}.")
    if feature_size not in (None, features.shape[1]):
        raise GroundingError(f"{image.place} has {features.shape[1]} values a box, and earlier images {feature_size}.")
    limits.check(len(boxes), limits.CANDIDATES, "boxes", image.place)
    if (boxes[:, 2:] < boxes[:, :2]).any():
        raise GroundingError(f"{image.place} has a box that is not x1, y1, x2, y2.")
    name, boxes = ("boxes", boxes / torch.tensor(image.size * 2)) if image.size else ("pixel_boxes", boxes)
    tensors = {name: boxes, "features": features.half()}
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise GroundingError(f"{image.place} has a size of zero, or a value that is not finite in half precision.")
    return tensors
