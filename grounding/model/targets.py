"""q: the distribution over candidates that training aims at."""

from typing import Protocol

from torch import Tensor
from torch.nn import functional

from grounding.errors import GroundingError
from grounding.structures.boxes import HIT_IOU


class TargetRule(Protocol):
    """What `targets._target_` names."""

    def __call__(self, iou: Tensor) -> Tensor:
        """[phrases, candidates] q, each row summing to one, from the IoU with the gold box.

        Each row of `iou` reaches 0.5 somewhere, and is 0 in padding. Mass on padding is shared out among the rest.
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


def targets_for(rule: TargetRule, iou: Tensor, mask: Tensor) -> Tensor:
    """A rule's q, checked, over the real candidates alone."""
    targets = rule(iou)
    name = f"The target rule {type(rule).__name__}"
    if targets.shape != iou.shape:
        raise GroundingError(f"{name} must return the shape of iou, {list(iou.shape)}, and gave {list(targets.shape)}.")
    real = targets * mask
    if not ((targets >= 0).all() & ((targets.sum(1) - 1).abs() < 1e-3).all() & real.any(1).all()):
        raise GroundingError(f"{name} must return rows that are not negative and sum to one.")
    return real / real.sum(1, keepdim=True)


def known_targets(rule: TargetRule, iou: Tensor, mask: Tensor) -> list[Tensor | None]:
    """Each phrase's q over its real candidates, or None if none of them hits."""
    hit = iou.amax(1) >= HIT_IOU
    rows = iter(targets_for(rule, iou[hit], mask[hit]).cpu() if hit.any() else ())
    return [next(rows)[real] if found else None for found, real in zip(hit.tolist(), mask.cpu(), strict=True)]
