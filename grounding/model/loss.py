"""The loss: the paper's KL(q ‖ p) and box regression, and then the terms of any extensions."""

from collections.abc import Mapping
from typing import Protocol

from torch import Tensor

from grounding.model.extensions.voting import voting_loss
from grounding.model.grounder import label_loss
from grounding.model.regression import regression_loss
from grounding.model.targets import HardTargets
from grounding.structures.batch import Batch, Gold, Scores


class Loss(Protocol):
    """What `loss._target_` names."""

    def __call__(self, batch: Batch, scores: Scores, gold: Gold, targets: Tensor) -> Mapping[str, Tensor]:
        """Named scalars. "total" is minimised, and each is logged as train/loss_NAME. `targets` is [P, K] q."""


class PaperLoss:
    """The arguments are the `model.*` settings of those names."""

    def __init__(self, regression_weight: float, regression_beta: float, regressed: str = "hits") -> None:
        self.regression_weight, self.regression_beta, self.regressed = regression_weight, regression_beta, regressed

    def __call__(self, batch: Batch, scores: Scores, gold: Gold, targets: Tensor) -> dict[str, Tensor]:
        labels = self.labels(batch, scores, targets)
        regression = self.regression(batch, scores.offsets, gold.iou * self._regressed(gold, targets), gold.boxes)
        return {"total": labels + self.regression_weight * regression, "labels": labels, "regression": regression}

    def labels(self, batch: Batch, scores: Scores, targets: Tensor) -> Tensor:
        return label_loss(batch, scores, targets)

    def regression(self, batch: Batch, offsets: Tensor | None, iou: Tensor, boxes: Tensor) -> Tensor:
        return regression_loss(batch.candidates.boxes, offsets, iou, boxes, self.regression_beta)

    def _regressed(self, gold: Gold, targets: Tensor) -> Tensor:
        """[P, K]: the candidates that may be regressed. In the authors' code they are those that q gives mass."""
        if self.regressed == "best":
            return HardTargets()(gold.iou) > 0
        return (targets if self.regressed == "targets" else gold.iou) > 0


class SoftLabelLoss(PaperLoss):
    """The paper's loss, and the terms of each extension that is switched on."""

    def __init__(
        self, regression_weight: float, regression_beta: float, voting_weight: float = 0.0, regressed: str = "hits"
    ) -> None:
        super().__init__(regression_weight, regression_beta, regressed)
        self.voting_weight = voting_weight

    def __call__(self, batch: Batch, scores: Scores, gold: Gold, targets: Tensor) -> dict[str, Tensor]:
        terms = super().__call__(batch, scores, gold, targets)
        for extra in scores.extras.values():
            for name, term in extra.loss_terms(batch, gold, self.regression_weight, self.regression_beta).items():
                terms |= {name: term, "total": terms["total"] + term}
        if self.voting_weight:
            voting = voting_loss(batch, scores, gold)
            terms |= {"voting": voting, "total": terms["total"] + self.voting_weight * voting}
        return terms
