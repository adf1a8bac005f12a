"""One variable for each entity, however often the text names it.

The network scores each sentence on its own. Phrases are then grouped into entities, and a second CRF has a node for
each: its ε gathers those of the entity's mentions, and its τ those of their edges. They all get that node's answer.
"""

import heapq
from collections import defaultdict
from typing import NamedTuple

import torch
from torch import Tensor

from grounding.crf import TreeCRF
from grounding.model.grounder import Decoded
from grounding.model.pins import ABSENT, FREE, Conditioned
from grounding.structures.batch import Batch, Coreference, Scores
from grounding.structures.boxes import iou

_LIKELIEST = 6
# The photo adds SLOPE * log(FLOOR + the chance that two phrases' boxes agree) + LEVEL to their log odds of coreference.
_SLOPE, _FLOOR, _LEVEL = 1.0, 0.05, 1.5
# However sure a mention is, it leaves this chance to any other box.
_DOUBT = 0.02
# Mentions read one detector, so the evidence of n of them counts as n to this power.
_INDEPENDENCE = 0.5
# What it costs "a man" and "another man" to have one box.
_REPULSION = 6.0


def _agreement(boxes: Tensor, others: Tensor) -> Tensor:
    """How far two boxes stand for one thing: a ramp around the IoU of a hit."""
    return ((iou(boxes, others) - 0.3) / 0.4).clamp(0, 1)


