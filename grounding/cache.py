"""A folder of tensor files, one an entry.

An entry appears by a rename, so it is whole or absent. Interrupted work goes on where it stopped, and any number of
processes can fill one folder with no lock.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor
from tqdm import tqdm

from grounding.errors import GroundingError
from grounding.files import write_whole

Item = TypeVar("Item")
Tensors = dict[str, Tensor]
_SUFFIX = ".safetensors"


class Team(NamedTuple):
    """This process's place among those that share the work. `wait` returns once all have called it."""

    rank: int = 0
    size: int = 1
    wait: Callable[[], None] = lambda: None


ALONE = Team()


class TensorFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def path(self, key: str) -> Path:
        return self.folder / (key + _SUFFIX)

    def stored(self) -> set[str]:
        names = os.listdir(self.folder)  # noqa: PTH208  (a Path for each of 30,000 entries is slow)
        return {name.removesuffix(_SUFFIX) for name in names if name.endswith(_SUFFIX)}

    def read(self, key: str) -> Tensors:
        try:
            # Unlike a page fault in a mapped file, a read lets other threads run while the disk works.
            return load(self.path(key).read_bytes())
        except SafetensorError:
            raise GroundingError(f"{self.path(key)} is damaged. Delete it and run again.") from None

    def write(self, key: str, tensors: Mapping[str, Tensor]) -> None:
        write_whole(self.path(key), save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}))

    def fill(
        self,
        wanted: Mapping[str, Item],
        compute: Callable[[Sequence[Item]], Iterable[Tensors]],
        *,
        chunk: int,
        label: str,
        team: Team = ALONE,
    ) -> None:
        """Compute this process's share of the entries that are missing, `chunk` items at a time."""
        stored = self.stored()
        missing = [key for key in list(wanted)[team.rank :: team.size] if key not in stored]
        with tqdm(total=len(missing), desc=label, unit="image", disable=not missing or team.rank > 0) as progress:
            for start in range(0, len(missing), chunk):
                keys = missing[start : start + chunk]
                for key, tensors in zip(keys, compute([wanted[key] for key in keys]), strict=True):
                    self.write(key, tensors)
                if start == 0:
                    typical = sum(self.path(key).stat().st_size for key in keys) / len(keys)
                    self.check_room(typical * (len(missing) - len(keys)) * team.size)
                progress.update(len(keys))
        team.wait()

    def check_room(self, needed: float) -> None:
        if needed > (free := shutil.disk_usage(self.folder).free):
            raise GroundingError(
                f"{self.folder} needs {needed / 1e9:.2f} GB more, and its disk has {free / 1e9:.2f} GB free. "
                "Free some space, move cache_dir, or store fewer boxes with regions.keep."
            )
