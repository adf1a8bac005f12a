"""One variable for each entity, however often the text names it.

The network scores each sentence on its own, and the phrases are then grouped into entities. A second CRF has a node for
each entity, which pools what its mentions believe and takes over their edges. They all get that node's answer.
"""

from collections import defaultdict
from typing import NamedTuple

import torch
from torch import Tensor

from grounding.crf import TreeCRF
from grounding.crf.tree import spanning_forest
from grounding.model.chains import as_trees
from grounding.model.extensions.voting import vote
from grounding.model.grounder import Decoded
from grounding.model.pins import ABSENT, FREE, Conditioned
from grounding.structures.batch import Batch, Coreference, Scores
from grounding.structures.boxes import HIT_IOU, iou

# The photo adds SLOPE * (one phrase's belief in the other's box - EVEN) to the text's log odds of coreference.
_SLOPE, _EVEN = 4.5, 0.65
# Boxes that overlap less than this stand for different things.
_NEAR_IOU = 0.3
# The least chance that a box keeps: in a sentence's marginals, and by what a repeated mention has or does.
_FLOOR, _DOUBT = 1e-4, 0.05
# What it costs "a man" and "another man" to have one box.
_REPULSION = 6.0


def _agreement(boxes: Tensor, others: Tensor) -> Tensor:
    """How far two boxes stand for one thing: a ramp around the IoU of a hit."""
    return ((iou(boxes, others) - _NEAR_IOU) / 0.4).clamp(0, 1)


def _answers(alone: Decoded) -> tuple[Tensor, Tensor]:
    """Each phrase's [P, 4] box, and its [P] probability."""
    boxes, absorbed = vote(alone.chosen, alone.boxes, alone.marginals.clamp_min(1e-20), _NEAR_IOU)
    return boxes, (alone.marginals * absorbed).sum(1)


def _belief(alone: Decoded, rows: Tensor, boxes: Tensor) -> Tensor:
    """[N, B], the marginal that each of N phrases gives to the place of each of its [N, B, 4] boxes."""
    return (_agreement(boxes, alone.boxes[rows]) @ alone.marginals[rows, :, None])[:, :, 0]


def group(coreference: Coreference, alone: Decoded, apart: Tensor, pins: Tensor | None) -> Tensor:
    """[P], the first mention of each phrase's entity. The two groups whose pairs have the best mean odds join first.

    Args:
        alone: each sentence as the network decodes it.
        apart: [P], phrases that name no entity of the photo, as "a hat" does in "without a hat".
        pins: two phrases that a person has pinned stay two entities.
    """
    later, distances = (coreference.odds > -torch.inf).nonzero().unbind(1)
    earlier, boxes = later - 1 - distances, _answers(alone)[0]
    beliefs = (_belief(alone, one, boxes[other, None])[:, 0] for one, other in ((later, earlier), (earlier, later)))
    seen = _SLOPE * (torch.maximum(*beliefs) - _EVEN)
    # Alone, "the man" has little to find its man by, so its box says less.
    odds = coreference.odds[later, distances] + seen.where(~coreference.repeats[later], seen / 3)
    usable = ~(apart[later] | apart[earlier])
    sums, counts = (odds.new_zeros(len(apart), len(apart)) for _ in range(2))
    for rows in ((later[usable], earlier[usable]), (earlier[usable], later[usable])):
        sums[rows], counts[rows] = odds[usable].clamp_min(-9), 1
    is_pinned = torch.zeros_like(apart) if pins is None else pins != FREE
    means = (sums / counts.clamp_min(1)).masked_fill(is_pinned[:, None] & is_pinned, 0)
    first = torch.arange(len(apart), device=apart.device)
    while means.max() > 0:
        one, other = sorted(divmod(int(means.argmax()), len(first)))
        first[first == other] = one
        is_pinned[one] |= is_pinned[other]
        for table in (sums, counts):
            table[one] = table[:, one] = table[one] + table[other]
            table[other] = table[:, other] = table[one, one] = 0
        means[one] = means[:, one] = (sums[one] / counts[one].clamp_min(1)).masked_fill(is_pinned[one] & is_pinned, 0)
        means[other] = means[:, other] = 0
    return first


