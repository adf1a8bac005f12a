"""Panoramas and other long photos, which a detector would squash past recognition."""

import math

import torch
from PIL import Image

from grounding.regions.protocols import Extractor
from grounding.regions.store import Regions

_LONGEST_UNTILED = 2.5
_TILE_SHAPE = 1.5
_MOST_TILES = 12
_EDGE = 0.01


def extract_tiled(extractor: Extractor, image: Image.Image) -> Regions:
    """The regions of the whole photo and, if it is long, those of tiles that overlap by half."""
    long, short = max(image.size), min(image.size)
    if long <= _LONGEST_UNTILED * short:
        return extractor.extract([image])[0]
    count = min(math.ceil(2 * long / (_TILE_SHAPE * short)) - 1, _MOST_TILES)
    axis, side = int(image.height > image.width), 2 * long / (count + 1)
    found = extractor.extract([image])
    for index in range(count):
        start, end = round(index * side / 2), round(index * side / 2 + side)
        (regions,) = extractor.extract([image.crop((0, start, short, end) if axis else (start, 0, end, short))])
        near, far = regions.boxes[:, axis], regions.boxes[:, axis + 2]
        # What a tile's edge cuts is seen whole by its neighbour, or by the view of everything.
        regions = regions.select(((near > _EDGE) | (index == 0)) & ((far < 1 - _EDGE) | (index == count - 1)))
        regions.boxes[:, axis::2] = (start + regions.boxes[:, axis::2] * (end - start)) / long
        found.append(regions)
    return Regions(**{name: torch.cat([getattr(part, name) for part in found]) for name in found[0].tensors()})
