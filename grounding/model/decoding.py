"""From scores to ranked boxes."""

from typing import NamedTuple

import torch
from torch import Tensor

from grounding.batch import Batch
from grounding.boxes import HIT_IOU, Box, apply_offsets, iou
from grounding.model.grounder import Chains, Scores

RANKS = 10


class Ranking(NamedTuple):
    """One phrase's answer.

    Attributes:
        boxes: the decoded box, and then the others by falling marginal.
        probabilities: the marginal of each.
        emission_box: what ε alone would have chosen, if that is somewhere else.
    """

    boxes: list[Box]
    probabilities: list[float]
    emission_box: Box | None

    def in_pixels(self, width: float, height: float) -> "Ranking":
        def scaled(box: Box) -> Box:
            left, top, right, bottom = (round(x * side, 2) for x, side in zip(box, (width, height) * 2, strict=True))
            return left, top, right, bottom

        elsewhere = scaled(self.emission_box) if self.emission_box else None
        return Ranking([scaled(box) for box in self.boxes], self.probabilities, elsewhere)


@torch.no_grad()
def decode(batch: Batch, scores: Scores, decoder: str, voting: bool) -> list[Ranking]:
    """Rank each phrase's candidates, in the unit frame.

    Args:
        decoder: "viterbi" for the best path, or "smoothing" for each phrase's largest marginal.
        voting: soft labels spread p over near-duplicates. With voting, a ranked candidate absorbs those that overlap
            it by 0.5: its box becomes their mean, weighted by marginal, and its probability their sum.
    """
    chains = Chains(batch, scores)
    marginals = chains.pack(chains.crf.marginals())
    chosen = chains.pack(chains.crf.viterbi()[0]) if decoder == "viterbi" else marginals.argmax(1)
    boxes = batch.candidates.boxes
    boxes = (boxes if scores.offsets is None else apply_offsets(boxes, scores.offsets)).clamp(0, 1)
    ranked, probabilities, counts = _rank(boxes, marginals, batch.candidates.mask, chosen, voting)

    rows, unchained = torch.arange(len(boxes), device=boxes.device), scores.emissions.argmax(1)
    emission_boxes = boxes[rows, unchained]
    moved = (unchained != chosen) & (iou(emission_boxes[:, None], boxes[rows, chosen, None])[:, 0, 0] < HIT_IOU)
    columns = (column.tolist() for column in (ranked, probabilities, counts, emission_boxes, moved))
    return [
        Ranking(own[:count], shares[:count], emission_box if elsewhere else None)
        for own, shares, count, emission_box, elsewhere in zip(*columns, strict=True)
    ]


def _rank(boxes: Tensor, marginals: Tensor, free: Tensor, leader: Tensor, voting: bool) -> tuple[Tensor, ...]:
    """[P, RANKS, 4] boxes starting from `leader`, their [P, RANKS] probabilities, and [P] how many are real."""
    rows, labels = (torch.arange(size, device=boxes.device) for size in marginals.shape)
    ranked, shares = [], []
    for _ in range(RANKS):
        box, voters = boxes[rows, leader], labels == leader[:, None]
        if voting:
            voters = voters | (iou(box[:, None], boxes)[:, 0] >= HIT_IOU)
        voters = voters & free
        weights = marginals.clamp_min(1e-20) * voters
        share = weights.sum(1)
        ranked.append((weights[:, :, None] * boxes).sum(1) / share[:, None] if voting else box)
        shares.append(share)
        free = free & ~voters
        leader = marginals.masked_fill(~free, -1).argmax(1)
    probabilities = torch.stack(shares, 1).clamp_max(1)
    order = torch.cat([probabilities[:, :1] + 2, probabilities[:, 1:]], 1).argsort(dim=1, descending=True, stable=True)
    return (
        torch.stack(ranked, 1)[rows[:, None], order].clamp(0, 1),
        probabilities.gather(1, order),
        (probabilities > 0).sum(1),
    )