def within(batch: Batch, scores: Scores, entities: Tensor, pins: Tensor | None) -> tuple[Scores, Tensor | None]:
    """An edge between two mentions of one entity says nothing, and a pin that one is absent holds for them all."""
    if scores.transitions is not None:
        is_loop = entities[batch.edges()] == entities[batch.children()]
        scores = scores._replace(transitions=scores.transitions.masked_fill(is_loop[:, None, None], 0))
    return scores, pins if pins is None else pins.masked_fill(torch.isin(entities, entities[pins == ABSENT]), ABSENT)


class Merged(NamedTuple):
    """A batch in which all the mentions of an entity have the candidates, the scores and the answer of one of them.

    Attributes:
        leaders: [P], that mention.
    """

    leaders: Tensor
    batch: Batch
    scores: Scores
    decoded: Decoded
    present: Tensor


class _Entity(NamedTuple):
    """The [K] `beliefs` are over the leader's candidates, and the [K, 4] `boxes` are those refined."""

    leader: Tensor
    beliefs: Tensor
    boxes: Tensor


def _pooled(alone: Decoded, answers: tuple[Tensor, Tensor], heard: Tensor, repeats: Tensor, below: Tensor) -> _Entity:
    """The `heard` mentions vote. The `repeats` add only the [P, K] evidence of what hangs `below` them."""
    boxes, sureness = (part[heard] for part in answers)
    overlaps = iou(boxes, boxes)
    best = (overlaps @ sureness).argmax()
    leader, weights = heard[best], sureness * (overlaps[best] >= HIT_IOU)
    own = alone.boxes[leader]

    votes = _belief(alone, heard, own.expand(len(heard), -1, -1))
    # The votes choose the place, and the leader's marginals choose among its near-duplicates there.
    beliefs = votes.mean(0) ** len(heard) * (alone.marginals[leader] + _FLOOR) / (votes[best] + _FLOOR)
    nearest = iou(own.expand(len(repeats), -1, -1), alone.boxes[repeats]).argmax(2)
    beliefs = (beliefs + _FLOOR).log() + (below[repeats].gather(1, nearest) + _DOUBT).log().sum(0)
    # The mean of the boxes that agree has a better extent than any one of them.
    shift = (weights @ boxes / weights.sum() - boxes[best]) * _agreement(own, boxes[best, None])
    return _Entity(leader, beliefs, (own + shift).clamp(0, 1))


def _entity_crf(emissions: Tensor, ends: Tensor, transitions: Tensor) -> TreeCRF:
    """Of edges between the [E, 2] `ends`. Those that join the same two nodes are averaged.

    An edge that would close a cycle is left out. Those in which τ varies most among the likely boxes are kept first.
    """
    edges = defaultdict(list)
    for (one, other), pairs in zip(ends.tolist(), transitions, strict=True):
        if one != other:
            edges[min(one, other), max(one, other)].append(pairs if one < other else pairs.T)
    joined = {pair: torch.stack(own).mean(0) for pair, own in edges.items()}
    chances, weights = emissions.softmax(1), {}
    for (one, other), pairs in joined.items():
        mean = chances[one] @ pairs @ chances[other]
        weights[one, other] = float(chances[one] @ (pairs - mean).square() @ chances[other])
    parents, labels = spanning_forest(weights, len(emissions)), emissions.shape[1]
    kept = [
        joined[parent, node] if parent < node else joined[node, parent].T
        for node, parent in enumerate(parents)
        if parent >= 0
    ]
    stacked = torch.stack(kept) if kept else emissions.new_zeros(0, labels, labels)
    return TreeCRF(emissions, stacked, ends.new_tensor(parents))


