"""Pickles that data sets are published in, read without running anything that they name."""

import io
import pickle
from pathlib import Path
from typing import Any

from grounding.errors import GroundingError, first_line
from grounding.io import limits


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, and only plain data is allowed")


def read_pickle(path: Path, expected: str) -> Any:
    limits.check(path.stat().st_size, limits.ROW_BYTES, "bytes", path)
    try:
        return _PlainUnpickler(io.BytesIO(path.read_bytes()), encoding="latin1").load()
    # A damaged pickle raises nearly anything.
    except Exception as error:
        raise GroundingError(f"{path} is not {expected}: {first_line(error)}.") from None
