from torch import Tensor, nn

from grounding.model import Candidates


class Cosine(nn.Module):
    """ε is the cosine of a phrase and a region, as in CLIP."""

    def __init__(self, width: int, scale: float = 10.0) -> None:
        super().__init__()
        self.project, self.scale = nn.Linear(width, width), scale

    def forward(self, phrases: Tensor, regions: Tensor, candidates: Candidates) -> tuple[Tensor, Tensor]:
        phrases = self.project(phrases)[:, None]
        return self.scale * nn.functional.cosine_similarity(phrases, regions, dim=2), phrases * regions
