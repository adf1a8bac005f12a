"""From region features to a vector for each candidate. `LinearRegions` is the paper's, and `GroupRegions` ours."""

from torch import Tensor, nn

from grounding.model.standardised import StandardisedLinear
from grounding.structures.batch import Batch
from grounding.structures.boxes import box_features

_SPATIAL = 5


class LinearRegions(nn.Module):
    """One linear map of the visual feature beside x1, y1, x2, y2 and area."""

    def __init__(self, feature_size: int, width: int) -> None:
        super().__init__()
        self.visual = nn.Linear(feature_size, width)
        self.spatial = nn.Linear(_SPATIAL, width, bias=False)

    def forward(self, batch: Batch) -> Tensor:
        """[P, K, width]."""
        visual = nn.functional.embedding(batch.candidates.members[:, :, 0], self.visual(batch.features.float()))
        return visual + self.spatial(box_features(batch.candidates.boxes)[:, :, :_SPATIAL])


class GroupRegions(nn.Module):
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
