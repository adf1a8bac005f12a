"""Readers of other programs' feature files. Each yields one image at a time, so memory stays constant."""

import base64
import binascii
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from grounding.errors import GroundingError, first_line
from grounding.io import limits
from grounding.io.files import decode, rows
from grounding.io.images import image_id
from grounding.io.pickles import read_pickle


class Imported(NamedTuple):
    """One image's [N, 4] boxes in pixels and [N, D] features. `size` is its width and height, if the file has them."""

    id: str
    boxes: np.ndarray
    features: np.ndarray
    size: tuple[float, float] | None
    place: str


OnDamage = Callable[[GroundingError], None]

# By column count: where the width, the height and the box count are. Boxes and features follow the count.
_TSV_COLUMNS = {6: (1, 2, 3), 10: (2, 1, 7), 13: (2, 1, 7)}
# An id, and then JSON; or an id, a count and base64.
_VINVL_ROW = re.compile(rb"[^\t]+\t([\[{]|\d+\t[A-Za-z0-9+/]{16})")
_WRAPPED = re.compile(rb"b'(.*)'", re.DOTALL)


def _to_convert(path: Path, layout: str, how: str) -> GroundingError:
    return GroundingError(
        f"{path} has the layout of {layout}, which is not read. Convert it to one <id>.npz an image, with "
        f"numpy.savez(name, x=..., bbox=..., image_w=..., image_h=...): take {how}."
    )


def read_features(path: Path, on_damage: OnDamage) -> Iterator[Imported]:
    """Read a file of any known layout, which its first bytes tell."""
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith(b"\x93NUMPY"):
        if path.stem.endswith("_info") or path.with_name(f"{path.stem}_info.npy").is_file():
            raise _to_convert(
                path, "MMF's <id>.npy with <id>_info.npy", "x from the first, and bbox and the size from the second"
            )
        raise GroundingError(
            f"{path} is a bare array, as SCAN's features are. It has no boxes, so it cannot be used for grounding."
        )
    if start.startswith(b"\x89HDF"):
        return read_ban(path)
    return read_npz(path, on_damage) if start.startswith(b"PK") or path.suffix == ".npz" else read_tsv(path, on_damage)


def read_tsv(path: Path, on_damage: OnDamage) -> Iterator[Imported]:
    # The csv module refuses cells of megabytes.
    with path.open("rb") as file:
        for number, row in rows(file, path):
            if _VINVL_ROW.match(row):
                raise _to_convert(
                    path,
                    "VinVL's TSV",
                    "bbox from each object's rect, x from its base64 feature, and the size from hw.tsv",
                )
            try:
                yield _tsv_row(row, f"{path}, line {number}")
            except GroundingError as error:
                on_damage(error)


def _tsv_row(row: bytes, place: str) -> Imported:
    cells = [cell.strip() for cell in row.split(b"\t")]
    cells = [wrapped[1] if (wrapped := _WRAPPED.fullmatch(cell)) else cell for cell in cells]
    identifier = image_id(decode(cells[0][:200], place))
    place = f"{place} (image {identifier})"
    if len(cells) not in _TSV_COLUMNS:
        raise GroundingError(f"{place} has {len(cells)} columns, where a feature row has 6, 10 or 13.")
    width, height, count = _TSV_COLUMNS[len(cells)]
    try:
        boxes, features = (
            np.frombuffer(base64.b64decode(cell, validate=True), "<f4") for cell in cells[count + 1 : count + 3]
        )
        boxes, features = boxes.reshape(int(cells[count]), 4), features.reshape(int(cells[count]), -1)
        if features.size == 0:
            raise ValueError("it has no features")
        return Imported(identifier, boxes, features, (float(cells[width]), float(cells[height])), place)
    except (binascii.Error, ValueError) as error:
        raise GroundingError(f"{place} is cut short or damaged: {first_line(error)}.") from None


def read_npz(path: Path, on_damage: OnDamage) -> Iterator[Imported]:
    try:
        with np.load(path, allow_pickle=False) as archive:
            for member in archive.zip.infolist():
                limits.check(member.file_size, limits.ROW_BYTES, "bytes unpacked", f"{path}/{member.filename}")
            size = (float(archive["image_w"].item()), float(archive["image_h"].item()))
            imported = Imported(image_id(path.stem), archive["bbox"], archive["x"], size, str(path))
    except (KeyError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        on_damage(GroundingError(f"{path} is not a whole npz of x, bbox, image_w and image_h: {first_line(error)}."))
    else:
        yield imported


def _read_ban_index(path: Path) -> dict[Any, int]:
    if not path.is_file():
        raise GroundingError(f"{path} does not exist. BAN's HDF5 file needs that index beside it.")
    expected = "a plain dict from image id to row"
    try:
        return {name: int(row) for name, row in read_pickle(path, expected).items()}
    except (AttributeError, TypeError, ValueError) as error:
        raise GroundingError(f"{path} is not {expected}: {first_line(error)}.") from None


def ban_index_of(path: Path) -> Path:
    return path.with_name(f"{path.stem}_imgid2idx.pkl")


def read_ban(path: Path) -> Iterator[Imported]:
    import h5py

    try:
        with h5py.File(path) as file:
            first = next(iter(file.values()), None)
            if isinstance(first, h5py.Group) and {"features", "boxes"} <= first.keys():
                raise _to_convert(
                    path, "VOLTA's HDF5, a group an image", "x from features, bbox from boxes, and img_w and img_h"
                )
            index = _read_ban_index(ban_index_of(path))
            boxes, features, spans = file["image_bb"], file["image_features"], file.get("pos_boxes")
            for name, row in index.items():
                place = f"{path} (image {name})"
                own = row if spans is None else slice(*map(int, spans[row]))
                count = features.shape[1] if isinstance(own, int) else own.stop - own.start
                limits.check(count * features.shape[-1] * 4, limits.ROW_BYTES, "bytes", place)
                if isinstance(own, slice) and own.stop > len(features):
                    raise IndexError(f"image {name} reaches past the last row")
                yield Imported(image_id(name), boxes[own], features[own], None, place)
    except (OSError, KeyError, IndexError, TypeError) as error:
        raise GroundingError(f"{path} is not a whole BAN feature file: {first_line(error)}.") from None
