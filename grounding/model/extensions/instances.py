"""The single things that a phrase names: two boxes for "two men", where the chain gives the one around both."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from grounding.model.grounder import Vectors
from grounding.model.regression import refined, regression_loss
from grounding.regions.cues import LOGIT
from grounding.structures.batch import Batch, Candidates, Gold, Scores
from grounding.structures.boxes import HIT_IOU, Box, overlaps

MOST = 12
_LIKELY = 0.35


class Instances(NamedTuple):
    """The scores of `extras["instances"]`.

    Attributes:
        logits: [P, K] that a candidate is one of the things that the phrase names.
        offsets: [P, K, 4] that refine it as that one thing.
        several: [P] logit that the phrase names more than one thing.
    """

    logits: Tensor
    offsets: Tensor | None
    several: Tensor

    def loss_terms(self, batch: Batch, gold: Gold, regression_weight: float, beta: float) -> dict[str, Tensor]:
        # Regression moves a candidate across the threshold now and then, so the target is a ramp and not a step.
        hits = ((gold.instance_iou - 0.35) / 0.4).clamp(0, 1)
        # Only phrases that name several things are answered from this head. The others help, at a lower weight.
        weights = batch.candidates.mask * (0.05 + 0.15 * gold.several[:, None])
        found = functional.binary_cross_entropy_with_logits(self.logits, hits, weights, reduction="sum") / len(hits)
        several = functional.binary_cross_entropy_with_logits(self.several, gold.several.float())
        moved = regression_loss(batch.candidates.boxes, self.offsets, gold.instance_iou, gold.instance_boxes, beta)
        return {"instances": found + several + regression_weight / 2 * moved}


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
        # Under a loss that does not train this head, such as `PaperLoss`, it never says "several".
        for weights in self.several[-1].parameters():
            nn.init.zeros_(weights)

    def forward(self, scores: Scores, batch: Batch, vectors: Vectors) -> Scores:
        phrases, fused, candidates = vectors.phrases, vectors.fused, batch.candidates
        outputs = self.outputs(self.hidden(fused).relu_()).float()
        logits = outputs[:, :, 0] + (candidates.cues[:, :, LOGIT] if candidates.cues.shape[2] else 0)
        likely = (scores.emissions.detach().softmax(1)[:, None].to(fused.dtype) @ fused)[:, 0]
        several = self.several(torch.cat([phrases, likely], 1))[:, 0].float()
        return scores.with_extra(
            "instances", Instances(logits, outputs[:, :, 1:] if self.regression else None, several)
        )


def instances_within(
    around: Tensor, candidates: Candidates, extras: Mapping[str, Any]
) -> dict[int, list[tuple[Box, float]]]:
    """For each phrase that names several things, their boxes and probabilities within its [P, 4] decoded box.

    Their number is the likeliest, given those probabilities and what the words say of it.
    """
    found = extras["instances"]
    if "numbers" in extras:
        # No candidate may enclose just "the two on the right", so things that are counted are sought anywhere.
        around = around.new_tensor([0, 0, 1, 1]).where(extras["numbers"].is_stated[:, None], around)
    boxes, probabilities = _distinct(around, candidates, found)
    # [P, MOST - 1], for taking the first 2, 3, ... of them.
    evidence = (probabilities.clamp_max(0.999).logit() - math.log(_LIKELY / (1 - _LIKELY))).cumsum(1)[:, 1:]
    if "numbers" in extras:
        evidence = evidence + extras["numbers"].log_prior(MOST)
    counts = (evidence.argmax(1) + 2) * (probabilities[:, 1] > 0) * (found.several > 0)
    return {
        row: list(zip(boxes[row, :count].tolist(), probabilities[row, :count].tolist(), strict=True))
        for row, count in enumerate(counts.tolist())
        if count > 1
    }


def _distinct(around: Tensor, candidates: Candidates, instances: Instances) -> tuple[Tensor, Tensor]:
    """[P, MOST, 4] boxes, and their falling probabilities."""
    boxes = refined(candidates.boxes, instances.offsets).clamp(0, 1)
    inside = overlaps(boxes, around[:, None])[1][:, :, 0]
    left = instances.logits.sigmoid() * candidates.mask * (inside > HIT_IOU)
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
