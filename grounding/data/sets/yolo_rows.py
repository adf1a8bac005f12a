"""The rows of YOLO label files: a class, and then a box, a box with more after it, or a polygon."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from grounding.data.sets.base import lines_of
from grounding.data.sets.class_lists import numbered_classes
from grounding.errors import GroundingError
from grounding.io import limits
from grounding.structures.objects import Annotation, checked_box

_OVERSHOOT = 1.1
# A box, and perhaps a confidence.
_LONGEST_BOX = 5


class _Row(NamedTuple):
    place: str
    number: float
    values: list[float]


def _rows(path: Path) -> list[_Row]:
    rows = []
    for number, line in lines_of(path, limits.ANNOTATION_BYTES):
        try:
            index, *values = map(float, line.split())
        except ValueError:
            raise GroundingError(
                f"{path}, line {number} must be numbers with spaces between, and is {line!r:.80}."
            ) from None
        if len(values) < 4:
            raise GroundingError(f"{path}, line {number} needs a class and then x, y, width and height, or a polygon.")
        rows.append(_Row(f"{path}, line {number}", index, values))
    return rows


def _could_be_a_pose(values: Sequence[float]) -> bool:
    """A pose's points lie in its box. So would those of a small polygon, but then so would its second point."""
    x, y, width, height, *rest = values

    def is_inside(across: float, down: float) -> bool:
        return abs(across - x) <= 0.6 * width and abs(down - y) <= 0.6 * height

    def are_points(step: int) -> bool:
        points = zip(rest[::step], rest[1::step], strict=False)
        return len(rest) % step == 0 and all(point == (0, 0) or is_inside(*point) for point in points)

    return (are_points(3) and set(rest[2::3]) <= {0, 1, 2}) or (
        (are_points(2) or are_points(3)) and not is_inside(width, height)
    )


def _are_boxes(long: Sequence[_Row]) -> bool:
    """Whether the rows that are long enough for a polygon are boxes with more after them, as all or none are."""
    if long and all(len(row.values) == 6 and row.values[5].is_integer() for row in long):
        if any(row.values[5] > 1 for row in long):
            return True
        raise GroundingError(
            f"{long[0].place} could be a triangle, or a box with a confidence and a track id. Cut it to the box."
        )
    if len({len(row.values) for row in long}) == 1 and 2 * sum(_could_be_a_pose(row.values) for row in long) > len(
        long
    ):
        raise GroundingError(
            f"{long[0].place} could be a polygon, or a box with a pose's points. A pose needs kpt_shape in data.yaml."
        )
    return False


def read_boxes(
    files: Mapping[Path, tuple[int, int]], class_file: Path, is_pose: bool
) -> dict[object, list[Annotation]]:
    """In pixels, given the size of each label file's photo."""
    names, rows = numbered_classes(class_file), {path: _rows(path) for path in files}
    all_boxes = is_pose or _are_boxes([row for own in rows.values() for row in own if len(row.values) > _LONGEST_BOX])

    def annotation(row: _Row, size: tuple[int, int]) -> Annotation:
        if row.number not in range(len(names)):
            raise GroundingError(f"{row.place} has class {row.number:g}, and {class_file} has 0 to {len(names) - 1}.")
        if all_boxes or len(row.values) <= _LONGEST_BOX:
            x, y, width, height = values = row.values[:4]
            box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        else:
            values = row.values[: len(row.values) // 2 * 2]
            box = (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
        if max(values) > _OVERSHOOT:
            raise GroundingError(f"{row.place} has the value {max(values):g}. YOLO's are fractions of the photo.")
        corners = [value * side for value, side in zip(box, size * 2, strict=True)]
        return Annotation(names[int(row.number)], checked_box(corners, size, row.place))

    return {path: [annotation(row, size) for row in rows[path]] for path, size in files.items()}
