"""The region encoder: one vector for each candidate."""

from torch import Tensor, nn

from grounding.model.ours.standardised import StandardisedLinear
from grounding.structures.batch import Batch


class RegionEncoder(nn.Module):
    """Projects each region once, however many phrases have it as a candidate."""

    def __init__(self, feature_size: int, width: int, dropout: float) -> None:
        super().__init__()
        self.project = nn.Sequential(StandardisedLinear(feature_size, width), nn.LayerNorm(width), nn.Dropout(dropout))

    def forward(self, batch: Batch) -> Tensor:
        """[P, K, width]. A group is the mean of its strongest and its weakest member."""
        halves = self.project(batch.features) / 2
        strongest, weakest = (
            halves.index_select(0, rows) for rows in batch.candidates.members.flatten(0, 1).T.contiguous()
        )
        return strongest.add_(weakest).unflatten(0, batch.candidates.mask.shape)
