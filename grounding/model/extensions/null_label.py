"""Absence inside the CRF. Each phrase has one more label, the last: the null label, for "not in the photo".

A phrase is present with one less the marginal of that label. "Without a hat" conditions on it, and a description holds
with the joint probability of its parts. All three are exact inference in one CRF.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from grounding.crf import TreeCRF
from grounding.model.chains import Chains, as_trees
from grounding.model.extensions.negation import decided_roles, mean_fit, role_loss
from grounding.model.extensions.presence import detector_presence, presence_head, presence_logits, presence_loss
from grounding.model.pins import ABSENT, FREE, Conditioned, pinned
from grounding.structures.batch import Batch, LabelledBatch, Scores

# The log odds, before the photo is seen, that what a caption negates is indeed not there.
_NEGATION_IS_TRUE = 1.5
# The same for "there are no dogs", which speaks of the whole photo.
_ABSENCE_IS_TRUE = 3.0


def with_null_label(batch: Batch, scores: Scores, presence: Tensor, denied: Tensor) -> Scores:
    """ε and τ over K + 1 labels, from [P] `presence` logits and [P] flags.

    The network's ε and τ say where, and their levels mean nothing. So ε is normalised and shares out the presence. τ is
    measured from its mean, and is 0 to and from the null label. An edge then says whether only through its `links`.
    """
    somewhere, null = (functional.logsigmoid(sign * presence)[:, None] for sign in (1, -1))
    emissions = torch.cat([scores.emissions.log_softmax(1) + somewhere, null], 1)
    if scores.transitions is None:
        return Scores(emissions)
    children = batch.children()
    links = scores.extras["roles"].links[children] if "roles" in scores.extras else 0
    level = mean_fit(batch, scores.emissions, scores.transitions) - links
    transitions = functional.pad(scores.transitions - level[:, None, None], (0, 1, 0, 1))

    # A negation's edge is made p(next | previous). Given null, each previous box then pays for what it does have.
    negations = denied[children].nonzero()[:, 0]
    pairs = transitions[negations]
    pairs = pairs - (pairs + emissions[children[negations], None]).logsumexp(2, keepdim=True)
    untrue = functional.pad(torch.full_like(pairs[:, :-1, :-1], _NEGATION_IS_TRUE), (0, 1, 0, 1))
    return Scores(emissions, transitions.index_copy(0, negations, pairs - untrue))


def allowed(is_null: Tensor, labels: int) -> Tensor:
    """[P, labels]: null for the phrases that `is_null` marks, and every other label for the rest."""
    return (torch.arange(labels, device=is_null.device) == labels - 1) == is_null[:, None]


def given(batch: Batch, scores: Scores, whole: Scores, is_null: Tensor) -> Scores:
    """The network's `scores`, given which phrases are null in the `whole` chain. Those then move no other."""
    if scores.transitions is None or whole.transitions is None:
        return scores
    transitions = scores.transitions.where(~is_null[batch.children(), None, None], whole.transitions[:, :-1, -1:])
    return scores._replace(transitions=transitions.masked_fill(is_null[batch.edges(), None, None], 0))


def without_the_null(batch: Batch, scores: Scores, is_null: Tensor) -> Scores:
    """The scores of `given`, as a chain of the other phrases alone, with the same distribution over their boxes."""
    rows, edges, children = (~is_null).nonzero()[:, 0], batch.edges(), batch.children()
    emissions, transitions = scores.emissions, scores.transitions
    if transitions is not None:
        emissions = emissions.index_add(0, edges, transitions[:, :, 0] * is_null[children, None])
        kept = torch.searchsorted(children, rows[batch.select(rows).children()])
        transitions = transitions[kept] * ~is_null[edges[kept], None, None]
    return scores._replace(emissions=emissions).of(rows)._replace(transitions=transitions)


def null_label_loss(batch: Batch, whole: Scores, is_null: Tensor) -> Tensor:
    """-log p(just these phrases are null), for each phrase. With the KL of the rest, it is the whole chain's KL."""
    known = whole._replace(
        emissions=whole.emissions.masked_fill(~allowed(is_null, whole.emissions.shape[1]), -torch.inf)
    )
    free, bound = (Chains(batch, scores).crf.log_partition().sum() for scores in (whole, known))
    return (free - bound) / len(is_null)


