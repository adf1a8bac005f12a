"""Soft labels spread p over near-duplicate candidates. A vote gathers it again, into one better box."""

import torch
from torch import Tensor
from torchvision.ops import generalized_box_iou_loss

from grounding.model.regression import refined
from grounding.structures.batch import Batch, Gold, Scores
from grounding.structures.boxes import HIT_IOU, iou

# A candidate that overlaps the gold box less than this stands for something else, which is the KL's concern.
_NEAR_IOU = 0.25


def vote(leader: Tensor, boxes: Tensor, mass: Tensor, voting_iou: float) -> tuple[Tensor, Tensor]:
    """The [P, 4] mean of the boxes that overlap each [P] leader by `voting_iou`, and [P, K] which ones it absorbs."""
    overlap = iou(boxes[torch.arange(len(boxes)), leader, None], boxes)[:, 0].scatter(1, leader[:, None], 1)
    votes = mass * (overlap >= voting_iou)
    return (votes[:, :, None] * boxes).sum(1) / votes.sum(1, keepdim=True), overlap >= HIT_IOU


def voting_loss(batch: Batch, scores: Scores, gold: Gold) -> Tensor:
    """1 - GIoU of the gold box and the mean of the candidates near it, weighted by ε, as `vote` will take it."""
    boxes = refined(batch.candidates.boxes, scores.offsets)
    wanted = gold.boxes[torch.arange(len(boxes), device=boxes.device), gold.iou.argmax(1)]
    # Where several gold boxes are right, a mean across them is not.
    near = (gold.iou >= _NEAR_IOU) & (gold.boxes == wanted[:, None]).all(2)
    votes = scores.emissions.masked_fill(~near, -torch.inf).softmax(1)
    return generalized_box_iou_loss((votes[:, :, None] * boxes).sum(1), wanted, "mean")
