"""Data loaders, each process taking its own share."""

from functools import partial

import torch
from torch.utils.data import DataLoader, DistributedSampler

from grounding.cache import Team
from grounding.data.batching import SingleCaptions, collate_for_evaluation, collate_for_training
from grounding.data.preparation import Examples
from grounding.settings import Settings


def training_loader(examples: Examples, settings: Settings, team: Team, pinned: bool, epoch: int = 0) -> DataLoader:
    """The order depends on the seed and the epoch alone, so a resumed run meets the same batches."""
    data = settings.data
    dataset = SingleCaptions(examples) if data.batch_unit == "captions" else examples
    # The sampler adds the epoch to its seed; spreading the seeds keeps two runs from sharing their orders.
    sampler: DistributedSampler = DistributedSampler(dataset, team.size, team.rank, seed=settings.seed * 100_003)
    # Workers start to read before Lightning sets the epoch.
    sampler.set_epoch(epoch)
    return DataLoader(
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
    return DataLoader(
        examples,
        # An image has about five captions.
        data.batch_size if data.batch_unit == "images" else max(data.batch_size // 5, 1),
        sampler=DistributedSampler(examples, team.size, team.rank, shuffle=False),
        collate_fn=collate_for_evaluation,
        num_workers=data.workers,
        pin_memory=pinned,
        generator=torch.Generator(),
    )