def _between_leaders(batch: Batch, boxes: Tensor, leaders: Tensor, pairs: Tensor) -> Tensor:
    """[E, K, K] scores of the edges. Each of a leader's candidates stands for the mention's own that is nearest."""
    rows, labels = (torch.arange(size, device=boxes.device) for size in boxes.shape[:2])
    nearest = (iou(boxes[leaders], boxes) + batch.candidates.mask[:, None]).argmax(2)
    nearest[leaders == rows] = labels
    return pairs[rows[: len(pairs), None, None], nearest[batch.edges(), :, None], nearest[batch.children(), None]]


def merge(
    batch: Batch, chain: Conditioned, alone: Decoded, entities: Tensor, pins: Tensor | None, decoder: str
) -> Merged:
    """`chain` and `alone` are each sentence's own, given the pins.

    A tree's distribution is the product of its marginals and of each edge's pointwise mutual information. So with those
    as ε and τ, a sentence's evidence is counted once, and a phrase moves only if an entity beside it does.
    """
    assert batch.coreference is not None
    sentences, answers, rivals = as_trees(batch, chain.to_decode), _answers(alone), batch.coreference.rivals
    leaders, present, boxes = entities.clone(), chain.present.clone(), alone.boxes.clone()
    emissions = (alone.marginals + _FLOOR).log()
    informations = (sentences.conditionals() + _FLOOR).log() - emissions[batch.children(), None]
    below = sentences.messages().masked_fill(~batch.candidates.mask, -torch.inf)
    below = (below - below.amax(1, keepdim=True)).exp()
    is_shared = torch.bincount(entities)[entities] > 1
    is_pooled = is_shared & ~torch.isin(entities, entities[:0] if pins is None else entities[pins != FREE])
    # Between two votes, an edge may only forbid. Otherwise it would reward the pair that its own sentence ruled out.
    between_votes = is_pooled[batch.edges()] & is_pooled[batch.children()]
    informations[between_votes] = informations[between_votes].clamp_max(0)
    for entity in entities[is_shared].unique():
        rows = (entities == entity).nonzero()[:, 0]
        repeats = batch.coreference.repeats[rows] & ~batch.coreference.repeats[rows].all()
        if pins is not None and len(fixed := rows[pins[rows] != FREE]):
            leaders[rows], present[rows] = fixed[0], chain.present[fixed[0]]
            continue
        leader, emissions[leader], boxes[leader] = _pooled(alone, answers, rows[~repeats], rows[repeats], below)
        leaders[rows], present[rows] = leader, chain.present[rows[~repeats]].logit(1e-6).mean().sigmoid()

    ends = leaders[torch.cat([rivals, torch.stack([batch.edges(), batch.children()], 1)])]
    repulsions = -_REPULSION * _agreement(*boxes[leaders[rivals]].unbind(1))
    pairs = torch.cat([repulsions, _between_leaders(batch, alone.boxes, leaders, informations)])
    crf = _entity_crf(emissions.masked_fill(chain.to_decode.emissions.isneginf(), -torch.inf), ends, pairs)
    marginals = crf.marginals()
    chosen = crf.viterbi()[0] if decoder == "viterbi" else marginals.argmax(1)

    # A sentence that shares nothing keeps its own answer to the last digit, whatever else is in the batch.
    is_tied = torch.isin(batch.captions, batch.captions[torch.cat([is_shared.nonzero()[:, 0], rivals.flatten()])])
    chosen, marginals = chosen.where(is_tied, alone.chosen), marginals.where(is_tied[:, None], alone.marginals)
    scores = chain.scores.of(leaders)
    if chain.scores.transitions is not None:
        scores = scores._replace(transitions=_between_leaders(batch, alone.boxes, leaders, chain.scores.transitions))
    decoded = Decoded(chosen[leaders], marginals[leaders], boxes[leaders])
    return Merged(leaders, batch._replace(candidates=batch.candidates.of(leaders)), scores, decoded, present)
