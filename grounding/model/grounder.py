"""The network: from a batch to a CRF over each caption's candidates."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from grounding.batch import Batch, InputSizes
from grounding.crf import ChainCRF
from grounding.model.emissions import Emissions
from grounding.model.image import RegionEncoder
from grounding.model.paper import PaperEmissions, PaperPhraseEncoder, PaperRegionEncoder, PaperTransitions
from grounding.model.phrases import CONTEXT_PARTS, PhraseEncoder, context_spans
from grounding.model.text import Bert
from grounding.model.transitions import Transitions


class Scores(NamedTuple):
    """The network's output for P packed phrases.

    Attributes:
        emissions: [P, K], -inf in padding.
        transitions: [E, K, K] for `Batch.edges`, or None without a chain.
        offsets: [P, K, 4] that refine each candidate, or None without box regression.
    """

    emissions: Tensor
    transitions: Tensor | None = None
    offsets: Tensor | None = None


class Chains:
    """The CRF of a batch, and the way between packed phrases and its padded [captions, T] layout."""

    def __init__(self, batch: Batch, scores: Scores) -> None:
        self.places = (batch.captions, batch.positions())
        lengths = torch.bincount(batch.captions, minlength=len(batch.text.counts))
        self.shape = (len(lengths), int(lengths.max()))
        transitions = scores.transitions
        if transitions is not None:
            edges = batch.edges()
            padded = transitions.new_zeros(self.shape[0], self.shape[1] - 1, *transitions.shape[1:])
            transitions = padded.index_put_((self.places[0][edges], self.places[1][edges]), transitions)
        self.crf = ChainCRF(self.pad(scores.emissions), transitions, lengths=lengths)

    def pad(self, packed: Tensor) -> Tensor:
        return packed.new_zeros(*self.shape, *packed.shape[1:]).index_put_(self.places, packed)

    def pack(self, padded: Tensor) -> Tensor:
        return padded[self.places]


class Grounder(nn.Module):
    """Scores candidates and pairs of candidates. It never sees a target.

    Args:
        architecture: "default", or "paper" for the authors'.
        chain: whether there is a τ.
        context: the text that τ reads: "none", "m", "mlr" or "mlrg".
        bert: an encoder to fine-tune. Without it, the batch brings the frozen encoder's states.
    """

    def __init__(
        self,
        sizes: InputSizes,
        *,
        architecture: str,
        width: int,
        dropout: float,
        attention_layers: int,
        chain: bool,
        context: str,
        regression: bool,
        bert: Bert | None = None,
    ) -> None:
        super().__init__()
        self.bert = bert.train() if bert else None
        self.context = context if chain else "none"
        text_size = bert.size if bert else sizes.text
        paper = architecture == "paper"
        self.phrases: PaperPhraseEncoder | PhraseEncoder
        self.regions: PaperRegionEncoder | RegionEncoder
        self.emissions: PaperEmissions | Emissions
        if paper:
            self.phrases = PaperPhraseEncoder(text_size, width)
            self.regions = PaperRegionEncoder(sizes.features, width)
            self.emissions = PaperEmissions(self.phrases.size, width, dropout)
        else:
            self.phrases = PhraseEncoder(text_size, sizes.queries, width, dropout)
            self.regions = RegionEncoder(sizes.features, width, dropout)
            self.emissions = Emissions(width, sizes.cues, attention_layers)

        self.offsets = nn.Linear(self.emissions.size, 4) if regression else None
        if self.offsets:
            nn.init.zeros_(self.offsets.weight)
            nn.init.zeros_(self.offsets.bias)

        context_size = CONTEXT_PARTS[self.context] * self.phrases.size
        self.transitions: PaperTransitions | Transitions | None = None
        if chain and paper:
            self.transitions = PaperTransitions(sizes.features, context_size)
        elif chain:
            self.transitions = Transitions(self.emissions.size, context_size, width)

    def forward(self, batch: Batch) -> Scores:
        states = self.bert(batch.text.tokens, batch.text.counts) if self.bert else batch.text.states
        edges = batch.edges()
        phrases, contexts = self.phrases(states, batch, context_spans(batch, edges, self.context))
        emissions, fused = self.emissions(phrases, self.regions(batch), batch.candidates)
        return Scores(
            emissions.masked_fill(~batch.candidates.mask, -torch.inf),
            self.transitions(batch, fused, contexts, edges) if self.transitions else None,
            self.offsets(fused).float() if self.offsets else None,
        )


class ZeroShot(nn.Module):
    """The detector's logit alone."""

    def forward(self, batch: Batch) -> Scores:
        return Scores(batch.candidates.cues[:, :, 0].masked_fill(~batch.candidates.mask, -torch.inf))
