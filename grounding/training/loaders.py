"""Loading batches, each process taking its own share."""

import itertools
from collections.abc import Iterator
from typing import Any

from torch.utils.data import DataLoader, Dataset, DistributedSampler

from grounding.io.cache import DamagedEntryError, Processes
from grounding.io.threads import torch_workers


class ReadAhead(DataLoader):
    """Makes the next batch in a thread while the caller uses this one. On few cores a worker process costs more."""

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        batches = super().__iter__()
        return self._mended(batches) if self.num_workers else self._ahead(batches)

    def _mended(self, batches: Iterator[Any]) -> Iterator[Any]:
        for indices in self.batch_sampler or ():
            try:
                yield next(batches)
            except DamagedEntryError:
                yield self.collate_fn([self.dataset[index] for index in indices])

    @staticmethod
    def _ahead(batches: Iterator[Any]) -> Iterator[Any]:
        with torch_workers(1) as thread:
            coming = thread.submit(next, batches, None)
            while (batch := coming.result()) is not None:
                coming = thread.submit(next, batches, None)
                yield batch


class TrainingOrder(DistributedSampler):
    """The order depends on the seed and the epoch alone, so a resumed run meets the same batches.

    Args:
        start: the epoch at which to begin, and how many of its items are already done.
    """

    def __init__(self, dataset: Dataset, processes: Processes, seed: int, start: tuple[int, int] = (0, 0)) -> None:
        # The epoch is added to the seed; spreading the seeds keeps two runs from sharing their orders.
        super().__init__(dataset, processes.total, processes.rank, seed=seed * 100_003)
        self.start = start
        # Workers start to read before Lightning sets the epoch.
        self.set_epoch(start[0])

    def __iter__(self) -> Iterator[int]:
        epoch, done = self.start
        return itertools.islice(super().__iter__(), done if self.epoch == epoch else 0, None)


class EvaluationOrder(DistributedSampler):
    """Each item once. Only a process that would be left with none repeats one."""

    def __init__(self, dataset: Dataset, processes: Processes) -> None:
        super().__init__(dataset, processes.total, processes.rank, shuffle=False)
        self.own = range(processes.rank, len(dataset), processes.total) or range(1)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[int]:
        return iter(self.own)

    def __len__(self) -> int:
        return len(self.own)
