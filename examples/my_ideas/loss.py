from typing import Any

from torch import Tensor

from grounding.model import Batch, Chains, Gold, Scores, SoftLabelLoss


class Confident(SoftLabelLoss):
    """Our loss, and a penalty on the entropy of p."""

    def __init__(self, weight: float = 0.1, **settings: Any) -> None:
        super().__init__(**settings)
        self.weight = weight

    def __call__(self, batch: Batch, scores: Scores, gold: Gold, targets: Tensor) -> dict[str, Tensor]:
        terms = super().__call__(batch, scores, gold, targets)
        entropy = Chains(batch, scores).crf.entropy().sum() / len(targets)
        return terms | {"entropy": entropy, "total": terms["total"] + self.weight * entropy}
