"""q: the distribution over candidates that training aims at."""

import inspect
from typing import Protocol

from torch import Tensor
from torch.nn import functional

from grounding.errors import GroundingError
from grounding.structures.batch import Candidates, Gold
from grounding.structures.boxes import HIT_IOU


class TargetRule(Protocol):
    """What `targets._target_` names."""

    def __call__(self, iou: Tensor) -> Tensor:
        """[phrases, candidates] q, each row summing to one, from the IoU with the gold box.

        Each row of `iou` reaches 0.5 somewhere, and is 0 in padding. Mass on padding is shared out among the rest.
        A rule that also names the arguments `boxes` or `gold_boxes` gets them: [phrases, candidates, 4], from 0 to 1.
        """


class SoftTargets:
    """In proportion to IoU, raised to `power`, among the candidates that hit."""

    def __init__(self, power: float = 1.0) -> None:
        self.power = power

    def __call__(self, iou: Tensor) -> Tensor:
        good = iou**self.power * (iou >= HIT_IOU)
        return good / good.sum(1, keepdim=True)


class HardTargets:
    """One-hot at the highest IoU."""

    def __call__(self, iou: Tensor) -> Tensor:
        return functional.one_hot(iou.argmax(1), iou.shape[1]).to(iou.dtype)


def targets_for(rule: TargetRule, gold: Gold, candidates: Candidates) -> Tensor:
    """A rule's q, checked, over the real candidates alone."""
    iou, mask, offered = gold.iou, candidates.mask, {"boxes": candidates.boxes, "gold_boxes": gold.boxes}
    named = inspect.signature(getattr(rule, "forward", rule)).parameters
    targets = rule(iou, **{name: boxes for name, boxes in offered.items() if name in named})
    name = f"The target rule {type(rule).__name__}"
    if targets.shape != iou.shape:
        raise GroundingError(f"{name} must return the shape of iou, {list(iou.shape)}, and gave {list(targets.shape)}.")
    real = targets * mask
    if not ((targets >= 0).all() & ((targets.sum(1) - 1).abs() < 1e-3).all() & real.any(1).all()):
        raise GroundingError(f"{name} must return rows that are not negative and sum to one.")
    return real / real.sum(1, keepdim=True)


def known_targets(rule: TargetRule, gold: Gold, candidates: Candidates) -> list[Tensor | None]:
    """Each phrase's q over its real candidates, or None if none of them hits."""
    hit, mask = gold.iou.amax(1) >= HIT_IOU, candidates.mask.cpu()
    own = Gold(*(part[hit] for part in gold)), Candidates(*(part[hit] for part in candidates))
    rows = iter(targets_for(rule, *own).cpu() if hit.any() else ())
    return [next(rows)[real] if found else None for found, real in zip(hit.tolist(), mask, strict=True)]
