"""Finding a photo that two data sets share, as COCO and RefCOCO do."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from grounding.io.images import read_image

_SIDE = 12
# In grey levels. Saving or resizing a photo again stays well below it.
_SAME = 4


def _name(path: Path) -> str:
    """The number that its name ends in, if there is one: sets rename a photo, and keep that."""
    return re.sub(r".*?0*(\d+)$", r"\1", path.stem.lower())


def _look_alike(first: Path, second: Path) -> bool:
    if not (first.is_file() and second.is_file()):
        return False
    one, other = (np.asarray(read_image(path).resize((_SIDE, _SIDE), Image.Resampling.BOX)) for path in (first, second))
    return bool(np.abs(one.astype(int) - other).mean() < _SAME)


def shared_photos(first: Mapping[Path, str], second: Mapping[Path, str]) -> Iterator[tuple[Path, Path]]:
    """The pairs that are one file, or copies of one photo under like names. Each path comes with its file's digest."""
    by_digest, by_name = {digest: path for path, digest in second.items()}, defaultdict(list)
    for path in second:
        by_name[_name(path)].append(path)
    for path, digest in first.items():
        if twin := by_digest.get(digest) or next((one for one in by_name[_name(path)] if _look_alike(path, one)), None):
            yield path, twin
