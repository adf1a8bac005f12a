"""Test-time augmentation: the crops and mirror images of a photo that the detector is shown, by effort."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from grounding.regions.store import Regions
from grounding.regions.tiling import Size, View, grid, is_long, joined, whole_and_strips

# The detector sees 768 pixels a side. A photo that is longer than the first of these holds detail that only tiles show,
# and no tile is longer than the second.
_LONGEST_WHOLE, _LONGEST_TILE = 960, 1400
_OVERLAP = 1 / 3
_MOST_TILES_A_SIDE = 5


def views_for(size: Size, effort: str) -> list[View]:
    views = whole_and_strips(size)
    if effort == "fast":
        return views
    tiles = []
    if not is_long(*size) and (effort == "thorough" or max(size) > _LONGEST_WHOLE):
        across, down = (math.ceil((side / _LONGEST_TILE - _OVERLAP) / (1 - _OVERLAP)) for side in size)
        tiles = grid(size, (min(max(across, 2), _MOST_TILES_A_SIDE), min(max(down, 2), _MOST_TILES_A_SIDE)), _OVERLAP)
    views += tiles
    return views + [view._replace(mirrored=True) for view in (views if effort == "thorough" else views[:1])]


class AugmentedRegions(NamedTuple):
    """The N regions of all V views of a photo, in its unit frame, with the [N] view of each and their [V, 4] frames."""

    regions: Regions
    owners: Tensor
    frames: Tensor

    @classmethod
    def of(cls, size: Size, views: Sequence[View], extracted: Sequence[Regions]) -> "AugmentedRegions":
        placed = [view.placed(regions, size) for view, regions in zip(views, extracted, strict=True)]
        owners = torch.repeat_interleave(torch.tensor([len(regions.boxes) for regions in placed]))
        return cls(joined(placed), owners, torch.tensor([view.box for view in views]) / torch.tensor(size * 2))
