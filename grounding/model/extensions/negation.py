"""Negation and description: what a phrase does for its parent. Both are learnt from synthetic captions."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from grounding.model.grounder import Vectors
from grounding.model.standardised import StandardisedLinear
from grounding.structures.batch import Batch, Gold, Scores

# Above this logit, the text plainly negates something.
_SURE = 1.0


class Roles(NamedTuple):
    """[P] each, of a phrase and its parent.

    Attributes:
        links: the log probability that the two fit together, given that the photo shows each. It is never above 0, so
            that no phrase is believed for merely standing in a sentence.
        describes, denied: the logits of the flags of `Role` that have these names.
    """

    links: Tensor
    describes: Tensor
    denied: Tensor

    def loss_terms(self, batch: Batch, gold: Gold, regression_weight: float, beta: float) -> dict[str, Tensor]:
        """None here: a negated phrase has no box, so `role_loss` is taken over the chain with the null label."""
        return {}


def mean_fit(batch: Batch, emissions: Tensor, transitions: Tensor) -> Tensor:
    """[E] log of the mean of exp τ, over pairs that are drawn by ε alone."""
    places = emissions.log_softmax(1)
    return (places[batch.edges(), :, None] + transitions + places[batch.children(), None]).flatten(1).logsumexp(1)


class RoleHead(nn.Module):
    def __init__(self, text_size: int, width: int) -> None:
        super().__init__()
        # One linear test of each word piece, which carries over best to wordings that were never seen.
        self.denies = StandardisedLinear(text_size, 1)
        self.pair = nn.Sequential(nn.Linear(2 * width, width), nn.GELU(), nn.Linear(width, 3))
        nn.init.zeros_(self.denies.weight)
        nn.init.constant_(self.denies.bias, -4)

    def forward(self, scores: Scores, batch: Batch, vectors: Vectors) -> Scores:
        states, phrases = vectors.words, vectors.phrases
        edges, children, mask = batch.edges(), batch.children(), batch.candidates.mask
        describes, level, slope = self.pair(torch.cat([phrases[edges], phrases[children]], 1)).float().unbind(1)
        links = describes.new_zeros(len(phrases))
        if (transitions := scores.transitions) is not None:
            real = mask[edges, :, None] & mask[children, None]
            best = transitions.masked_fill(~real, -torch.inf).flatten(1).amax(1)
            # How far the likely boxes fall short of the best fit that any pair has.
            shortfall = mean_fit(batch, scores.emissions, transitions) - best
            links = links.index_copy(0, children, functional.logsigmoid(level + slope * shortfall))
        describes = describes.new_full((len(phrases),), -torch.inf).index_copy(0, children, describes)
        return scores.with_extra("roles", Roles(links, describes, self._denied(states, batch)))

    def _denied(self, states: Tensor, batch: Batch) -> Tensor:
        """A phrase answers for the pieces from the previous one's end to its own.

        One with no parent answers for all the rest. So its logit tells of a negation that no edge can carry.
        """
        pieces, ends = torch.arange(len(states), device=states.device), batch.text.spans[:, 1]
        captions, follows = torch.repeat_interleave(batch.text.counts), batch.follows()
        own = (pieces >= ends.roll(1)[:, None]) & (pieces < ends[:, None]) & follows[:, None]
        own |= (captions == batch.captions[:, None]) & ~own.any(0) & ~follows[:, None]
        # A phrase within the previous one has no piece of its own, so the floor keeps its logit finite.
        return self.denies(states).float().T.where(own, -30).logsumexp(1)


def role_loss(batch: Batch, roles: Roles, describes: Tensor, denied: Tensor) -> Tensor:
    logits = torch.cat([roles.describes[batch.follows()], roles.denied])
    truth = torch.cat([describes[batch.follows()], denied]).float()
    return functional.binary_cross_entropy_with_logits(logits, truth, reduction="sum") / len(denied)


def decided_roles(batch: Batch, scores: Scores) -> tuple[Tensor, Tensor, Tensor]:
    """[P] each: whether a phrase describes its parent, is negated, and stands alone with a negation that is lost."""
    roles = scores.extras["roles"]
    denied = (roles.denied > 0) & batch.follows()
    is_lost = (roles.denied > _SURE) & (torch.bincount(batch.captions)[batch.captions] == 1)
    return batch.parts | denied | (roles.describes > 0), denied, is_lost | (denied & (scores.transitions is None))
