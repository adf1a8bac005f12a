"""What a phrase does for the one before it. It is learnt from composed captions, and reads no list of words."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from grounding.model.ours.nowhere import mean_fit
from grounding.model.ours.standardised import StandardisedLinear
from grounding.structures.batch import Batch, Scores


class RoleHead(nn.Module):
    def __init__(self, text_size: int, width: int) -> None:
        super().__init__()
        # One linear test of each word piece, which carries over best to ways of denying that were never seen.
        self.denies = StandardisedLinear(text_size, 1)
        self.pair = nn.Sequential(nn.Linear(2 * width, width), nn.GELU(), nn.Linear(width, 3))
        nn.init.zeros_(self.denies.weight)
        nn.init.constant_(self.denies.bias, -4)

    def forward(self, scores: Scores, phrases: Tensor, states: Tensor, batch: Batch) -> Scores:
        """With `links`, `describes` and `denied`."""
        edges, mask = batch.edges(), batch.candidates.mask
        describes, level, slope = self.pair(torch.cat([phrases[edges], phrases[edges + 1]], 1)).float().unbind(1)
        links = None
        if (transitions := scores.transitions) is not None:
            real = mask[edges, :, None] & mask[edges + 1, None]
            best = transitions.masked_fill(~real, -torch.inf).flatten(1).amax(1)
            # How far the likely boxes fall short of the best fit that any pair has.
            links = level + slope * (mean_fit(scores.emissions, transitions, edges) - best)
        describes = describes.new_full((len(phrases),), -torch.inf).index_copy(0, edges + 1, describes)
        return scores._replace(links=links, describes=describes, denied=self._denied(states, batch))

    def _denied(self, states: Tensor, batch: Batch) -> Tensor:
        """A phrase answers for the pieces from the previous one's end to its own.

        The first answers for all the rest. So its logit tells of a denial that no edge of the chain can carry.
        """
        pieces, ends = torch.arange(len(states), device=states.device), batch.text.spans[:, 1]
        captions, follows = torch.repeat_interleave(batch.text.counts), batch.follows()
        own = (pieces >= ends.roll(1)[:, None]) & (pieces < ends[:, None]) & follows[:, None]
        own |= (captions == batch.captions[:, None]) & ~own.any(0) & ~follows[:, None]
        # A phrase within the previous one has no piece of its own, so the floor keeps its logit finite.
        return self.denies(states).float().T.where(own, -30).logsumexp(1)


def role_loss(batch: Batch, scores: Scores, describes: Tensor, denied: Tensor) -> Tensor:
    assert scores.describes is not None and scores.denied is not None
    logits = torch.cat([scores.describes[batch.follows()], scores.denied])
    truth = torch.cat([describes[batch.follows()], denied]).float()
    return functional.binary_cross_entropy_with_logits(logits, truth, reduction="sum") / len(denied)
