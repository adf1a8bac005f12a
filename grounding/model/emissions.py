"""ε, the emission score: how well each candidate fits its phrase. It never sees another phrase's boxes."""

from typing import Protocol

import torch
from torch import Tensor, nn

from grounding.model.standardised import StandardisedLinear
from grounding.regions.cues import LOGIT
from grounding.structures.batch import Candidates, InputSizes
from grounding.structures.boxes import BOX_FEATURES, box_features, overlaps

_HEADS = 2


class Emissions(Protocol):
    """What `emissions._target_` names: an `nn.Module`."""

    def __call__(self, phrases: Tensor, regions: Tensor, candidates: Candidates) -> tuple[Tensor, Tensor]:
        """From [P, width] phrases and [P, K, width] regions, [P, K] ε and a fused vector for each candidate.

        τ and box regression read the fused vectors. They are [P, K, width], unless the module gives another `size`.
        """


class BilinearEmissions(nn.Module):
    """The paper's: low-rank bilinear fusion of a phrase and a region, and a linear score of the result."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.phrase = nn.Linear(width, width)
        self.fuse = nn.Sequential(nn.Linear(width, width), nn.Dropout(dropout), nn.ReLU(inplace=True))
        self.score = nn.Linear(width, 1)

    def forward(self, phrases: Tensor, regions: Tensor, candidates: Candidates) -> tuple[Tensor, Tensor]:
        fused = self.fuse(self.phrase(phrases)[:, None] * regions)
        return self.score(fused)[:, :, 0].float(), fused


class GatedEmissions(nn.Module):
    """Ours: the phrase gates each candidate's appearance, geometry and detector features."""

    def __init__(self, sizes: InputSizes, width: int, attention_layers: int) -> None:
        super().__init__()
        self.size = width // 2
        self.cues = StandardisedLinear(sizes.cues + BOX_FEATURES, width)
        self.gates = nn.Linear(width, 3 * width)
        self.narrow = nn.Linear(width, self.size)
        self.attention = nn.ModuleList(RivalAttention(self.size) for _ in range(attention_layers))
        self.score = nn.Linear(self.size, 1)
        # With nothing learnt yet, ε is the detector's logit.
        nn.init.zeros_(self.score.weight)

    def forward(self, phrases: Tensor, regions: Tensor, candidates: Candidates) -> tuple[Tensor, Tensor]:
        region_gate, cue_gate, bias = self.gates(phrases)[:, None].chunk(3, 2)
        cues = self.cues(torch.cat([candidates.cues, box_features(candidates.boxes)], 2))
        fused = self.narrow((regions * region_gate).add_(cues * (1 + cue_gate)).add_(bias).relu_())
        if self.attention:
            overlap = torch.stack(overlaps(candidates.boxes, candidates.boxes))
            for layer in self.attention:
                fused = layer(fused, overlap, candidates.mask)
        scores = self.score(fused)[:, :, 0].float()
        return (scores + candidates.cues[:, :, LOGIT] if candidates.cues.shape[2] else scores), fused


class RivalAttention(nn.Module):
    """Lets a phrase's candidates compare themselves, attending by content and by how their boxes overlap."""

    def __init__(self, width: int) -> None:
        super().__init__()
        value_size = width // _HEADS
        key_size = max(value_size // 2, 1)
        self.sizes = [key_size] * 2 * _HEADS + [value_size] * _HEADS
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, sum(self.sizes)))
        self.overlap_weights = nn.Parameter(torch.tensor([[4.0, 0.0, 0.0], [-2.0, 0.0, 2.0]]))

    def forward(self, fused: Tensor, overlap: Tensor, mask: Tensor) -> Tensor:
        # Each head multiplies slices of one projection where they lie. An axis of heads would cost copies both ways.
        parts = self.project(fused).split(self.sizes, 2)
        biases = (self.overlap_weights @ overlap.flatten(1)).view(_HEADS, *overlap.shape[1:])
        heads = []
        for head, bias in enumerate(biases + mask.float().log()[:, None, :]):
            query, key, value = parts[head::_HEADS]
            heads.append((query @ key.mT).mul_(query.shape[2] ** -0.5).add_(bias).softmax(2) @ value)
        return (fused + torch.cat(heads, 2)).relu_()
