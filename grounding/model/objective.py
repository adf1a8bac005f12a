"""The training loss: the KL to q, and box regression."""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from grounding.batch import Batch, Gold
from grounding.boxes import HIT_IOU, encode_offsets
from grounding.crf import soft_label_loss
from grounding.model.grounder import Chains, Scores
from grounding.model.targets import hard_targets, soft_targets


class Losses(NamedTuple):
    """Each is a mean over the batch's phrases."""

    total: Tensor
    labels: Tensor
    regression: Tensor


class Objective(NamedTuple):
    """The label rule changes q and nothing else: the same phrases train, and the same boxes regress.

    Attributes:
        labels: "soft" or "hard".
        regression_beta: the offset error at which smooth L1 turns from square to linear.
    """

    labels: str
    regression_weight: float
    regression_beta: float

    def __call__(self, batch: Batch, scores: Scores, gold: Gold) -> Losses:
        chains = Chains(batch, scores)
        targets = soft_targets(gold.iou, HIT_IOU) if self.labels == "soft" else hard_targets(gold.iou)
        labels = soft_label_loss(chains.crf, chains.pad(targets)).sum() / len(targets)
        regression = labels.new_zeros(())
        if scores.offsets is not None:
            good = gold.iou >= HIT_IOU
            wanted = encode_offsets(batch.candidates.boxes[good], gold.boxes[good])
            regression = functional.smooth_l1_loss(scores.offsets[good], wanted, beta=self.regression_beta)
        return Losses(labels + self.regression_weight * regression, labels, regression)
