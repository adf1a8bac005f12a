"""Absence inside the CRF. Each phrase has one more label, the last: nowhere.

A phrase is present with one less the marginal of that label. "Without a hat" conditions on it, and a description holds
with the joint probability of its parts. All three are exact inference in one chain.
"""

import torch
from torch import Tensor
from torch.nn import functional

from grounding.model.chains import Chains
from grounding.structures.batch import Batch, Scores

# The log odds, before the photo is seen, that what a caption denies is indeed not there.
_DENIAL_IS_TRUE = 1.5


def mean_fit(emissions: Tensor, transitions: Tensor, edges: Tensor) -> Tensor:
    """[E] log of the mean of exp τ, over pairs that are drawn by ε alone."""
    places = emissions.log_softmax(1)
    return (places[edges, :, None] + transitions + places[edges + 1, None]).flatten(1).logsumexp(1)


def with_nowhere(batch: Batch, scores: Scores, presence: Tensor, denied: Tensor) -> Scores:
    """ε and τ over K + 1 labels, from [P] `presence` logits and [P] flags.

    The network's ε and τ say where, and their levels mean nothing. So ε is normalised and shares out the presence. τ is
    measured from its mean, and is 0 to and from nowhere. An edge then says whether only through its `links`.
    """
    somewhere, nowhere = (functional.logsigmoid(sign * presence)[:, None] for sign in (1, -1))
    emissions = torch.cat([scores.emissions.log_softmax(1) + somewhere, nowhere], 1)
    if scores.transitions is None:
        return Scores(emissions)
    edges = batch.edges()
    level = mean_fit(scores.emissions, scores.transitions, edges) - (0 if scores.links is None else scores.links)
    transitions = functional.pad(scores.transitions - level[:, None, None], (0, 1, 0, 1))

    # A denial's edge is made p(next | previous). Given nowhere, each previous box then pays for what it does have.
    denials = denied[edges + 1].nonzero()[:, 0]
    pairs = transitions[denials]
    pairs = pairs - (pairs + emissions[edges[denials] + 1, None]).logsumexp(2, keepdim=True)
    untrue = functional.pad(torch.full_like(pairs[:, :-1, :-1], _DENIAL_IS_TRUE), (0, 1, 0, 1))
    return Scores(emissions, transitions.index_copy(0, denials, pairs - untrue))


def allowed(gone: Tensor, labels: int) -> Tensor:
    """[P, labels]: nowhere for the phrases that are `gone`, and every other label for the rest."""
    return (torch.arange(labels, device=gone.device) == labels - 1) == gone[:, None]


def given(batch: Batch, scores: Scores, whole: Scores, gone: Tensor) -> Scores:
    """The network's `scores`, given which phrases are nowhere in the `whole` chain. Those then move no other."""
    if scores.transitions is None or whole.transitions is None:
        return scores
    edges = batch.edges()
    transitions = scores.transitions.where(~gone[edges + 1, None, None], whole.transitions[:, :-1, -1:])
    return scores._replace(transitions=transitions.masked_fill(gone[edges, None, None], 0))


def less_the_gone(batch: Batch, scores: Scores, gone: Tensor) -> Scores:
    """The scores of `given`, as a chain of the other phrases alone, with the same distribution over their boxes."""
    rows, edges = (~gone).nonzero()[:, 0], batch.edges()
    emissions, transitions = scores.emissions, scores.transitions
    if transitions is not None:
        emissions = emissions.index_add(0, edges, transitions[:, :, 0] * gone[edges + 1, None])
        starts = rows[:-1][batch.captions[rows[:-1]] == batch.captions[rows[1:]]]
        transitions = transitions[torch.searchsorted(edges, starts)] * ~gone[starts + 1, None, None]
    by_phrase = scores._replace(emissions=emissions, transitions=None, links=None)
    return Scores._make(None if part is None else part[rows] for part in by_phrase)._replace(transitions=transitions)


def nowhere_loss(batch: Batch, whole: Scores, gone: Tensor) -> Tensor:
    """-log p(just these phrases are nowhere), for each phrase. With the KL of the rest, it is the whole chain's KL."""
    known = whole._replace(emissions=whole.emissions.masked_fill(~allowed(gone, whole.emissions.shape[1]), -torch.inf))
    free, bound = (Chains(batch, scores).crf.log_partition().sum() for scores in (whole, known))
    return (free - bound) / len(gone)


def holds(chains: Chains, describes: Tensor, denied: Tensor) -> Tensor:
    """[P] probability that a phrase is somewhere, and that each phrase that goes on to describe it is as it says."""
    marginals = chains.crf.marginals()
    as_said, describes = chains.pad(allowed(denied, marginals.shape[2])), chains.pad(describes)
    # For each label of a phrase, the probability that the descriptions after it hold.
    rest = torch.ones_like(marginals)
    if describes.any():
        steps = chains.crf.pair_marginals() / marginals[:, :-1, :, None].clamp_min(1e-30)
        for place in reversed(range(1, marginals.shape[1])):
            onwards = (steps[:, place - 1] * (as_said[:, place] * rest[:, place])[:, None]).sum(2)
            rest[:, place - 1] = onwards.where(describes[:, place, None], 1)
    somewhere = chains.pack(marginals * rest)[:, :-1].sum(1)
    return (somewhere / chains.pack(marginals).sum(1)).clamp(0, 1)
