"""The labelled photos that a user hands to `learn`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from grounding.errors import GroundingError
from grounding.io.images import ImageLike
from grounding.structures.objects import AnnotatedPhoto, Annotation, checked_box

Example = tuple[ImageLike, Mapping[str, Sequence[Sequence[float]]]]


def checked_examples(examples: Iterable[Example]) -> list[Example]:
    listed: list[Any] = list(examples)
    if not all(isinstance(one, tuple | list) and len(one) == 2 and isinstance(one[1], Mapping) for one in listed):
        raise GroundingError('Give a list of (photo, boxes by class), as in [("a.jpg", {"dog": [(x1, y1, x2, y2)]})].')
    if not any(len(boxes) for _, classes in listed for boxes in classes.values()):
        raise GroundingError("The examples have no box, so there is nothing to learn from.")
    return listed


def labelled(number: int, size: tuple[int, int], classes: Mapping[str, Sequence[Sequence[float]]]) -> AnnotatedPhoto:
    annotations = []
    for name, boxes in classes.items():
        place = f"Example {number}, class {name!r}"
        try:
            annotations += [Annotation(name, checked_box(list(map(float, box)), size, place)) for box in boxes]
        except (TypeError, ValueError):
            raise GroundingError(f"{place} needs a list of boxes, each x1, y1, x2, y2. It has {boxes!r:.80}.") from None
    if annotations and all(max(one.box) <= 1 < min(size) for one in annotations):
        raise GroundingError(f"The boxes of example {number} look like fractions of the photo. Give pixels.")
    return AnnotatedPhoto(str(number), "", *size, tuple(annotations), list(classes))
