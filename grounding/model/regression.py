"""Box regression: offsets that move a candidate onto its gold box."""

from torch import Tensor, nn
from torch.nn import functional

from grounding.structures.boxes import HIT_IOU, apply_offsets, encode_offsets


def offset_layer(size: int) -> nn.Linear:
    """It starts by leaving each box where it is."""
    layer = nn.Linear(size, 4)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def refined(boxes: Tensor, offsets: Tensor | None) -> Tensor:
    return boxes if offsets is None else apply_offsets(boxes, offsets)


def regression_loss(boxes: Tensor, offsets: Tensor | None, iou: Tensor, gold: Tensor, beta: float) -> Tensor:
    """Smooth L1, as a mean over the [P, K, 4] `boxes` that hit their `gold` ones."""
    if offsets is None:
        return iou.new_zeros(())
    good = iou >= HIT_IOU
    wanted = encode_offsets(boxes[good], gold[good])
    return functional.smooth_l1_loss(offsets[good], wanted, reduction="sum", beta=beta) / max(wanted.numel(), 1)
