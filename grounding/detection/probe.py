"""What was learnt about some classes from one set of photos: two linear probes on the detector's frozen features."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from grounding.detection.calibration import Platt
from grounding.errors import GroundingError, first_line
from grounding.regions.store import Regions
from grounding.structures.boxes import apply_offsets


class Probe(NamedTuple):
    """For C classes, over features of size D.

    Attributes:
        classes: each name, and the words that it was given.
        prompts: the text whose logit each correction adds to.
        corrections: [C, D + 2], which give what is added to the detector's logit from the features, that logit and 1.
        box_head: [D + 1, 4], which gives a region's box offsets from its features and 1.
        is_adjusted: the detector's `Calibration` applies, as it does to the classes that learning left as they were.
        photos: the digests of the files that it was fitted on, where no set's split says so.
    """

    classes: dict[str, str]
    prompts: list[str]
    corrections: Tensor
    box_head: Tensor
    platt: Platt
    is_adjusted: bool = False
    photos: Sequence[str] = ()

    def boxes(self, regions: Regions) -> Tensor:
        offsets = regions.features.float() @ self.box_head[:-1] + self.box_head[-1]
        return apply_offsets(regions.boxes, offsets).clamp(0, 1)

    def only(self, names: Sequence[str]) -> "Probe":
        rows = [list(self.classes).index(name) for name in names]
        classes, prompts = {name: self.classes[name] for name in names}, [self.prompts[row] for row in rows]
        return self._replace(classes=classes, prompts=prompts, corrections=self.corrections[rows])

    def plain(self) -> dict[str, Any]:
        """As a checkpoint holds it."""
        tensors = {"corrections": self.corrections.tolist(), "box_head": self.box_head.tolist()}
        fields = {"prompts": self.prompts, "calibration": list(self.platt), "is_adjusted": self.is_adjusted}
        return {"classes": list(map(list, self.classes.items())), **fields, **tensors, "photos": list(self.photos)}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Probe":
        try:
            tensors, platt = map(torch.tensor, (plain["corrections"], plain["box_head"])), Platt(*plain["calibration"])
            later = plain.get("is_adjusted", False), plain.get("photos", ())
            return cls._make([dict(plain["classes"]), plain["prompts"], *tensors, platt, *later])
        except (KeyError, TypeError, ValueError) as error:
            raise GroundingError(f"The checkpoint's classes are damaged at {first_line(error)}. Restore it.") from None


def superseded(earlier: Sequence[Probe], later: Sequence[Probe]) -> list[dict[str, Any]]:
    """For a checkpoint: both, with the `later` in place of what the `earlier` knew of their classes."""
    new = {name for probe in later for name in probe.classes}
    kept = [probe.only([name for name in probe.classes if name not in new]) for probe in earlier]
    return [probe.plain() for probe in (*kept, *later) if probe.classes]
