"""The default loss: the paper's, and a term for each of our additions that is switched on."""

from torch import Tensor

from grounding.model.loss import PaperLoss
from grounding.model.ours.counting import peer_loss, pick_loss
from grounding.model.ours.instances import instance_loss
from grounding.model.ours.voting import voting_loss
from grounding.structures.batch import Batch, Gold, Scores


class SoftLabelLoss(PaperLoss):
    """With no instance head and no `voting_weight`, it is the paper's loss."""

    def __init__(
        self, regression_weight: float, regression_beta: float, voting_weight: float = 0.0, regressed: str = "hits"
    ) -> None:
        super().__init__(regression_weight, regression_beta, regressed)
        self.voting_weight = voting_weight

    def __call__(self, batch: Batch, scores: Scores, gold: Gold, targets: Tensor) -> dict[str, Tensor]:
        terms = super().__call__(batch, scores, gold, targets)
        if scores.instances is not None:
            terms["instances"] = self.instances(batch, scores, gold)
            terms["total"] = terms["total"] + terms["instances"]
        if scores.peers is not None:
            terms["peers"] = peer_loss(scores.peers, gold.peer_iou, batch.candidates.mask)
            terms["total"] = terms["total"] + terms["peers"]
        if scores.picks is not None:
            terms["picks"] = pick_loss(scores.picks, batch.candidates, gold)
            terms["total"] = terms["total"] + terms["picks"]
        if self.voting_weight:
            terms["voting"] = self.voting(batch, scores, gold)
            terms["total"] = terms["total"] + self.voting_weight * terms["voting"]
        return terms

    def instances(self, batch: Batch, scores: Scores, gold: Gold) -> Tensor:
        refined = self.regression(batch, scores.instance_offsets, gold.instance_iou, gold.instance_boxes)
        return instance_loss(batch, scores, gold) + self.regression_weight / 2 * refined

    def voting(self, batch: Batch, scores: Scores, gold: Gold) -> Tensor:
        return voting_loss(batch, scores, gold)
