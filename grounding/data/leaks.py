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
# Published sets have such slips: Flickr30k's train and test splits hold one photo under two ids.
_FEW_COPIES = 1 / 500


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

    id: str
    path: Path
    pixels: str
    look: str


def keep_apart(splits: Sequence[Split], cache_dir: Path) -> dict[str, set[str]]:
    """A set's splits share no photo, and no set trains on a photo that another scores.

    Returns:
        By split, the ids of the few copies that training must leave out. More than a few are refused.
    """
    pairs = [
        (first, second)
        for first, second in itertools.combinations(sorted(splits, key=lambda split: not split.is_training), 2)
        if first.data_set == second.data_set or first.is_training != second.is_training
    ]
    for first, second in pairs:
        if first.data_set == second.data_set:
            _refuse(first, second, [f"the id {name}" for name in first.files if name in second.files])

    fingerprints = {split.name: _fingerprints(split, cache_dir) for split in splits} if pairs else {}
    left_out = {split.name: set[str]() for split in splits}
    for first, second in pairs:
        ours, theirs = fingerprints[first.name], fingerprints[second.name]
        by_pixels = {one.pixels: one for one in theirs}
        copies = {one: by_pixels[one.pixels] for one in ours if one.pixels in by_pixels}
        alike = dict(_look_alikes(ours, theirs))
        if first.data_set != second.data_set:
            # A set that takes a photo from another may resize and rename it, as RefCOCO does, but keeps its number.
            copies |= {one: other for one, other in alike.items() if _number(one.path) == _number(other.path)}
        _judge_copies(first, second, [f"{one.path}, which is {other.path}" for one, other in copies.items()])
        if first.is_training:
            left_out[first.name] |= {one.id for one in copies}
        if named := [f"{one.path} and {other.path}" for one, other in alike.items() if one not in copies]:
            log.warning(
                "Warning: %d of the photos of %s look like one of %s: %s. They may be frames of one video, or one "
                "photo that was saved twice. Either makes the score too high.",
                *(len(named), first.name, second.name, listed(named, 5)),
            )
    return left_out


def _judge_copies(first: Split, second: Split, copies: Sequence[str]) -> None:
    if len(copies) > _FEW_COPIES * len(first.files):
        _refuse(first, second, copies)
    elif copies:
        outcome = f"A run that scores {second.name} does not train on them" if first.is_training else "Both score them"
        log.warning(
            "Warning: %d of the photos of %s are also in %s: %s. %s.",
            *(len(copies), first.name, second.name, listed(copies, 5), outcome),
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
    known = {name: file for name, file in split.files.items() if file in stamps and file in index}
    return [_Fingerprint(name, split.images / file, *index[file][1:]) for name, file in known.items()]


def _look_alikes(
    ours: Sequence[_Fingerprint], theirs: Sequence[_Fingerprint]
) -> Iterator[tuple[_Fingerprint, _Fingerprint]]:
    """Each of ours that has one, with the nearest of theirs."""
    their_signs = _signs(theirs)
    for start in range(0, len(ours) if theirs else 0, _ROWS_AT_ONCE):
        some = ours[start : start + _ROWS_AT_ONCE]
        changed_bits = (_HASH_SIDE**2 - _signs(some) @ their_signs.T) / 2
        for one, distances in zip(some, changed_bits, strict=True):
            if distances.min() <= _MOST_CHANGED_BITS:
                yield one, theirs[distances.argmin()]


def _signs(fingerprints: Sequence[_Fingerprint]) -> np.ndarray:
    """[photos, bits] of 1 and -1, so that one matrix product compares all the pairs."""
    bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(one.look for one in fingerprints)), np.uint8))
    return 2 * bits.reshape(-1, _HASH_SIDE**2).astype(np.float32) - 1
