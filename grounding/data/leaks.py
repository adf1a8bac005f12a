"""The one check that a run's splits share no photo, whatever the reader and the task."""

import itertools
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import imagehash
import numpy as np
import xxhash
from tqdm import tqdm

from grounding.errors import GroundingError, listed
from grounding.io.files import digest, read_derived, stamp, write_derived
from grounding.io.images import read_image

log = logging.getLogger(__name__)

_HASH_SIDE = 16
# Of the 256 bits of a perceptual hash. Saving or resizing a photo again changes fewer.
_MOST_CHANGED_BITS = 24
_ROWS_AT_ONCE = 1024


class Split(NamedTuple):
    """The photos of one split.

    Attributes:
        data_set: the same for the splits of one set, among which an id means one photo.
        files: by photo id, under `images`.
    """

    name: str
    is_training: bool
    data_set: object
    images: Path
    files: Mapping[str, str]


class _Fingerprint(NamedTuple):
    """`pixels` is a digest of the decoded photo, and `look` its perceptual hash."""

    path: Path
    pixels: str
    look: str


def refuse_leaks(splits: Sequence[Split], cache_dir: Path) -> None:
    """A set's splits stay apart, and no set trains on a photo that another scores. Look-alikes are only counted."""
    pairs = [
        (first, second)
        for first, second in itertools.combinations(splits, 2)
        if first.data_set == second.data_set or first.is_training != second.is_training
    ]
    for first, second in pairs:
        if first.data_set == second.data_set:
            _refuse(first, second, [f"the id {name}" for name in first.files if name in second.files])

    fingerprints = {split.name: _fingerprints(split, cache_dir) for split in splits} if pairs else {}
    for first, second in pairs:
        ours, theirs = fingerprints[first.name], fingerprints[second.name]
        by_pixels = {one.pixels: one.path for one in theirs}
        copies = [(one.path, by_pixels[one.pixels]) for one in ours if one.pixels in by_pixels]
        alike = list(_look_alikes(ours, theirs))
        if first.data_set != second.data_set:
            # A set that takes a photo from another may resize and rename it, as RefCOCO does, but keeps its number.
            copies += [(one, other) for one, other in alike if _number(one) == _number(other)]
        _refuse(first, second, [f"{one}, which is {other}" for one, other in dict(copies).items()])
        if alike:
            log.warning(
                "Warning: %d of the photos of %s look like one of %s: %s. They may be frames of one video, or one "
                "photo that was saved twice. Either makes the score too high.",
                *(len(alike), first.name, second.name, listed([f"{one} and {other}" for one, other in alike], 5)),
            )


def _refuse(first: Split, second: Split, shared: Sequence[str]) -> None:
    if shared:
        skip = ", or leave the test split out with test=false" if second.name.startswith("test") else ""
        raise GroundingError(
            f"{len(shared)} of the photos of {first.name} are also in {second.name}, whose score would then be too "
            f"high: {listed(shared, 3)}. Take them out of one of the two{skip}."
        )


def _number(path: Path) -> str:
    """The number that its name ends in, or else its name."""
    return re.sub(r".*?0*(\d+)$", r"\1", path.stem.lower())


def _fingerprints(split: Split, cache_dir: Path) -> list[_Fingerprint]:
    """Each is kept until its file changes. A photo that is gone or unreadable has none, and extraction names it."""
    index_file = cache_dir / "annotations" / f"photos-{digest(str(split.images.absolute()))}.json"
    index = read_derived(index_file)
    stamps = {file: stamp(split.images / file) for file in split.files.values() if (split.images / file).is_file()}
    changed = [file for file in stamps if index.get(file, [None])[0] != stamps[file]]
    for file in tqdm(changed, f"Checking the photos of {split.name}", unit="image", delay=2):
        index.pop(file, None)
        try:
            image = read_image(split.images / file)
        except GroundingError:
            continue
        pixels = f"{image.size} {xxhash.xxh3_128_hexdigest(image.tobytes())}"
        index[file] = [stamps[file], pixels, str(imagehash.phash(image, _HASH_SIDE))]
    if changed:
        write_derived(index_file, index)
    return [_Fingerprint(split.images / file, *index[file][1:]) for file in stamps if file in index]


def _look_alikes(ours: Sequence[_Fingerprint], theirs: Sequence[_Fingerprint]) -> Iterator[tuple[Path, Path]]:
    """Each of ours that has one, with the nearest of theirs."""
    their_signs = _signs(theirs)
    for start in range(0, len(ours) if theirs else 0, _ROWS_AT_ONCE):
        some = ours[start : start + _ROWS_AT_ONCE]
        changed_bits = (_HASH_SIDE**2 - _signs(some) @ their_signs.T) / 2
        for one, distances in zip(some, changed_bits, strict=True):
            if distances.min() <= _MOST_CHANGED_BITS:
                yield one.path, theirs[distances.argmin()].path


def _signs(fingerprints: Sequence[_Fingerprint]) -> np.ndarray:
    """[photos, bits] of 1 and -1, so that one matrix product compares all the pairs."""
    bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(one.look for one in fingerprints)), np.uint8))
    return 2 * bits.reshape(-1, _HASH_SIDE**2).astype(np.float32) - 1
