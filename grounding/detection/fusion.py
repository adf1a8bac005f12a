"""From one class's logit for each region of several views, to one box and one score for each object."""

import torch
from torch import Tensor
from torchvision.ops import box_area, nms

from grounding.detection.views import AugmentedRegions
from grounding.structures.boxes import iou

# Regions that overlap this much are one detection of one object.
_SAME = 0.7
# A class's best few regions in each view are always considered, and so is every one above this logit.
_FEWEST, _FLOOR = 40, -4.0
# How far a score leans from the mean of the views to the best of them.
_OPTIMISM = 0.3
_SOFT_NMS = 0.4
_SURE, _COMPANY = 0.36, 0.17
# The share of a view that an object must fill for the detector to see it well: about two patches each way.
_PLAINLY_SEEN = 0.007


def fused(augmented: AugmentedRegions, boxes: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """[T, 4] boxes and their [T] falling logits, from the [N, 4] boxes and [N] logits of the regions."""
    frames = augmented.frames
    count = min(max(_FEWEST * len(frames), int((logits > _FLOOR).sum())), len(logits))
    logits, best = logits.topk(count)
    boxes, owners, chances = boxes[best], augmented.owners[best], logits.sigmoid().clamp_min(1e-12)
    leaders = nms(boxes, logits, _SAME)
    detections = (iou(boxes[leaders], boxes) > _SAME).scatter(1, leaders[:, None], True) * chances

    # A closer view places a box better.
    votes = detections / box_area(frames)[owners]
    objects = votes @ boxes / votes.sum(1, keepdim=True)

    # A view that holds the whole box and found nothing there counts against it, unless it is too small to see there.
    by_view = torch.zeros(len(leaders), len(frames)).scatter_reduce(1, owners.expand_as(votes), detections, "amax")
    holds = ((objects[:, None, :2] >= frames[:, :2]) & (objects[:, None, 2:] <= frames[:, 2:])).all(2) | (by_view > 0)
    say = holds * (box_area(objects)[:, None] / box_area(frames)).clamp(1e-9, _PLAINLY_SEEN)
    scores = ((by_view * say).sum(1) / say.sum(1)) ** (1 - _OPTIMISM) * chances[leaders] ** _OPTIMISM

    # A box beside a surer one is less likely to be a second object.
    beside = (iou(objects, objects) * (scores > scores[:, None])).amax(1)
    scores = scores * (-beside.square() / _SOFT_NMS).exp()

    # Where a photo plainly shows several objects of a class, one more is likelier.
    sure = (scores / _SURE).clamp_max(1).square()
    company = (sure.sum() - sure + 0.1).clamp_max(3).log()
    logits, order = (scores.logit(1e-7) + _COMPANY * company).sort(descending=True, stable=True)
    return objects[order], logits
