"""The CRF of a batch."""

import torch
from torch import Tensor

from grounding.crf import ChainCRF
from grounding.structures.batch import Batch, Scores


class Chains:
    """One chain a caption, and the way between packed phrases and the CRF's padded [captions, T] layout."""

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
