"""What was learnt about some classes from one set of photos. A checkpoint holds it as plain numbers."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from grounding.regions.store import Regions
from grounding.structures.boxes import apply_offsets


class Calibration(NamedTuple):
    """A line from a fused logit to the log odds that its box is right, and the chance from which a box is kept."""

    slope: float
    intercept: float
    cut: float

    def chances(self, logits: Tensor) -> Tensor:
        return (self.slope * logits + self.intercept).sigmoid()


# Fitted to OWL-ViT B/32 on 160 photos of COCO's train split, each asked for all 80 classes.
UNTAUGHT = Calibration(1.78, 1.83, 0.16)


class Lesson(NamedTuple):
    """For C classes, over features of size D.

    Attributes:
        classes: each name, and the words that the detector is asked for.
        corrections: [C, D + 2], which give what is added to the detector's logit from the features, that logit and 1.
        box_head: [D + 1, 4], which gives a region's box offsets from its features and 1.
    """

    classes: dict[str, str]
    corrections: Tensor
    box_head: Tensor
    calibration: Calibration

    def logits(self, features: Tensor, detected: Tensor, rows: list[int]) -> Tensor:
        """[rows, N], from [N, D] features and the detector's own [rows, N] logits."""
        own = self.corrections[rows]
        return detected + own[:, :-2] @ features.T + own[:, -2:-1] * detected + own[:, -1:]

    def boxes(self, regions: Regions) -> Tensor:
        offsets = regions.features.float() @ self.box_head[:-1] + self.box_head[-1]
        return apply_offsets(regions.boxes, offsets).clamp(0, 1)

    def only(self, names: list[str]) -> "Lesson":
        rows = [list(self.classes).index(name) for name in names]
        return self._replace(classes={name: self.classes[name] for name in names}, corrections=self.corrections[rows])

    def plain(self) -> dict[str, Any]:
        tensors = {"corrections": self.corrections.tolist(), "box_head": self.box_head.tolist()}
        return {"classes": list(map(list, self.classes.items())), "calibration": list(self.calibration), **tensors}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Lesson":
        tensors = torch.tensor(plain["corrections"]), torch.tensor(plain["box_head"])
        return cls(dict(plain["classes"]), *tensors, Calibration(*plain["calibration"]))
