"""Data loaders, each process taking its own share."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch.utils.data import DataLoader, DistributedSampler

from grounding.cache import Team
from grounding.data.batching import SingleCaptions, collate_for_evaluation, collate_for_training
from grounding.data.preparation import Examples
from grounding.settings import Settings


class ReadAhead(DataLoader):
    """Makes the next batch in a thread while the caller uses this one. On few cores a worker process costs more."""

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        batches = super().__iter__()
        return batches if self.num_workers else self._ahead(batches)

    @staticmethod
    def _ahead(batches: Iterator[Any]) -> Iterator[Any]:
        threads = torch.get_num_threads()
        try:
            with ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,)) as thread:
                coming = thread.submit(next, batches, None)
                while (batch := coming.result()) is not None:
                    coming = thread.submit(next, batches, None)
                    yield batch
        finally:
            # The reader's count of one is also what torch would give to any thread that starts later.
            torch.set_num_threads(threads)


def training_loader(examples: Examples, settings: Settings, team: Team, pinned: bool, epoch: int = 0) -> DataLoader:
    """The order depends on the seed and the epoch alone, so a resumed run meets the same batches."""
    data = settings.data
    dataset = SingleCaptions(examples) if data.batch_unit == "captions" else examples
    # The sampler adds the epoch to its seed; spreading the seeds keeps two runs from sharing their orders.
    sampler: DistributedSampler = DistributedSampler(dataset, team.size, team.rank, seed=settings.seed * 100_003)
    # Workers start to read before Lightning sets the epoch.
    sampler.set_epoch(epoch)
    return ReadAhead(
        dataset,
        data.batch_size,
        sampler=sampler,
        collate_fn=partial(collate_for_training, protocol=settings.protocol),
        num_workers=data.workers,
        persistent_workers=data.workers > 0,
        pin_memory=pinned,
        generator=torch.Generator(),
    )


def evaluation_loader(examples: Examples, settings: Settings, team: Team, pinned: bool) -> DataLoader:
    """The sampler may repeat an image to even out the shares; predictions are keyed by image, so it counts once."""
    data = settings.data
    return ReadAhead(
        examples,
        # An image has about five captions.
        data.batch_size if data.batch_unit == "images" else max(data.batch_size // 5, 1),
        sampler=DistributedSampler(examples, team.size, team.rank, shuffle=False),
        collate_fn=collate_for_evaluation,
        num_workers=data.workers,
        pin_memory=pinned,
        generator=torch.Generator(),
    )
