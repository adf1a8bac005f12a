"""The extractor for the generated scenes. It reads the pixels, and never the annotations."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image

from grounding.regions.store import Regions

GRID = 4
_THUMBNAIL = 8
_INK = 160
# Added to a tight box in units of its side: itself, a loose copy that still hits, and a shifted one that misses.
_VARIANTS = np.array([(0, 0, 0, 0), (-0.1, -0.1, 0.1, 0.1), (0.3, 0.3, 0.3, 0.3)])


class ShapeExtractor:
    """Three boxes around the ink in each cell of a grid, and the whole image. A feature is the box's thumbnail."""

    batch_size = 50

    @property
    def settings(self) -> dict[str, object]:
        return {"kind": "shapes", "version": 1}

    def extract(self, images: Sequence[Image.Image]) -> list[Regions]:
        return [self._regions(image) for image in images]

    def _regions(self, image: Image.Image) -> Regions:
        ink = Image.fromarray(np.asarray(image).min(2) < _INK)
        frame = np.array(image.size * 2)
        found = [frame * (0, 0, 1, 1)]
        for column, row in itertools.product(range(GRID), repeat=2):
            cell = frame * (column, row, column + 1, row + 1) // GRID
            if tight := ink.crop(tuple(cell)).getbbox():
                sides = np.array([tight[2] - tight[0], tight[3] - tight[1]] * 2)
                found += list(np.tile(cell[:2], 2) + tight + _VARIANTS * sides)
        boxes = np.stack(found).clip(0, frame)
        thumbnails = np.stack([np.asarray(image.resize((_THUMBNAIL, _THUMBNAIL), box=tuple(box))) for box in boxes])
        features = 1 - torch.from_numpy(thumbnails).flatten(1) / 127.5
        return Regions(torch.from_numpy(boxes / frame).float(), features.half())
