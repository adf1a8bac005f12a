"""A folder of tensor files, one an entry.

An entry appears by a rename, so it is whole or absent. Interrupted work goes on where it stopped, and any number of
processes can fill one folder with no lock.
"""

import contextlib
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor
from torch.utils.data import get_worker_info
from tqdm import tqdm

from grounding.errors import GroundingError
from grounding.io.checksums import is_intact, sealed
from grounding.io.files import write_whole

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Tensors = dict[str, Tensor]
_SUFFIX = ".safetensors"


class Processes(NamedTuple):
    """This process's place among those that share the work. `wait` returns once all have called it."""

    rank: int = 0
    total: int = 1
    wait: Callable[[], None] = lambda: None


ONE_PROCESS = Processes()


class DamagedEntryError(GroundingError):
    pass


class TensorFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise GroundingError(
                f"The cache lacks {folder}, which cannot be made: {error.strerror}. Set a cache_dir that you can write."
            ) from None

    def path(self, key: str) -> Path:
        return self.folder / (key + _SUFFIX)

    def stored(self) -> set[str]:
        names = os.listdir(self.folder)  # noqa: PTH208  (a Path for each of 30,000 entries is slow)
        return {name.removesuffix(_SUFFIX) for name in names if name.endswith(_SUFFIX)}

    def read(self, key: str) -> Tensors:
        # Unlike a page fault in a mapped file, a read lets other threads run while the disk works.
        content = self.path(key).read_bytes()
        if is_intact(content):
            with contextlib.suppress(SafetensorError):
                return load(content)
        raise DamagedEntryError(f"{self.path(key)} is damaged. Delete it and run again.")

    def read_or_make(self, key: str, make: Callable[[], Tensors], expected: bool = True) -> Tensors:
        """An entry, made again if it is damaged or gone. That gets a warning if it was `expected` to be there."""
        try:
            return self.read(key)
        except (DamagedEntryError, FileNotFoundError):
            if get_worker_info():
                # CUDA cannot start in a forked worker, so the loader asks again in the main process.
                raise DamagedEntryError(f"{self.path(key)} is damaged or gone.") from None
            if expected:
                log.warning("%s is damaged or gone, so it is made again.", self.path(key))
        tensors = make()
        # A cache that cannot be written still serves this run.
        with contextlib.suppress(GroundingError):
            self.write(key, tensors)
        return tensors

    def write(self, key: str, tensors: Mapping[str, Tensor]) -> None:
        write_whole(self.path(key), sealed(tensors))

    def fill(
        self,
        wanted: Mapping[str, Item],
        compute: Callable[[Sequence[Item]], Iterable[Tensors]],
        *,
        chunk: int,
        label: str,
        processes: Processes = ONE_PROCESS,
    ) -> None:
        """Compute this process's share of the entries that are missing, `chunk` items at a time."""
        stored = self.stored()
        missing = [key for key in list(wanted)[processes.rank :: processes.total] if key not in stored]
        with tqdm(total=len(missing), desc=label, unit="image", disable=not missing or processes.rank > 0) as progress:
            for start in range(0, len(missing), chunk):
                keys = missing[start : start + chunk]
                for key, tensors in zip(keys, compute([wanted[key] for key in keys]), strict=True):
                    self.write(key, tensors)
                if start == 0:
                    typical = sum(self.path(key).stat().st_size for key in keys) / len(keys)
                    self.check_room(typical * (len(missing) - len(keys)) * processes.total)
                progress.update(len(keys))
        processes.wait()

    def check_room(self, needed: float) -> None:
        if needed > (free := shutil.disk_usage(self.folder).free):
            raise GroundingError(
                f"{self.folder} needs {needed / 1e9:.2f} GB more, and its disk has {free / 1e9:.2f} GB free. "
                "Free some space, move cache_dir, or store fewer boxes with regions.keep."
            )
