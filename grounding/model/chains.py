"""The CRF of a batch."""

import torch
from torch import Tensor

from grounding.crf import ChainCRF
from grounding.structures.batch import Batch, Scores


class Chains:
    """One chain a caption, and the way between packed phrases and the CRF's padded [captions, T] layout."""

    def __init__(self, batch: Batch, scores: Scores) -> None:
        self.places = (batch.captions, batch.positions())
        self.lengths = torch.bincount(batch.captions, minlength=len(batch.text.counts))
        self.shape = (len(self.lengths), int(self.lengths.max()))
        self.transitions = scores.transitions
        if scores.transitions is not None:
            edges = batch.edges()
            padded = scores.transitions.new_zeros(self.shape[0], self.shape[1] - 1, *scores.transitions.shape[1:])
            self.transitions = padded.index_put_((self.places[0][edges], self.places[1][edges]), scores.transitions)
        self.crf = self.with_emissions(scores.emissions)

    def with_emissions(self, emissions: Tensor) -> ChainCRF:
        """The CRF of the same τ and these [P, K] ε."""
        return ChainCRF(self.pad(emissions), self.transitions, lengths=self.lengths)

    def pad(self, packed: Tensor) -> Tensor:
        return packed.new_zeros(*self.shape, *packed.shape[1:]).index_put_(self.places, packed)

    def pack(self, padded: Tensor) -> Tensor:
        return padded[self.places]
