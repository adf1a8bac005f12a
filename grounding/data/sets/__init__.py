"""COCO, YOLO and VOC sets. Whoever reads one does so through `LabelledSet`, and gets the same photos and boxes."""

from collections.abc import Sequence
from pathlib import Path

from grounding.data.sets.base import LabelledSet
from grounding.data.sets.coco import Coco
from grounding.data.sets.voc import Voc
from grounding.data.sets.yolo import Yolo
from grounding.errors import GroundingError

__all__ = ["Coco", "LabelledSet", "Voc", "Yolo", "open_set"]


def open_set(path: Path, skipped: Sequence[Path] = ()) -> LabelledSet | None:
    """The set at `path`, in whichever format it has, or None if there are no annotations there."""
    found = [one for one in (kind(path, skipped=skipped) for kind in (Coco, Yolo, Voc)) if one.evidence()]
    if len(found) > 1:
        raise GroundingError(
            f"{path} holds two sets: {found[0].evidence()} and {found[1].evidence()}. Give the path of the one to read."
        )
    return found[0] if found else None
