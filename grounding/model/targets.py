"""q: the distribution over candidates that training aims at."""

from torch import Tensor
from torch.nn import functional


def soft_targets(iou: Tensor, threshold: float) -> Tensor:
    """[phrases, candidates] in proportion to IoU among those that reach `threshold`, which one in each row must."""
    good = iou * (iou >= threshold)
    return good / good.sum(1, keepdim=True)


def hard_targets(iou: Tensor) -> Tensor:
    """[phrases, candidates], one-hot at the highest IoU."""
    return functional.one_hot(iou.argmax(1), iou.shape[1]).to(iou.dtype)