def _likeliest(alone: Decoded, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The [R, few] marginals of these phrases' best candidates, and their [R, few, 4] boxes."""
    mass, columns = alone.marginals[rows].topk(min(_LIKELIEST, alone.marginals.shape[1]))
    return mass, alone.boxes[rows[:, None], columns]


def _agreements(alone: Decoded, row: int, others: Tensor) -> Tensor:
    """The chance that a phrase and each of the others, grounded apart, land on one thing."""
    mass, boxes = _likeliest(alone, torch.cat([others.new_tensor([row]), others]))
    return (mass[0] @ _agreement(boxes[0], boxes[1:].flatten(0, 1))).view_as(mass[1:]).mul(mass[1:]).sum(1)


def group(coreference: Coreference, alone: Decoded, apart: Tensor, pins: Tensor | None) -> Tensor:
    """[P], the first mention of each phrase's entity. A phrase joins the entity whose mentions it fits best on average.

    Args:
        alone: each sentence as the network decodes it.
        apart: [P], phrases that name no entity of the photo, as "a hat" does in "without a hat".
        pins: two phrases that a person has pinned stay two entities.
    """
    first = torch.arange(len(apart), device=apart.device)
    is_pinned = torch.zeros_like(apart) if pins is None else pins != FREE
    for row in (~apart).nonzero()[:, 0].tolist():
        distances = (coreference.odds[row] > -torch.inf).nonzero()[:, 0]
        earlier = row - 1 - distances
        usable = ~apart[earlier] & ~(is_pinned[row] & is_pinned[first[earlier]])
        if usable.any():
            earlier, odds = earlier[usable], coreference.odds[row, distances[usable]]
            odds = odds + _SLOPE * (_FLOOR + _agreements(alone, row, earlier)).log() + _LEVEL
            entities, owners = first[earlier].unique(return_inverse=True)
            means = odds.new_zeros(len(entities)).scatter_reduce(0, owners, odds, "mean", include_self=False)
            if means.max() > 0:
                first[row] = entities[means.argmax()]
                is_pinned[first[row]] |= is_pinned[row]
    return first


def spread_absence(pins: Tensor, entities: Tensor) -> Tensor:
    return pins.masked_fill(torch.isin(entities, entities[pins == ABSENT]), ABSENT)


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


def _forest(weights: dict[tuple[int, int], float], nodes: int) -> list[int]:
    """The parents in a spanning forest of the greatest weight, by Prim's algorithm."""
    neighbours = defaultdict(list)
    for (one, other), weight in weights.items():
        neighbours[one].append((-weight, one, other))
        neighbours[other].append((-weight, other, one))
    parents: dict[int, int] = {}
    for root in range(nodes):
        waiting = [(0.0, -1, root)]
        while waiting:
            _, parent, node = heapq.heappop(waiting)
            if node not in parents:
                parents[node] = parent
                for edge in neighbours[node]:
                    heapq.heappush(waiting, edge)
    return [parents[node] for node in range(nodes)]


def _entity_crf(emissions: Tensor, ends: Tensor, transitions: Tensor) -> TreeCRF:
    """Of edges between the [E, 2] `ends`. Those that join the same two nodes become one.

    An edge that would close a cycle is left out. Those in which τ varies most among the likely boxes are kept first.
    """
    edges = defaultdict(list)
    for (one, other), pairs in zip(ends.tolist(), transitions, strict=True):
        if one != other:
            edges[min(one, other), max(one, other)].append(pairs if one < other else pairs.T)
    joined = {pair: torch.stack(own).sum(0) / len(own) ** (1 - _INDEPENDENCE) for pair, own in edges.items()}
    chances, weights = emissions.softmax(1), {}
    for (one, other), pairs in joined.items():
        mean = chances[one] @ pairs @ chances[other]
        weights[one, other] = float(chances[one] @ (pairs - mean).square() @ chances[other])
    parents, labels = _forest(weights, len(emissions)), emissions.shape[1]
    kept = [
        joined[parent, node] if parent < node else joined[node, parent].T
        for node, parent in enumerate(parents)
        if parent >= 0
    ]
    stacked = torch.stack(kept) if kept else emissions.new_zeros(0, labels, labels)
    return TreeCRF(emissions, stacked, ends.new_tensor(parents))


def _leader(alone: Decoded, nouns: Tensor) -> Tensor:
    """The mention whose box the others agree with most."""
    mass, boxes = _likeliest(alone, nouns)
    return nouns[(_agreement(alone.boxes[nouns, alone.chosen[nouns]], boxes.flatten(0, 1)) @ mass.flatten()).argmax()]


def merge(
    batch: Batch, chain: Conditioned, alone: Decoded, entities: Tensor, pins: Tensor | None, decoder: str
) -> Merged:
    """`chain` and `alone` are each sentence's own, given the pins."""
    assert batch.coreference is not None
    scores, mask, boxes = chain.to_decode, batch.candidates.mask, alone.boxes
    leaders, present, emissions = entities.clone(), chain.present.clone(), scores.emissions.clone()
    for entity in (torch.bincount(entities) > 1).nonzero()[:, 0]:
        rows = (entities == entity).nonzero()[:, 0]
        nouns = rows[~batch.coreference.pronouns[rows]]
        fixed = rows[:0] if pins is None else rows[pins[rows] != FREE]
        leaders[rows] = leader = fixed[0] if len(fixed) else _leader(alone, nouns)
        present[rows] = chain.present[leader] if len(fixed) else chain.present[nouns].logit(1e-6).mean().sigmoid()
        others = nouns[nouns != leader]
        agreement = _agreement(boxes[leader].expand(len(others), -1, -1), boxes[others])
        evidence = ((agreement @ scores.emissions[others].softmax(1)[:, :, None])[:, :, 0] + _DOUBT).log().sum(0)
        emissions[leader] = (emissions[leader] + evidence) / (len(others) + 1) ** (1 - _INDEPENDENCE)

    ends = leaders[batch.coreference.rivals]
    pairs, transitions = -_REPULSION * _agreement(boxes[ends[:, 0]], boxes[ends[:, 1]]), scores.transitions
    if transitions is not None:
        # Each of the leader's candidates takes the τ of the mention's own that is nearest.
        nearest = (iou(boxes[leaders], boxes) + mask[:, None]).argmax(2)
        is_leader = leaders == torch.arange(len(leaders), device=mask.device)
        nearest[is_leader] = torch.arange(mask.shape[1], device=mask.device)
        edges = torch.arange(len(transitions), device=mask.device)[:, None, None]
        transitions = transitions[edges, nearest[batch.edges(), :, None], nearest[batch.children(), None]]
        ends = torch.cat([ends, leaders[torch.stack([batch.edges(), batch.children()], 1)]])
        pairs = torch.cat([pairs, transitions])

    crf = _entity_crf(emissions, ends, pairs)
    marginals = crf.marginals()
    chosen = crf.viterbi()[0] if decoder == "viterbi" else marginals.argmax(1)
    is_shared = torch.bincount(leaders, minlength=len(leaders)) > 1
    return Merged(
        leaders,
        batch._replace(candidates=batch.candidates.of(leaders)),
        scores._replace(emissions=emissions.where(is_shared[:, None], chain.scores.emissions))
        .of(leaders)
        ._replace(transitions=transitions),
        Decoded(chosen[leaders], marginals[leaders], alone.boxes[leaders]),
        present,
    )
