"""The paper's loss: KL(q ‖ p), and box regression."""

from collections.abc import Mapping
from typing import Protocol

from torch import Tensor
from torch.nn import functional

from grounding.crf import soft_label_loss
from grounding.model.chains import Chains
from grounding.model.targets import HardTargets
from grounding.structures.batch import Batch, Gold, Scores
from grounding.structures.boxes import HIT_IOU, encode_offsets


class Loss(Protocol):
    """What `loss._target_` names."""

    def __call__(self, batch: Batch, scores: Scores, gold: Gold, targets: Tensor) -> Mapping[str, Tensor]:
        """Named scalars. "total" is minimised, and each is logged as train/loss_NAME. `targets` is [P, K] q."""


class PaperLoss:
    """configs/model/default.yaml explains the arguments."""

    def __init__(self, regression_weight: float, regression_beta: float, regressed: str = "hits") -> None:
        self.regression_weight, self.regression_beta, self.regressed = regression_weight, regression_beta, regressed

    def __call__(self, batch: Batch, scores: Scores, gold: Gold, targets: Tensor) -> dict[str, Tensor]:
        labels = self.labels(batch, scores, targets)
        regression = self.regression(batch, scores.offsets, gold.iou * self._regressed(gold, targets), gold.boxes)
        return {"total": labels + self.regression_weight * regression, "labels": labels, "regression": regression}

    def labels(self, batch: Batch, scores: Scores, targets: Tensor) -> Tensor:
        """The KL, as a mean over the phrases."""
        chains = Chains(batch, scores)
        return soft_label_loss(chains.crf, chains.pad(targets)).sum() / len(targets)

    def regression(self, batch: Batch, offsets: Tensor | None, iou: Tensor, boxes: Tensor) -> Tensor:
        """Smooth L1, as a mean over the candidates that hit their gold `boxes`."""
        if offsets is None:
            return iou.new_zeros(())
        good = iou >= HIT_IOU
        wanted = encode_offsets(batch.candidates.boxes[good], boxes[good])
        errors = functional.smooth_l1_loss(offsets[good], wanted, reduction="sum", beta=self.regression_beta)
        return errors / max(wanted.numel(), 1)

    def _regressed(self, gold: Gold, targets: Tensor) -> Tensor:
        """[P, K]: the candidates that may be regressed. In the authors' code they are those that q gives mass."""
        if self.regressed == "best":
            return HardTargets()(gold.iou) > 0
        return (targets if self.regressed == "targets" else gold.iou) > 0
