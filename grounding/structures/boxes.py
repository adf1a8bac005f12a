"""Box arithmetic. A box is x1, y1, x2, y2 with area (x2 - x1)(y2 - y1), and is never held in half precision."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import box_convert, box_iou

Box = tuple[float, float, float, float]

HIT_IOU = 0.5
BOX_FEATURES = 9
PAIR_FEATURES = 12
_SMALLEST_SIDE = 1e-6
_LARGEST_LOG_GROWTH = math.log(1e7)


def enclosing(boxes: Sequence[Sequence[float]]) -> Box:
    left, top, right, bottom = zip(*boxes, strict=True)
    return min(left), min(top), max(right), max(bottom)


def in_pixels(box: Sequence[float], width: float, height: float) -> Box:
    """From the unit frame, to a hundredth of a pixel."""
    left, top, right, bottom = (round(x * side, 2) for x, side in zip(box, (width, height) * 2, strict=True))
    return left, top, right, bottom


def stacked(box_lists: Sequence[Sequence[Sequence[float]]], dtype: torch.dtype = torch.float32) -> Tensor:
    """[lists, longest, 4], padded with empty boxes, which overlap nothing."""
    longest = max([1, *map(len, box_lists)])
    padded = [[*boxes, *[(0, 0, 0, 0)] * (longest - len(boxes))] for boxes in box_lists]
    return torch.from_numpy(np.array(padded, dtype=float)).to(dtype).view(len(box_lists), longest, 4)


def iou(first: Tensor, second: Tensor) -> Tensor:
    """[..., N, M] from [..., N, 4] and [..., M, 4]. Two empty boxes give 0."""
    return box_iou(first, second).nan_to_num(0.0)


def centres_and_sides(boxes: Tensor) -> tuple[Tensor, Tensor]:
    near, far = (corner.contiguous() for corner in boxes.split(2, -1))
    return (near + far) / 2, (far - near).clamp_min(_SMALLEST_SIDE)


def encode_offsets(source: Tensor, target: Tensor) -> Tensor:
    """The centre shift, in units of the source's sides, and the log growth that turn `source` into `target`."""
    source_centres, source_sides = centres_and_sides(source)
    target_centres, target_sides = centres_and_sides(target)
    return torch.cat([(target_centres - source_centres) / source_sides, (target_sides / source_sides).log()], -1)


def apply_offsets(source: Tensor, offsets: Tensor) -> Tensor:
    """The inverse of `encode_offsets`."""
    centres, sides = centres_and_sides(source)
    shift, growth = offsets.to(source.dtype).split(2, -1)
    moved = torch.cat([centres + shift * sides, sides * growth.clamp_max(_LARGEST_LOG_GROWTH).exp()], -1)
    return box_convert(moved, "cxcywh", "xyxy")


def box_features(boxes: Tensor) -> Tensor:
    """[..., BOX_FEATURES] of boxes in the unit frame: corners, area (the paper's five), sides and log sides."""
    _, sides = centres_and_sides(boxes)
    return torch.cat([boxes, sides.prod(-1, keepdim=True), sides, (sides + 0.01).log() / 2], -1)


def overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """IoU, the share of each first box inside each second box, and the reverse; each [..., N, M]."""
    left, top, right, bottom = first.movedim(-1, 0).contiguous().unsqueeze(-1)
    other_left, other_top, other_right, other_bottom = second.movedim(-1, 0).contiguous().unsqueeze(-2)
    shared = (right.minimum(other_right) - left.maximum(other_left)).clamp_min_(0)
    shared *= (bottom.minimum(other_bottom) - top.maximum(other_top)).clamp_min_(0)
    area = ((right - left) * (bottom - top)).clamp_min(_SMALLEST_SIDE**2)
    other_area = ((other_right - other_left) * (other_bottom - other_top)).clamp_min(_SMALLEST_SIDE**2)
    return shared / (area + other_area - shared), shared / area, shared / other_area


def pair_features(first: Tensor, second: Tensor) -> Tensor:
    """How each second box lies relative to each first: [pairs, PAIR_FEATURES, N, M], in the unit frame."""
    centres, sides = (part.mT.contiguous().unsqueeze(-1) for part in centres_and_sides(first))
    other_centres, other_sides = (part.mT.contiguous().unsqueeze(-2) for part in centres_and_sides(second))
    overlap = [part[:, None] for part in overlaps(first, second)]
    shift = 2 * other_centres - 2 * centres
    relative_shift = (shift / (sides + other_sides)).clamp_(-2, 2)
    log_ratio = (other_sides + 0.01).log() / 2 - (sides + 0.01).log() / 2
    same_box = overlap[0].square().square_()
    return torch.cat([*overlap, same_box, shift, relative_shift, relative_shift.abs(), log_ratio], 1)


def has_area(box: Box) -> bool:
    return box[0] < box[2] and box[1] < box[3]


def area(box: Box) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def _shared(box: Box, other: Box) -> float:
    return area((max(box[0], other[0]), max(box[1], other[1]), min(box[2], other[2]), min(box[3], other[3])))


def share_inside(box: Box, other: Box) -> float:
    shared = _shared(box, other)
    return shared and shared / area(box)


def overlap(box: Box, other: Box) -> float:
    """Their IoU."""
    shared = _shared(box, other)
    return shared and shared / (area(box) + area(other) - shared)


def centre(box: Box) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
