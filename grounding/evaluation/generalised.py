"""gRefCOCO's metrics, for expressions that name any number of things, or none. They are as its authors' evaluator's."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import torch
from torchvision.ops import generalized_box_iou

from grounding.structures.boxes import HIT_IOU, Box, stacked


class Expression(NamedTuple):
    found: Sequence[Box]
    gold: Sequence[Box]

    @property
    def is_exact(self) -> bool:
        """Whether its F1 is 1. The pairs are matched from the highest generalised IoU down."""
        if len(self.found) != len(self.gold) or not self.gold:
            return len(self.found) == len(self.gold)
        overlaps = generalized_box_iou(*stacked([self.found, self.gold], torch.float64))
        for _ in self.gold:
            row, column = divmod(int(overlaps.argmax()), len(self.gold))
            if not overlaps[row, column] >= HIT_IOU:
                return False
            overlaps[row], overlaps[:, column] = -1, -1
        return True


def generalised_scores(expressions: Sequence[Expression]) -> dict[str, float]:
    """Some must have a target, and some none."""
    return {
        "precision": fmean(one.is_exact for one in expressions),
        "no_target_accuracy": fmean(not one.found for one in expressions if not one.gold),
        "target_accuracy": fmean(bool(one.found) for one in expressions if one.gold),
    }
