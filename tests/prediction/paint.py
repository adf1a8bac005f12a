"""A detector that needs no weights, and photos of painted squares for it. It reads pixels, and never annotations."""

import random

import numpy as np
import torch
from PIL import Image

from grounding.regions.store import Regions

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
CELLS, SIDE = 6, 120


class Paint:
    """A region for each cell of a grid, whose features are its colour. It knows the word for each colour."""

    batch_size, extracted = 4, 0

    @property
    def settings(self):
        return {"kind": "paint"}

    def extract(self, images):
        Paint.extracted += len(images)
        corners = torch.cartesian_prod(*[torch.arange(CELLS) / CELLS] * 2).flip(1)
        colours = (np.array(image.resize((CELLS, CELLS), Image.Resampling.BOX)).reshape(-1, 3) for image in images)
        return [
            Regions(torch.cat([corners, corners + 1 / CELLS], 1), (torch.from_numpy(one) / 255).half())
            for one in colours
        ]

    def queries(self, texts):
        # It stops reading after twelve words.
        return torch.tensor(
            [
                [12.0 * (name in text.split()[:12]) for name in COLOURS] + [-6 + len(text.split()[:12]) / 1e3]
                for text in texts
            ]
        )


def painted(seed, count=3, inset=0):
    """A photo with `count` cells of each colour, and their boxes by colour, each `inset` pixels inside its cell."""
    image, step = Image.new("RGB", (SIDE, SIDE)), SIDE // CELLS
    cells = iter(
        random.Random(seed).sample([(x, y) for x in range(0, SIDE, step) for y in range(0, SIDE, step)], 3 * count)
    )
    boxes = {}
    for name, colour in COLOURS.items():
        for x, y in [next(cells) for _ in range(count)]:
            image.paste(colour, (x, y, x + step, y + step))
            boxes.setdefault(name, []).append((x + inset, y + inset, x + step - inset, y + step - inset))
    return image, boxes
