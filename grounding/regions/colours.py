"""The colours inside each candidate, from the pixels. The detector often cannot tell a red shirt from a blue one."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageColor
from torch import Tensor

from grounding.text.english import COLOURS, split_description, words_of

# As x1, y1, x2, y2 within a box: its inside, away from the background at its edges; and where a person's shirt is.
_ZONES = {"inside": (0.15, 0.15, 0.85, 0.85), "torso": (0.25, 0.2, 0.75, 0.55)}
COLOUR_CUES = (
    *(f"{colour}_{zone}" for zone in _ZONES for colour in COLOURS),
    *(
        f"{part}_{cue}"
        for part in ("thing", "description")
        for cue in ("names_a_colour", *(f"colour_{zone}" for zone in _ZONES))
    ),
)
_GRID = 96
# The hue, in degrees, at which each colour ends.
_HUES = {14: "red", 42: "orange", 70: "yellow", 175: "green", 252: "blue", 300: "purple", 342: "pink", 360: "red"}


def _named(image: Image.Image) -> Tensor:
    """[H, W]: each pixel's place in COLOURS."""
    hue, saturation, value = np.asarray(image.convert("HSV")).transpose(2, 0, 1) / 255
    by_hue = np.array([COLOURS.index(name) for name in _HUES.values()])[np.searchsorted(list(_HUES), 360 * hue)]
    red, orange, yellow = (by_hue == COLOURS.index(name) for name in ("red", "orange", "yellow"))
    # The first rule that holds names the pixel.
    rules = [
        ("black", (value < 0.14) | ((value < 0.28) & (saturation < 0.55))),
        ("white", (value > 0.7) & (saturation < 0.17)),
        ("grey", saturation < 0.17),
        ("brown", (orange & (value < 0.62)) | (red & (value < 0.55) & (saturation < 0.5))),
        ("tan", (orange & (saturation < 0.58)) | (yellow & (saturation < 0.3))),
        ("pink", red & (saturation < 0.5)),
    ]
    return torch.from_numpy(
        np.select([holds for _, holds in rules], [COLOURS.index(name) for name, _ in rules], by_hue)
    )


def colour_table(image: Image.Image) -> Tensor:
    """[_GRID + 1, _GRID + 1, COLOURS]: how many cells of each colour lie above and left of each corner."""
    cells = torch.nn.functional.one_hot(_named(image.resize((_GRID, _GRID), Image.Resampling.BOX)), len(COLOURS))
    return torch.nn.functional.pad(cells.cumsum(0).cumsum(1), (0, 0, 1, 0, 1, 0)).float()


@functools.cache
def _colour_words() -> dict[str, int]:
    """The one-word colour names of CSS. Those of COLOURS stand for themselves."""
    words = [*ImageColor.colormap]
    swatches = Image.fromarray(np.array([[ImageColor.getrgb(word) for word in words]], np.uint8))
    known = dict(zip(words, _named(swatches)[0].tolist(), strict=True))
    return known | {name: index for index, name in enumerate(COLOURS)}


def _mentioned(text: str) -> list[float]:
    """[COLOURS], with equal shares for those that the text names."""
    found = {_colour_words().get(part) for word in words_of(text) for part in word.split("-")} - {None}
    return [(index in found) / max(len(found), 1) for index in range(len(COLOURS))]


def colour_cues(table: Tensor, boxes: Tensor, phrases: Sequence[str]) -> Tensor:
    """[P, K, COLOUR_CUES] of [P, K, 4] boxes. A share is given as its root, since a little of a colour says much."""
    zones = torch.tensor(list(_ZONES.values()))
    near, far = boxes[:, :, None, :2].repeat(1, 1, 1, 2), boxes[:, :, None, 2:].repeat(1, 1, 1, 2)
    left, top, right, bottom = (near.lerp(far, zones) * _GRID).round().long().unbind(3)
    left, top = left.clamp(0, _GRID - 1), top.clamp(0, _GRID - 1)
    right, bottom = right.clamp_max(_GRID).maximum(left + 1), bottom.clamp_max(_GRID).maximum(top + 1)
    counts = table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]
    shares = (counts / counts.sum(3, keepdim=True)).sqrt()
    # [P, thing or description, COLOURS]
    wanted = torch.tensor([list(map(_mentioned, split_description(phrase))) for phrase in phrases])
    named = wanted.sum(2)[:, None, :, None].expand(-1, boxes.shape[1], -1, -1)
    matches = torch.cat([named, torch.einsum("pkzc,pwc->pkwz", shares, wanted)], 3)
    return torch.cat([shares.flatten(2), matches.flatten(2)], 2)
