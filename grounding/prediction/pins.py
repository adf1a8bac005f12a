"""Boxes that a person has fixed."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from grounding.data.encoding import EncodedPhoto
from grounding.errors import GroundingError
from grounding.model.pins import ABSENT, FREE
from grounding.regions.store import Regions
from grounding.structures.boxes import Box, iou

# None says that the photo does not show the phrase.
Pins = Mapping[int, Sequence[float] | None]


def checked_boxes(boxes: Pins | None, phrases: int, size: tuple[int, int], name: str = "pins") -> dict[int, Box | None]:
    """By phrase number, each box clipped to the photo."""
    if not isinstance(boxes, Mapping | None):
        raise GroundingError(f"{name} must give a box by phrase number, as in {{0: (x1, y1, x2, y2)}}.")
    checked: dict[int, Box | None] = {}
    for index, box in (boxes or {}).items():
        if index not in range(phrases):
            raise GroundingError(
                f"{name} has the key {index!r}, and the caption has {phrases} phrases, counted from 0."
            )
        if box is None:
            checked[int(index)] = None
            continue
        try:
            left, top, right, bottom = (min(max(float(x), 0), side) for x, side in zip(box, size * 2, strict=True))
        except (TypeError, ValueError):
            left = top = right = bottom = math.nan
        if not (left < right and top < bottom):
            raise GroundingError(
                f"{name}[{index}] must be x1, y1, x2, y2 in pixels, with some area inside the {size[0]} x {size[1]} "
                f"photo, and is {box!r:.80}."
            )
        checked[int(index)] = (left, top, right, bottom)
    return checked


def with_pins(
    encoded: EncodedPhoto, regions: Regions | None, pins: Mapping[int, Box | None]
) -> tuple[EncodedPhoto, Tensor]:
    """Give each pinned phrase its box as one more candidate, and say which candidate each phrase must take.

    The detector has not seen that box. It looks like the region, and scores like the candidate, that it most overlaps.
    A detector that reads captions has no `regions` of the photo alone, so that candidate gives the look too.
    """
    count = encoded.candidates.mask.shape[1]
    candidates, columns = encoded.candidates.widened(count + 1), torch.full((len(encoded.text.spans),), FREE)
    frame = torch.tensor((encoded.photo.width, encoded.photo.height) * 2)
    features = [encoded.features]
    for row, pixels in pins.items():
        if pixels is None:
            columns[row] = ABSENT
            continue
        box = torch.tensor([pixels]) / frame
        nearest = (iou(box, candidates.boxes[row])[0] + candidates.mask[row]).argmax()
        candidates.cues[row, count] = candidates.cues[row, nearest]
        candidates.members[row, count] = sum(map(len, features)) if regions else candidates.members[row, nearest]
        if regions:
            features.append(regions.features[iou(box, regions.boxes).argmax(1)])
        candidates.boxes[row, count], candidates.mask[row, count], columns[row] = box[0], True, count
    return encoded._replace(features=torch.cat(features), candidates=candidates), columns
