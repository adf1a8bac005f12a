"""Order: how many of its kind lie to each side of a candidate. "The second from the left" has one to its left."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from grounding.model.grounder import Vectors
from grounding.regions.cues import CUES
from grounding.structures.batch import Batch, Candidates, Gold, Scores
from grounding.structures.boxes import HIT_IOU, centres_and_sides, iou

_PEERS = 7
_COUNTS = 4
# Left, above and smaller, and their opposites.
_DIRECTIONS = 6
_HEAD_LOGIT = CUES.index("head_logit_below_best")


def log_evidence(chances: Tensor) -> Tensor:
    """The floor keeps one missed or stray thing from ruling an answer out."""
    return (chances + 0.02).log()


def sameness(boxes: Tensor, others: Tensor) -> Tensor:
    """[P, K, K] from 0 to 1: whether two boxes show one thing."""
    return ((iou(boxes, others) - 0.3) / 0.25).clamp(0, 1)


def distinct_peers(boxes: Tensor, chances: Tensor) -> tuple[Tensor, Tensor]:
    """[P, K, M] chance that each of the M likeliest distinct things is another than the candidate, and their rows."""
    same = sameness(boxes, boxes)
    outdone = (same * (chances[:, None] > chances[:, :, None])).amax(2)
    chances, rows = (chances * (1 - outdone)).topk(min(_PEERS, boxes.shape[1]))
    return chances[:, None] * (1 - same.gather(2, rows[:, None].expand(-1, boxes.shape[1], -1))), rows


@torch.no_grad()
def counts_beyond(boxes: Tensor, chances: Tensor) -> Tensor:
    """[_COUNTS, _DIRECTIONS, P, K]: the chance of just 0, 1, ... other things that way. `chances` is [P, K]."""
    others, rows = distinct_peers(boxes, chances)
    centres, sides = centres_and_sides(boxes)
    measures = torch.cat([centres, sides.prod(2, keepdim=True)], 2).movedim(2, 0)
    before = measures.gather(2, rows.expand(3, -1, -1))[:, :, None] < measures[..., None]
    counts = boxes.new_zeros(_COUNTS, _DIRECTIONS, *chances.shape)
    counts[0] = 1
    for is_there in (torch.cat([before, ~before]) * others).movedim(3, 0).contiguous():
        moving = counts * is_there
        counts -= moving
        counts[1:] += moving[:-1]
    return counts


class Counts(NamedTuple):
    """The head's scores.

    Attributes:
        peers: [P, K] logit that a candidate is one thing of the phrase's kind, whether or not it is the one meant.
        picks: [P, counts, directions] probability that the phrase means the thing with so many peers that way.
        beyond: [P, K, counts] probability that a candidate has so many peers in the direction that the phrase picks.
    """

    peers: Tensor
    picks: Tensor
    beyond: Tensor

    def loss_terms(self, batch: Batch, gold: Gold, regression_weight: float, beta: float) -> dict[str, Tensor]:
        peers = peer_loss(self.peers, gold.peer_iou, batch.candidates.mask)
        return {"peers": peers, "picks": pick_loss(self.picks, batch.candidates, gold)}


class CountingHead(nn.Module):
    """Finds the things of a phrase's kind among its candidates. The phrase then picks a direction and a count.

    It picks the two apart, so "third" is learnt from every direction, and "from the left" from every count.
    """

    def __init__(self, phrase_size: int, candidate_size: int) -> None:
        super().__init__()
        self.peers = nn.Sequential(nn.Linear(candidate_size, candidate_size), nn.ReLU(), nn.Linear(candidate_size, 1))
        self.choices = nn.Sequential(
            nn.Linear(phrase_size, phrase_size), nn.GELU(), nn.Linear(phrase_size, _COUNTS + _DIRECTIONS + 3)
        )

    def forward(self, scores: Scores, batch: Batch, vectors: Vectors) -> Scores:
        """With its evidence added to ε."""
        phrases, fused, candidates = vectors.phrases, vectors.fused, batch.candidates
        peers = self.peers(fused)[:, :, 0].float()
        if candidates.cues.shape[2]:
            peers = peers + candidates.cues[:, :, _HEAD_LOGIT]
        chances = peers.detach().sigmoid() * candidates.mask
        counts = counts_beyond(candidates.boxes, chances)
        count, direction, weights = self.choices(phrases).float().T[:, :, None].split([_COUNTS, _DIRECTIONS, 3])
        count, direction = (3 * count).softmax(0), (3 * direction).softmax(0)
        beyond = (direction * counts).sum(1)
        as_picked = (count * beyond).sum(0)
        in_the_middle = (counts[1:, 0] * counts[1:, _DIRECTIONS // 2]).sum(0)
        evidence = log_evidence(torch.stack([as_picked, in_the_middle, chances]))
        emissions = scores.emissions + (functional.softplus(weights - 2) * evidence).sum(0)
        picks = (count[:, None] * direction)[..., 0].movedim(2, 0)
        return scores._replace(emissions=emissions).with_extra("counts", Counts(peers, picks, beyond.movedim(0, 2)))


def peer_loss(peers: Tensor, peer_iou: Tensor, mask: Tensor) -> Tensor:
    """Over the phrases whose peers are known."""
    known, hits = peer_iou.any(1, keepdim=True), ((peer_iou - 0.4) / 0.25).clamp(0, 1)
    return (
        functional.binary_cross_entropy_with_logits(peers, hits, (mask & known).float(), reduction="sum")
        / len(hits)
        / 4
    )


def pick_loss(picks: Tensor, candidates: Candidates, gold: Gold) -> Tensor:
    """-log p(a count and a direction that are true of the answer), where it is one among known peers.

    The CRF's loss alone is slow to teach this: no direction helps until its count is right, and no count until then.
    """
    rows = ((gold.peer_iou.amax(1) >= HIT_IOU) & ~gold.several).nonzero()[:, 0]
    overlaps = gold.peer_iou[rows]
    # Of a peer's near-duplicates, the closest stands for it.
    counts = counts_beyond(candidates.boxes[rows], 0.99 * (overlaps >= HIT_IOU) + 0.01 * overlaps)
    true = counts[:, :, torch.arange(len(rows), device=rows.device), gold.iou[rows].argmax(1)].movedim(2, 0)
    return -((picks[rows] * true).sum((1, 2)) + 1e-3).log().sum() / len(picks)
