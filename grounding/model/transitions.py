"""The paper's τ: how well two regions fit two successive phrases."""

import torch
from torch import Tensor, nn

from grounding.model.encoders import RegionEncoder
from grounding.structures.batch import Batch

_RANK = 16


class Transitions(nn.Module):
    """The previous region, the next region and the context, each projected, summed, and scored after a ReLU."""

    def __init__(self, feature_size: int, context_size: int) -> None:
        super().__init__()
        self.regions = RegionEncoder(feature_size, 2 * _RANK)
        # A constant input stands beside the context, so that no context at all is a case like the others.
        self.context = nn.Linear(context_size + 1, _RANK, bias=False)
        self.score = nn.Linear(_RANK, 1)

    def forward(self, batch: Batch, fused: Tensor, contexts: Tensor, edges: Tensor) -> Tensor:
        """[E, K, K] as [previous, next]."""
        as_previous, as_next = self.regions(batch).chunk(2, 2)
        context = self.context(nn.functional.pad(contexts, (0, 1), value=1.0))
        pairs = zip(as_previous[edges] + context[:, None], as_next[edges + 1], strict=True)
        # One edge's [K, K, rank] sums stay in a CPU's cache, which makes this five times as fast as all edges at once.
        scores = [self.score((previous[:, None] + following).relu_())[..., 0] for previous, following in pairs]
        return torch.stack(scores).float() if scores else batch.candidates.boxes.new_zeros(0, *[as_next.shape[1]] * 2)
