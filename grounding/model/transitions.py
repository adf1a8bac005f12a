"""τ: how well two boxes fit two successive phrases, given the words around them."""

import torch
from torch import Tensor, nn

from grounding.batch import Batch
from grounding.boxes import PAIR_FEATURES, pair_features

_HIDDEN = 16


class Transitions(nn.Module):
    """A small network over the geometry of each pair of boxes, whose weights the text context sets."""

    def __init__(self, candidate_size: int, context_size: int, width: int) -> None:
        super().__init__()
        # A constant input stands beside the context, so that no context at all is a case like the others.
        self.context = nn.Sequential(nn.Linear(context_size + 1, width), nn.GELU())
        self.geometry = nn.Linear(PAIR_FEATURES, _HIDDEN, bias=False)
        self.bias = nn.Linear(width, _HIDDEN)
        self.ends = nn.Linear(candidate_size, 2 * _HIDDEN)
        self.readout = nn.Linear(width, _HIDDEN + PAIR_FEATURES)
        nn.init.zeros_(self.readout.weight)
        nn.init.zeros_(self.readout.bias)

    def forward(self, batch: Batch, fused: Tensor, contexts: Tensor, edges: Tensor) -> Tensor:
        """[E, K, K] as [previous, next]."""
        boxes = batch.candidates.boxes
        count = boxes.shape[1]
        geometry = pair_features(boxes[edges], boxes[edges + 1]).flatten(2)
        context = self.context(nn.functional.pad(contexts, (0, 1), value=1.0))
        as_previous, as_next = self.ends(fused).mT.chunk(2, 1)
        hidden = torch.bmm(self.geometry.weight.expand(len(edges), -1, -1), geometry).unflatten(2, (count, count))
        hidden += (as_previous.index_select(0, edges) + self.bias(context)[:, :, None])[:, :, :, None]
        hidden += as_next.index_select(0, edges + 1).contiguous()[:, :, None, :]
        hidden_weights, geometry_weights = self.readout(context)[:, None].split([_HIDDEN, PAIR_FEATURES], 2)
        scores = hidden_weights @ hidden.relu_().flatten(2) + geometry_weights @ geometry
        return scores.view(len(edges), count, count).float()
