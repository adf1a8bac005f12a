"""From scores to ranked boxes."""

from typing import NamedTuple

import torch

from grounding.batch import Batch
from grounding.boxes import Box, apply_offsets
from grounding.model.grounder import Chains, Scores

RANKS = 10


class Ranking(NamedTuple):
    """One phrase's answer.

    Attributes:
        boxes: the decoded box, and then the others by falling marginal.
        probabilities: the marginal of each.
        emission_box: what ε alone would have chosen.
    """

    boxes: list[Box]
    probabilities: list[float]
    emission_box: Box

    def in_pixels(self, width: float, height: float) -> "Ranking":
        def scaled(box: Box) -> Box:
            left, top, right, bottom = (round(x * side, 2) for x, side in zip(box, (width, height) * 2, strict=True))
            return left, top, right, bottom

        return Ranking([scaled(box) for box in self.boxes], self.probabilities, scaled(self.emission_box))


@torch.no_grad()
def decode(batch: Batch, scores: Scores, decoder: str) -> list[Ranking]:
    """Rank each phrase's candidates, in the unit frame.

    Args:
        decoder: "viterbi" for the best path, or "smoothing" for each phrase's largest marginal.
    """
    chains = Chains(batch, scores)
    marginals = chains.pack(chains.crf.marginals())
    chosen = chains.pack(chains.crf.viterbi()[0]) if decoder == "viterbi" else marginals.argmax(1)
    mask = batch.candidates.mask
    order = marginals.masked_fill(~mask, -1).scatter(1, chosen[:, None], 2).argsort(dim=1, descending=True, stable=True)
    order = order[:, :RANKS]

    boxes = batch.candidates.boxes
    boxes = (boxes if scores.offsets is None else apply_offsets(boxes, scores.offsets)).clamp(0, 1)
    rows = torch.arange(len(boxes), device=boxes.device)
    columns = (
        boxes[rows[:, None], order],
        marginals.gather(1, order).clamp_max(1),
        boxes[rows, scores.emissions.argmax(1)],
    )
    return [
        Ranking(ranked[:count], probabilities[:count], emission_box)
        for ranked, probabilities, emission_box, count in zip(
            *(column.tolist() for column in columns), mask.sum(1).tolist(), strict=True
        )
    ]
