"""The Soft-Label Chain CRF of Liu and Hockenmaier (2019), from text and regions to the loss and the boxes.

A caption has T phrases, and a grounding y gives each of them one of its K candidate boxes:

    score(y) = Σ_t ε_t(y_t) + Σ_{t>1} τ_t(y_{t-1}, y_t)        p(y) = exp(score(y)) / Z

Training minimises KL(q ‖ p), where q spreads over the candidates that overlap the gold box (targets.py), and adds box
regression (loss.py). Viterbi decodes. Shapes count the P phrases and E edges of all of a batch's captions.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from grounding.crf import soft_label_loss
from grounding.model.chains import Chains
from grounding.model.regression import refined
from grounding.structures.batch import Batch, Scores
from grounding.text.spans import context_spans


class Grounder(nn.Module):
    """Runs its parts in order, and never sees a target. The paper's model and ours differ only in those parts.

    Args:
        phrases, regions: the encoders of text.py and regions.py.
        emissions: ε, from emissions.py.
        offsets: box regression, if there is any.
        transitions: τ, from transitions.py. Without it, each phrase is grounded alone.
        context: the text that τ reads: "none", "m", "mlr" or "mlrg".
        bert: a text encoder to fine-tune. Without it, the batch brings the frozen encoder's states.
    """

    def __init__(
        self,
        phrases: nn.Module,
        regions: nn.Module,
        emissions: nn.Module,
        offsets: nn.Module | None,
        transitions: nn.Module | None,
        context: str,
        bert: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.bert, self.phrases, self.regions = bert and bert.train(), phrases, regions
        self.emissions, self.offsets, self.transitions = emissions, offsets, transitions
        self.context = context if transitions else "none"
        # The submodules that extensions have added, in the order in which they run. The paper's model has none.
        self.heads: list[str] = []

    def forward(self, batch: Batch) -> Scores:
        edges = batch.edges()
        words = self.bert(batch.text.tokens, batch.text.counts) if self.bert else batch.text.states
        phrases, contexts = self.phrases(words, batch, context_spans(batch, edges, self.context))
        regions = self.regions(batch)
        emissions, fused = self.emissions(phrases, regions, batch.candidates)
        scores = Scores(
            emissions=emissions.float().masked_fill(~batch.candidates.mask, -torch.inf),  # ε: [P, K]
            transitions=self.transitions(batch, fused, contexts, edges).float() if self.transitions else None,  # τ
            offsets=self.offsets(fused).float() if self.offsets else None,
        )
        for name in self.heads:
            scores = self.get_submodule(name)(scores, batch, Vectors(words, phrases, fused, contexts))
        return scores


def label_loss(batch: Batch, scores: Scores, targets: Tensor) -> Tensor:
    """KL(q ‖ p) for [P, K] targets q, as a mean over the phrases. One-hot q gives the ordinary CRF likelihood."""
    chains = Chains(batch, scores)
    return soft_label_loss(chains.crf, chains.pad(targets)).sum() / len(targets)


@torch.no_grad()
def decode(batch: Batch, scores: Scores, decoder: str = "viterbi") -> "Decoded":
    """`decoder` is "viterbi" for the best path, or "smoothing" for each phrase's largest marginal."""
    chains = Chains(batch, scores)
    marginals = chains.pack(chains.crf.marginals())
    chosen = chains.pack(chains.crf.viterbi()[0]) if decoder == "viterbi" else marginals.argmax(1)
    return Decoded(chosen, marginals, refined(batch.candidates.boxes, scores.offsets).clamp(0, 1))


class Decoded(NamedTuple):
    """The [P] chosen candidate of each phrase, and the [P, K] marginals and [P, K, 4] refined boxes of them all."""

    chosen: Tensor
    marginals: Tensor
    boxes: Tensor


class Vectors(NamedTuple):
    """What a head may read: those of the [N] word pieces, [P] phrases, [P, K] candidates and [E] edges."""

    words: Tensor
    phrases: Tensor
    fused: Tensor
    contexts: Tensor
