"""The training loss: the KL to q, box regression, and the terms of the instance and presence heads."""

from collections.abc import Mapping
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from grounding.crf import soft_label_loss
from grounding.model.chains import Chains
from grounding.structures.batch import Batch, Gold, Scores
from grounding.structures.boxes import HIT_IOU, apply_offsets, encode_offsets

# A candidate that overlaps the gold box less than this stands for something else, which is the KL's concern.
_NEAR_IOU = 0.25


class Loss(Protocol):
    """What `loss._target_` names."""

    def __call__(self, batch: Batch, scores: Scores, gold: Gold, targets: Tensor) -> Mapping[str, Tensor]:
        """Named scalars. "total" is minimised, and each is logged as train/loss_NAME. `targets` is [P, K] q."""


class SoftLabelLoss:
    """The paper's loss. The target rule changes q and nothing else: the same phrases train, and the same boxes regress.

    Args:
        regression_beta: the offset error at which smooth L1 turns from square to linear.
        voting_weight: of a term for the voted box, which the paper does not have.
    """

    def __init__(self, regression_weight: float, regression_beta: float, voting_weight: float = 0.0) -> None:
        self.regression_weight, self.regression_beta = regression_weight, regression_beta
        self.voting_weight = voting_weight

    def __call__(self, batch: Batch, scores: Scores, gold: Gold, targets: Tensor) -> dict[str, Tensor]:
        labels = self.labels(batch, scores, targets)
        regression = self.regression(batch, scores.offsets, gold.iou, gold.boxes)
        terms = {"labels": labels, "regression": regression}
        total = labels + self.regression_weight * regression
        if scores.instances is not None:
            terms["instances"] = self.instances(batch, scores, gold)
            total = total + terms["instances"]
        if self.voting_weight:
            terms["voting"] = self.voting(batch, scores, gold)
            total = total + self.voting_weight * terms["voting"]
        return {"total": total, **terms}

    def labels(self, batch: Batch, scores: Scores, targets: Tensor) -> Tensor:
        """A mean over the phrases."""
        chains = Chains(batch, scores)
        return soft_label_loss(chains.crf, chains.pad(targets)).sum() / len(targets)

    def regression(self, batch: Batch, offsets: Tensor | None, iou: Tensor, boxes: Tensor) -> Tensor:
        """A mean over the candidates that hit their gold `boxes`."""
        if offsets is None:
            return iou.new_zeros(())
        good = iou >= HIT_IOU
        wanted = encode_offsets(batch.candidates.boxes[good], boxes[good])
        errors = functional.smooth_l1_loss(offsets[good], wanted, reduction="sum", beta=self.regression_beta)
        return errors / max(wanted.numel(), 1)

    def voting(self, batch: Batch, scores: Scores, gold: Gold) -> Tensor:
        """1 - GIoU of the gold box and the mean of the candidates near it, weighted by ε, as decoding will take it."""
        boxes = batch.candidates.boxes
        boxes = boxes if scores.offsets is None else apply_offsets(boxes, scores.offsets)
        wanted = gold.boxes[torch.arange(len(boxes), device=boxes.device), gold.iou.argmax(1)]
        # Where several gold boxes are right, a mean across them is not.
        near = (gold.iou >= _NEAR_IOU) & (gold.boxes == wanted[:, None]).all(2)
        votes = scores.emissions.masked_fill(~near, -torch.inf).softmax(1)
        return generalized_box_iou_loss((votes[:, :, None] * boxes).sum(1), wanted, "mean")

    def instances(self, batch: Batch, scores: Scores, gold: Gold) -> Tensor:
        """Whether each candidate hits one of the phrase's boxes, how to refine it, and whether there are several."""
        assert scores.instances is not None and scores.several is not None
        # Regression moves a candidate across the threshold now and then, so the target is a ramp and not a step.
        hits = ((gold.instance_iou - 0.35) / 0.4).clamp(0, 1)
        # Only phrases that name several things are answered from this head. The others help, at a lower weight.
        weights = batch.candidates.mask * (0.05 + 0.15 * gold.several[:, None])
        found = functional.binary_cross_entropy_with_logits(scores.instances, hits, weights, reduction="sum")
        several = functional.binary_cross_entropy_with_logits(scores.several, gold.several.float())
        refined = self.regression(batch, scores.instance_offsets, gold.instance_iou, gold.instance_boxes)
        return found / len(hits) + several + self.regression_weight / 2 * refined


def presence_loss(logits: Tensor, absent: Tensor) -> Tensor:
    """Present and absent phrases weigh the same, however many of each there are, so 0.5 means even evidence."""
    errors = functional.binary_cross_entropy_with_logits(logits, (~absent).float(), reduction="none")
    present_mean, absent_mean = ((errors * own).sum() / own.sum().clamp_min(1) for own in (~absent, absent))
    # A batch of one kind alone would teach only that kind's answer.
    return (present_mean + absent_mean) / 2 * absent.any()
