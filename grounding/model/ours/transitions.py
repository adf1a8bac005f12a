"""τ: how well two boxes fit two successive phrases, given the words around them."""

from torch import Tensor, nn

from grounding.structures.batch import Batch
from grounding.structures.boxes import PAIR_FEATURES, pair_features

_RANK = 16


class Transitions(nn.Module):
    """The text context weighs the geometry of each pair of boxes, and a low-rank product of what the two show."""

    def __init__(self, candidate_size: int, context_size: int, width: int) -> None:
        super().__init__()
        # A constant input stands beside the context, so that no context at all is a case like the others.
        self.context = nn.Sequential(nn.Linear(context_size + 1, width), nn.GELU())
        self.ends = nn.Linear(candidate_size, 2 * _RANK)
        self.weights = nn.Linear(width, PAIR_FEATURES + _RANK)
        nn.init.zeros_(self.weights.weight)
        nn.init.zeros_(self.weights.bias)

    def forward(self, batch: Batch, fused: Tensor, contexts: Tensor, edges: Tensor) -> Tensor:
        """[E, K, K] as [previous, next]."""
        context = self.context(nn.functional.pad(contexts, (0, 1), value=1.0))
        geometry_weights, rank_weights = self.weights(context)[:, None].split([PAIR_FEATURES, _RANK], 2)
        as_previous, as_next = self.ends(fused).chunk(2, 2)
        appearance = (as_previous.index_select(0, edges) * rank_weights) @ as_next.index_select(0, edges + 1).mT
        boxes = batch.candidates.boxes
        geometry = geometry_weights @ pair_features(boxes[edges], boxes[edges + 1]).flatten(2)
        return (appearance + geometry.view_as(appearance)).float()
