"""From the decoded path to each phrase's ranked boxes, its instances and its reasons."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from grounding.model.extensions.instances import instances_within
from grounding.model.extensions.voting import vote
from grounding.model.grounder import Decoded
from grounding.model.pins import Conditioned
from grounding.structures.batch import Batch, Candidates, Scores
from grounding.structures.boxes import HIT_IOU, Box, enclosing, in_pixels, iou, overlap

RANKS = 10


class Decoding(NamedTuple):
    """The `model.*` settings that act after the network."""

    decoder: str
    voting: bool
    voting_iou: float
    absent_below: float
    null_label: bool = True
    present_prior: float = 0.5


class Reasons(NamedTuple):
    """What decided a phrase, over its K real candidates.

    Attributes:
        boxes: [K, 4] in the unit frame, after regression.
        chosen: the decoded candidate.
        transitions: [its parent's K, K] τ, if there is one.
        back: how many phrases before it that parent is.
        follows: it has taken the answer of an earlier mention.
        candidates: its one row of the batch's.
    """

    boxes: Tensor
    emissions: Tensor
    marginals: Tensor
    chosen: int
    transitions: Tensor | None
    back: int = 1
    follows: bool = False
    candidates: Candidates | None = None


class Ranking(NamedTuple):
    """One phrase's answer.

    Attributes:
        boxes: the decoded box, and then the others by falling marginal.
        probabilities: the marginal of each.
        emission_box: what ε alone would have chosen, if that is somewhere else.
        several: the box and probability of each thing, surest first, if the phrase names more than one.
        present: the probability that the photo shows the phrase, as the phrases after it describe it.
        doubtful_negation: the caption negates something here, and no edge could carry that.
    """

    boxes: list[Box]
    probabilities: list[float]
    emission_box: Box | None
    several: Sequence[tuple[Box, float]] = ()
    present: float = 1.0
    reasons: Reasons | None = None
    doubtful_negation: bool = False

    @property
    def instances(self) -> Sequence[tuple[Box, float]]:
        return self.several or [(self.boxes[0], self.probabilities[0])]

    def ranked(self, protocol: str) -> list[Box]:
        """The boxes that a protocol scores. Any-box takes the instances first."""
        return self.boxes if protocol == "merged" else [*(box for box, _ in self.several), *self.boxes][:RANKS]

    def in_pixels(self, width: float, height: float) -> "Ranking":
        return self._replace(
            boxes=[in_pixels(box, width, height) for box in self.boxes],
            emission_box=self.emission_box and in_pixels(self.emission_box, width, height),
            several=[(in_pixels(box, width, height), probability) for box, probability in self.several],
        )


@torch.no_grad()
def rank(
    batch: Batch, conditioned: Conditioned, decoded: Decoded, decoding: Decoding, explain: bool = False
) -> list[Ranking]:
    """Each phrase's answer, in the unit frame."""
    chosen, _, boxes = decoded
    scores = conditioned.scores
    ranked, probabilities, counts = _ranked(decoded, batch.candidates.mask, decoding)

    rows, unchained = torch.arange(len(boxes), device=boxes.device), scores.emissions.argmax(1)
    emission_boxes = boxes[rows, unchained]
    moved = (unchained != chosen) & (iou(emission_boxes[:, None], boxes[rows, chosen, None])[:, 0, 0] < HIT_IOU)
    columns = (ranked, probabilities, counts, emission_boxes, moved, conditioned.present, conditioned.in_doubt)
    rankings = [
        Ranking(
            own[:count], shares[:count], emission_box if elsewhere else None, present=present, doubtful_negation=doubt
        )
        for own, shares, count, emission_box, elsewhere, present, doubt in zip(
            *map(Tensor.tolist, columns), strict=True
        )
    ]
    if "instances" in scores.extras:
        is_stated = (
            scores.extras["numbers"].is_stated.tolist() if "numbers" in scores.extras else [False] * len(rankings)
        )
        for row, several in instances_within(ranked[:, 0], batch.candidates, scores.extras).items():
            first, *others = rankings[row].boxes
            around = enclosing([box for box, _ in several])
            # The decoded box grows to hold them whole, unless their number has led to other things than it holds.
            if not is_stated[row] or overlap(first, around) >= HIT_IOU:
                around = enclosing([first, around])
            rankings[row] = rankings[row]._replace(boxes=[around, *others], several=several)
    if explain:
        reasons = _reasons(batch, scores, decoded)
        rankings = [ranking._replace(reasons=own) for ranking, own in zip(rankings, reasons, strict=True)]
    return rankings


def _ranked(decoded: Decoded, free: Tensor, decoding: Decoding) -> tuple[Tensor, ...]:
    """[P, RANKS, 4] boxes starting from the decoded one, their [P, RANKS] probabilities, and [P] how many are real."""
    leader, marginals, boxes = decoded
    rows, labels = (torch.arange(size, device=boxes.device) for size in marginals.shape)
    ranked, shares = [], []
    for _ in range(RANKS):
        box, absorbed = boxes[rows, leader], labels == leader[:, None]
        mass = marginals.clamp_min(1e-20) * free
        if decoding.voting:
            box, absorbed = vote(leader, boxes, mass, decoding.voting_iou)
        ranked.append(box)
        shares.append((mass * absorbed).sum(1))
        free = free & ~absorbed
        leader = marginals.masked_fill(~free, -1).argmax(1)
    probabilities = torch.stack(shares, 1).clamp_max(1)
    order = torch.cat([probabilities[:, :1] + 2, probabilities[:, 1:]], 1).argsort(dim=1, descending=True, stable=True)
    return (
        torch.stack(ranked, 1)[rows[:, None], order].clamp(0, 1),
        probabilities.gather(1, order),
        (probabilities > 0).sum(1),
    )


def _reasons(batch: Batch, scores: Scores, decoded: Decoded) -> list[Reasons]:
    chosen, marginals, boxes = decoded
    columns = [mask.nonzero()[:, 0] for mask in batch.candidates.mask.cpu()]
    into, parents = {}, batch.parents().tolist()
    if scores.transitions is not None:
        for child, pairs in zip(batch.children().tolist(), scores.transitions.cpu(), strict=True):
            into[child] = pairs[columns[parents[child]]][:, columns[child]]
    candidates = Candidates(*(part.cpu() for part in batch.candidates))
    rows = zip(boxes.cpu(), scores.emissions.cpu(), marginals.cpu(), chosen.tolist(), columns, strict=True)
    return [
        Reasons(
            *(own[real], emissions[real], shares[real], int((real < pick).sum()), into.get(row), row - parents[row]),
            candidates=candidates.of(torch.tensor([row])),
        )
        for row, (own, emissions, shares, pick, real) in enumerate(rows)
    ]
