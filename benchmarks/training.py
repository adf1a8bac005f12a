"""The speed and the memory of a training epoch."""

import statistics
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.timing import watch_training
from grounding.runs.folder import RunFolder

_TURNS = 3


class Epoch(NamedTuple):
    captions_per_second: float
    data_wait: float
    memory: int

    def __str__(self) -> str:
        return (
            f"{self.captions_per_second:.0f} captions a second, waiting for data {self.data_wait:.1%} of the time, "
            f"in {self.memory / 1e9:.2f} GB"
        )


def last_epoch(overrides: Sequence[str], epochs: int) -> Epoch:
    with tempfile.TemporaryDirectory() as folder:
        watched = watch_training([*overrides, "test=false", f"trainer.max_epochs={epochs}", f"output_dir={folder}"])
        curves = RunFolder(folder).read_curves()
    return Epoch(curves["speed/captions_per_second"][-1][1], curves["speed/data_wait"][-1][1], watched.memory)


def speed(overrides: Sequence[str]) -> Iterator[str]:
    epochs = [last_epoch(overrides, 2) for _ in range(_TURNS)]
    yield f"An epoch, the median of {_TURNS}: {Epoch(*map(statistics.median, zip(*epochs, strict=True)))}"
