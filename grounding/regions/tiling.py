"""Showing a detector parts of a photo, where it would squash the whole past recognition."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from PIL import Image, ImageOps

from grounding.regions.protocols import Extractor
from grounding.regions.store import Regions

_LONGEST_UNTILED = 2.5
_STRIP_SHAPE = 1.5
_MOST_STRIPS = 12
_EDGE = 0.01

Size = tuple[int, int]


class View(NamedTuple):
    """A part of a photo, in its pixels, and whether it is shown as in a mirror."""

    box: tuple[int, int, int, int]
    mirrored: bool = False

    def key(self, photo_key: str, size: Size) -> str:
        """Its name in a store. The plain view has the photo's own."""
        return (
            photo_key if self == View((0, 0, *size)) else "-".join(map(str, (photo_key, *self.box, int(self.mirrored))))
        )

    def of(self, photo: Image.Image) -> Image.Image:
        part = photo if self.box == (0, 0, *photo.size) else photo.crop(self.box)
        return ImageOps.mirror(part) if self.mirrored else part

    def placed(self, regions: Regions, size: Size) -> Regions:
        """In the whole photo's frame. What an edge of the view cuts is left to a view that sees it whole."""
        boxes, corners, frame = regions.boxes, torch.tensor(self.box), torch.tensor(size * 2)
        if self.mirrored:
            boxes = torch.stack([1 - boxes[:, 2], boxes[:, 1], 1 - boxes[:, 0], boxes[:, 3]], 1)
        inner = corners != frame * torch.tensor([0, 0, 1, 1])
        cut = (torch.cat([boxes[:, :2], 1 - boxes[:, 2:]], 1) <= _EDGE) & inner
        if inner.any():
            boxes = (corners[:2].repeat(2) + boxes * (corners[2:] - corners[:2]).repeat(2)) / frame
        return regions._replace(boxes=boxes).select(~cut.any(1))


def is_long(width: float, height: float) -> bool:
    return max(width, height) > _LONGEST_UNTILED * min(width, height)


def grid(size: Size, counts: Size, overlap: float) -> list[View]:
    """`counts` tiles across and down, each sharing this much of its side with the next."""

    def stretches(length: int, count: int) -> list[tuple[int, int]]:
        side = length / (count - (count - 1) * overlap)
        starts = (index * side * (1 - overlap) for index in range(count))
        return [(round(start), round(start + side)) for start in starts]

    across, down = map(stretches, size, counts)
    return [View((left, top, right, bottom)) for top, bottom in down for left, right in across]


def whole_and_strips(size: Size) -> list[View]:
    """The whole photo and, if it is long, tiles along it that overlap by half."""
    if not is_long(*size):
        return [View((0, 0, *size))]
    count = min(math.ceil(2 * max(size) / (_STRIP_SHAPE * min(size))) - 1, _MOST_STRIPS)
    return [View((0, 0, *size)), *grid(size, (count, 1) if size[0] > size[1] else (1, count), 0.5)]


def joined(parts: Sequence[Regions]) -> Regions:
    return Regions(*map(torch.cat, zip(*(part.tensors().values() for part in parts), strict=True)))


def extract_views(extractor: Extractor, views: Sequence[tuple[Image.Image, View]]) -> Iterator[Regions]:
    """The regions of each view of a photo, in that view's own frame."""
    for start in range(0, len(views), extractor.batch_size):
        yield from extractor.extract([view.of(photo) for photo, view in views[start : start + extractor.batch_size]])


class Tiled:
    """An `Extractor` that gives another's regions in the `whole_and_strips` of each photo."""

    def __init__(self, extractor: Extractor) -> None:
        self.extractor = extractor

    @property
    def batch_size(self) -> int:
        return self.extractor.batch_size

    @property
    def settings(self) -> dict[str, object]:
        """Tiled and plain entries share a store, under different keys."""
        return self.extractor.settings

    def extract(self, images: Sequence[Image.Image]) -> list[Regions]:
        found = extract_views(self.extractor, [(one, view) for one in images for view in whole_and_strips(one.size)])
        return [joined([view.placed(next(found), one.size) for view in whole_and_strips(one.size)]) for one in images]
