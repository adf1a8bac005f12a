"""The single things that a phrase names: two boxes for "two men", where the chain gives the one around both."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from grounding.model.decoding import refined
from grounding.regions.cues import LOGIT
from grounding.structures.batch import Batch, Candidates, Gold, Scores
from grounding.structures.boxes import HIT_IOU, overlaps

MOST = 12


class InstanceHead(nn.Module):
    """Reads the same fused vectors as ε does."""

    def __init__(self, phrase_size: int, candidate_size: int, regression: bool) -> None:
        super().__init__()
        self.regression = regression
        self.hidden = nn.Linear(candidate_size, candidate_size)
        self.outputs = nn.Linear(candidate_size, 5 if regression else 1)
        self.several = nn.Sequential(
            nn.Linear(phrase_size + candidate_size, candidate_size), nn.GELU(), nn.Linear(candidate_size, 1)
        )
        nn.init.zeros_(self.outputs.weight)
        nn.init.zeros_(self.outputs.bias)

    def forward(
        self, phrases: Tensor, fused: Tensor, emissions: Tensor, candidates: Candidates
    ) -> tuple[Tensor, Tensor | None, Tensor]:
        """The `instances`, `instance_offsets` and `several` of `Scores`."""
        outputs = self.outputs(self.hidden(fused).relu_()).float()
        logits = outputs[:, :, 0] + (candidates.cues[:, :, LOGIT] if candidates.cues.shape[2] else 0)
        likely = (emissions.detach().softmax(1)[:, None].to(fused.dtype) @ fused)[:, 0]
        several = self.several(torch.cat([phrases, likely], 1))[:, 0].float()
        return logits, outputs[:, :, 1:] if self.regression else None, several


def instance_loss(batch: Batch, scores: Scores, gold: Gold) -> Tensor:
    """Whether each candidate hits one of the phrase's boxes, and whether there are several."""
    assert scores.instances is not None and scores.several is not None
    # Regression moves a candidate across the threshold now and then, so the target is a ramp and not a step.
    hits = ((gold.instance_iou - 0.35) / 0.4).clamp(0, 1)
    # Only phrases that name several things are answered from this head. The others help, at a lower weight.
    weights = batch.candidates.mask * (0.05 + 0.15 * gold.several[:, None])
    found = functional.binary_cross_entropy_with_logits(scores.instances, hits, weights, reduction="sum")
    return found / len(hits) + functional.binary_cross_entropy_with_logits(scores.several, gold.several.float())


def rank_instances(candidates: Candidates, scores: Scores, around: Tensor) -> tuple[Tensor, Tensor]:
    """[P, MOST, 4] distinct things within each phrase's [P, 4] decoded box, and their falling probabilities."""
    assert scores.instances is not None
    boxes = refined(candidates.boxes, scores.instance_offsets).clamp(0, 1)
    inside = overlaps(boxes, around[:, None])[1][:, :, 0]
    left = scores.instances.sigmoid() * candidates.mask * (inside > HIT_IOU)
    rows = torch.arange(len(boxes), device=boxes.device)
    found, probabilities = [], []
    for _ in range(MOST):
        probability, leader = left.max(1)
        overlap, within, encloses = (part[:, 0] for part in overlaps(boxes[rows, leader, None], boxes))
        weights = (left * (overlap >= HIT_IOU)).square()
        found.append((weights[:, :, None] * boxes).sum(1) / weights.sum(1, keepdim=True).clamp_min(1e-30))
        probabilities.append(probability)
        left = left * ((overlap < 0.4) & (within < 0.85) & (encloses < 0.85))
        left[rows, leader] = 0
    return torch.stack(found, 1), torch.stack(probabilities, 1)
