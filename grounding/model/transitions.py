"""τ, the transition score: how well two boxes fit two successive phrases, given the words around them."""

from typing import Protocol

import torch
from torch import Tensor, nn

from grounding.model.regions import LinearRegions
from grounding.structures.batch import Batch, InputSizes
from grounding.structures.boxes import PAIR_FEATURES, pair_features

_RANK = 16


class Transitions(Protocol):
    """What `transitions._target_` names: an `nn.Module`."""

    def __call__(self, batch: Batch, fused: Tensor, contexts: Tensor, edges: Tensor) -> Tensor:
        """[E, K, K] τ, as [previous, next].

        Args:
            fused: [P, K, fused_size], from ε.
            contexts: [E, context_size], the text that `model.context` chooses.
            edges: [E], the earlier phrase of each edge. The later one is `batch.children()`.
        """


class AdditiveTransitions(nn.Module):
    """The paper's: the two regions and the context are each projected, then summed and scored after a ReLU."""

    def __init__(self, sizes: InputSizes, context_size: int) -> None:
        super().__init__()
        self.regions = LinearRegions(sizes.features, 2 * _RANK)
        # A constant input stands beside the context, so that no context at all is a case like the others.
        self.context = nn.Linear(context_size + 1, _RANK, bias=False)
        self.score = nn.Linear(_RANK, 1)

    def forward(self, batch: Batch, fused: Tensor, contexts: Tensor, edges: Tensor) -> Tensor:
        as_previous, as_next = self.regions(batch).chunk(2, 2)
        context = self.context(nn.functional.pad(contexts, (0, 1), value=1.0))
        pairs = zip(as_previous[edges] + context[:, None], as_next[batch.children()], strict=True)
        # One edge's [K, K, rank] sums stay in a CPU's cache, which makes this five times as fast as all edges at once.
        scores = [self.score((previous[:, None] + following).relu_())[..., 0] for previous, following in pairs]
        return torch.stack(scores).float() if scores else batch.candidates.boxes.new_zeros(0, *[as_next.shape[1]] * 2)


class GeometricTransitions(nn.Module):
    """Ours: the context weighs the geometry of each pair of boxes, and a low-rank product of what the two show."""

    def __init__(self, fused_size: int, context_size: int, width: int) -> None:
        super().__init__()
        # A constant input stands beside the context, so that no context at all is a case like the others.
        self.context = nn.Sequential(nn.Linear(context_size + 1, width), nn.GELU())
        self.ends = nn.Linear(fused_size, 2 * _RANK)
        self.weights = nn.Linear(width, PAIR_FEATURES + _RANK)
        nn.init.zeros_(self.weights.weight)
        nn.init.zeros_(self.weights.bias)

    def forward(self, batch: Batch, fused: Tensor, contexts: Tensor, edges: Tensor) -> Tensor:
        context = self.context(nn.functional.pad(contexts, (0, 1), value=1.0))
        geometry_weights, rank_weights = self.weights(context)[:, None].split([PAIR_FEATURES, _RANK], 2)
        as_previous, as_next = self.ends(fused).chunk(2, 2)
        boxes, children = batch.candidates.boxes, batch.children()
        appearance = (as_previous.index_select(0, edges) * rank_weights) @ as_next.index_select(0, children).mT
        geometry = geometry_weights @ pair_features(boxes[edges], boxes[children]).flatten(2)
        return (appearance + geometry.view_as(appearance)).float()
