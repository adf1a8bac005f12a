"""The region encoder: one vector for each candidate."""

from torch import Tensor, nn

from grounding.batch import Batch
from grounding.model.standardised import StandardisedLinear


class RegionEncoder(nn.Module):
    """Projects each region once, however many phrases have it as a candidate."""

    def __init__(self, feature_size: int, width: int, dropout: float) -> None:
        super().__init__()
        self.project = nn.Sequential(StandardisedLinear(feature_size, width), nn.LayerNorm(width), nn.Dropout(dropout))

    def forward(self, batch: Batch) -> Tensor:
        """[P, K, width]. A group is the mean of its strongest and its weakest member."""
        regions = self.project(batch.features)
        strongest, weakest = batch.candidates.members.unbind(2)
        pairs = regions.index_select(0, strongest.flatten()).lerp(regions.index_select(0, weakest.flatten()), 0.5)
        return pairs.unflatten(0, strongest.shape)