def holds(crf: TreeCRF, describes: Tensor, denied: Tensor) -> Tensor:
    """[P] probability that a phrase is somewhere, and that each phrase that goes on to describe it is as it says."""
    marginals, steps = crf.marginals_and_conditionals()
    as_said = allowed(denied, marginals.shape[1])
    # For each label of a phrase, the probability that the descriptions below it hold.
    rest = torch.ones_like(marginals)
    edges = torch.stack([crf.forest.parents, crf.forest.children, describes[crf.forest.children]], 1)
    # A child comes after its parent, so going backwards finishes it first.
    for edge, (parent, child, is_description) in reversed(list(enumerate(edges.tolist()))):
        if is_description:
            rest[parent] *= (steps[edge] * as_said[child] * rest[child]).sum(1)
    return ((marginals * rest)[:, :-1].sum(1) / marginals.sum(1)).clamp(0, 1)


def conditioned(batch: Batch, scores: Scores, pins: Tensor, absent_below: float, prior: float = 0.5) -> Conditioned:
    """The decoding step. Phrases that are less likely than `absent_below` to be there are taken to be null."""
    assert scores.presence is not None
    presence, nothing = scores.presence + math.log(prior / (1 - prior)), torch.zeros_like(batch.parts)
    describes, denied, in_doubt = (
        decided_roles(batch, scores) if "roles" in scores.extras else (batch.parts, nothing, nothing)
    )
    if batch.coreference and (said_absent := batch.coreference.said_absent).any():
        # Training seldom shows the head a photo that lacks some kind of person, so the detector must agree with it.
        seen = scores.presence
        seen = seen.minimum(detector_presence(batch.candidates)) if batch.candidates.cues.shape[2] else seen
        presence, in_doubt = (seen - _ABSENCE_IS_TRUE).where(said_absent, presence), in_doubt & ~said_absent
    # A pin on "a hat" in "the man without a hat" says which hat he lacks, and not that he has one.
    lacked, null = denied & (pins >= 0), scores.emissions.shape[1]
    whole = with_null_label(batch, pinned(scores, pins.where(lacked, FREE)), presence, denied)
    whole = pinned(whole, pins.masked_fill(pins == ABSENT, null).masked_fill(lacked, FREE))
    scores = pinned(scores, pins)
    crf = as_trees(batch, whole)
    present = holds(crf, describes, denied).masked_fill(pins >= 0, 1)
    places = crf.marginals()[:, :-1]
    somewhere = places.sum(1)
    is_null = (somewhere < absent_below) | (somewhere == 0) | denied
    scores = given(batch, scores, whole, is_null)
    # A null phrase gets the box that it would have if it were there.
    emissions = places.log().where((is_null & (somewhere > 0))[:, None], scores.emissions)
    return Conditioned(scores, scores._replace(emissions=emissions), present, in_doubt)


class NullLabelTraining(NamedTuple):
    """The loss terms that teach absence.

    Attributes:
        in_chain: whether absent phrases stay in their chains. The loss proper still sees only those that have a box.
        sees_absence: whether the data has absent phrases. A batch with none would then tip the balance of presence.
        learns_roles: whether to train what tells a negation or a description. Only synthetic captions mark those.
    """

    in_chain: bool
    sees_absence: bool
    learns_roles: bool

    def __call__(self, network: nn.Module, item: LabelledBatch) -> tuple[Scores | None, dict[str, Tensor]]:
        """The scores of the phrases that some candidate hits, given which others are absent; and the terms."""
        captions, is_hit, (absent, describes, *_) = item.batch.captions, item.is_hit, item.facts
        presence = presence_logits(network, item.batch)
        rows = (is_hit | (absent & torch.isin(captions, captions[is_hit]) & self.in_chain)).nonzero()[:, 0]
        scores, terms = (
            self._of_chains(network, item.select(rows), presence.detach()[rows]) if len(rows) else (None, {})
        )
        # A thing that one person lacks may well be elsewhere in the photo.
        known = ~(absent & describes)
        if presence_head(network) and (absent[known].any() or not self.sees_absence):
            terms["presence"] = presence_loss(presence[known], absent[known])
        return scores, terms

    def _of_chains(self, network: nn.Module, item: LabelledBatch, presence: Tensor) -> tuple[Scores, dict[str, Tensor]]:
        batch, (absent, describes, denied, _) = item.batch, item.facts
        scores = network(batch)
        if "roles" not in scores.extras and not absent.any():
            return scores, {}
        # A model that cannot doubt would find an absent phrase infinitely surprising.
        whole = with_null_label(batch, scores, presence.clamp(-20, 20), denied)
        terms = {"nowhere": null_label_loss(batch, whole, absent)}
        if "roles" in scores.extras and self.learns_roles:
            terms["roles"] = role_loss(batch, scores.extras["roles"], describes, denied)
        return without_the_null(batch, given(batch, scores, whole, absent), absent), terms
