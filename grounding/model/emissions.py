"""The paper's ε: how well each candidate fits its phrase."""

from torch import Tensor, nn

from grounding.structures.batch import Candidates


class Emissions(nn.Module):
    """Low-rank bilinear fusion of a phrase and a region, and a linear score of the result."""

    def __init__(self, phrase_size: int, width: int, dropout: float) -> None:
        super().__init__()
        self.phrase = nn.Linear(phrase_size, width)
        self.fuse = nn.Sequential(nn.Linear(width, width), nn.Dropout(dropout), nn.ReLU(inplace=True))
        self.score = nn.Linear(width, 1)

    def forward(self, phrases: Tensor, regions: Tensor, candidates: Candidates) -> tuple[Tensor, Tensor]:
        """[P, K] ε, and the [P, K, width] fused vectors that box regression reads."""
        fused = self.fuse(self.phrase(phrases)[:, None] * regions)
        return self.score(fused)[:, :, 0].float(), fused
