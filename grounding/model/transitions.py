"""τ: how well two boxes fit two successive phrases, given the words around them."""

import os

import torch
from torch import Tensor, nn

from grounding.batch import Batch
from grounding.boxes import PAIR_FEATURES, pair_features

_RANK = 16


class Transitions(nn.Module):
    def __init__(self, candidate_size: int, context_size: int, width: int) -> None:
        super().__init__()
        self.mode = os.environ.get("X_TAU", "b")
        self.context = nn.Sequential(nn.Linear(context_size + 1, width), nn.GELU())
        self.ends = nn.Linear(candidate_size, 2 * _RANK)
        self.readout = nn.Linear(width, _RANK + PAIR_FEATURES + 8)
        self.hid = nn.Linear(width, 8 * PAIR_FEATURES + 8)
        nn.init.zeros_(self.readout.weight)
        nn.init.zeros_(self.readout.bias)

    def forward(self, batch: Batch, fused: Tensor, contexts: Tensor, edges: Tensor) -> Tensor:
        """[E, K, K] as [previous, next]."""
        boxes = batch.candidates.boxes
        count = boxes.shape[1]
        geometry = pair_features(boxes[edges], boxes[edges + 1]).flatten(2)
        context = self.context(nn.functional.pad(contexts, (0, 1), value=1.0))
        rank_weights, geometry_weights, hw = self.readout(context)[:, None].split([_RANK, PAIR_FEATURES, 8], 2)
        scores = geometry_weights @ geometry
        if "m" in self.mode:
            w, b = self.hid(context).view(-1, 8, PAIR_FEATURES + 1).split(PAIR_FEATURES, 2)
            scores = scores + hw @ torch.baddbmm(b, w, geometry).relu_()
        scores = scores.view(len(edges), count, count)
        if "b" in self.mode:
            as_previous, as_next = self.ends(fused).chunk(2, 2)
            scores = (
                scores + (as_previous.index_select(0, edges) * rank_weights) @ as_next.index_select(0, edges + 1).mT
            )
        return scores.float()
