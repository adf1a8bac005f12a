"""Objects of classes, as label files and the detector give them. A photo shows any number of each class."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch
from torchvision.ops import nms

from grounding.errors import GroundingError
from grounding.structures.boxes import Box, stacked
from grounding.structures.records import Caption, Photo, Phrase

# Two boxes with this IoU are one object.
SAME_OBJECT = 0.7


class Detection(NamedTuple):
    """One object that was found: its class exactly as given, its box in pixels, and its score."""

    label: str
    box: Box
    score: float


def one_class_each(found: Sequence[Detection]) -> list[Detection]:
    """Where classes claim one box, the surest keeps it. A hat on a person has a box of its own, so both stay."""
    boxes, scores = stacked([[one.box for one in found]])[0, : len(found)], torch.tensor([one.score for one in found])
    return [found[index] for index in nms(boxes, scores, SAME_OBJECT).tolist()]


class Annotation(NamedTuple):
    """One gold box.

    Attributes:
        ignored: it is a crowd or is marked difficult, so a detection that matches it is neither right nor wrong.
        area: that of its mask, where the data gives one. COCO sorts objects into sizes by it.
        is_crowd: any number of detections match it, by lying inside it. Others need an IoU.
        record: its whole record in the set's file, as XML or JSON, if the set was asked to keep those.
    """

    label: str
    box: Box
    ignored: bool = False
    area: float | None = None
    is_crowd: bool = False
    record: str = ""


class AnnotatedPhoto(NamedTuple):
    """`annotations` has every object of the `checked` classes. Of any other class nothing is known.

    `record` is as an annotation's, less the objects.
    """

    id: str
    file: str
    width: float
    height: float
    annotations: tuple[Annotation, ...]
    checked: Collection[str]
    record: str = ""

    def as_photo(self, with_ignored: bool = False) -> Photo:
        """With a caption for each class that it shows, whose one phrase has that class as its type.

        Args:
            with_ignored: a class that has a crowd or a difficult object also gets a caption with no box. That says
                that the photo has more of it than the boxes show.
        """
        boxes: dict[str, list[Box]] = {}
        for annotation in self.annotations:
            if not annotation.ignored:
                boxes.setdefault(annotation.label, []).append(annotation.box)
        uncounted: dict[str, list[Box]] = {one.label: [] for one in self.annotations if one.ignored and with_ignored}
        captions = (
            Caption(number, label, (Phrase((0, len(label)), tuple(own), (label,)),))
            for number, (label, own) in enumerate([*boxes.items(), *uncounted.items()])
        )
        return Photo(self.id, self.file, self.width, self.height, tuple(captions))

    @classmethod
    def of(cls, photo: Photo) -> "AnnotatedPhoto":
        """From a photo whose phrases are classes."""
        named = [(text, one) for text, one in zip(photo.phrase_texts, photo.phrases, strict=True) if one.scored]
        annotations = dict.fromkeys(Annotation(text, box) for text, one in named for box in one.boxes)
        return cls(*photo[:4], tuple(annotations), dict.fromkeys(text for text, _ in named))


def checked_box(corners: Sequence[float], size: tuple[float, float], place: str) -> Box:
    """Published sets have boxes with no area, and boxes that overshoot. Those stay as they are, and count."""
    left, top, right, bottom = corners
    if not (all(map(math.isfinite, corners)) and left <= right and top <= bottom):
        raise GroundingError(f"{place}: the box with corners {list(corners)} ends before it begins, or is not finite.")
    if left > size[0] or top > size[1] or min(right, bottom) < 0:
        raise GroundingError(
            f"{place}: the box with corners {list(corners)} lies outside the {size[0]:g} x {size[1]:g} photo."
        )
    return left, top, right, bottom


def drawn_box(corners: Sequence[float], size: tuple[float, float], place: str) -> Box:
    """From two opposite corners. Some tools keep them in the order in which they were drawn."""
    (left, right), (top, bottom) = sorted(corners[::2]), sorted(corners[1::2])
    return checked_box((left, top, right, bottom), size, place)
