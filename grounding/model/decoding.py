"""The paper's two decoders, and its box regression."""

from typing import NamedTuple

import torch
from torch import Tensor

from grounding.model.chains import Chains
from grounding.structures.batch import Batch, Scores
from grounding.structures.boxes import apply_offsets


class Decoded(NamedTuple):
    """The [P] chosen candidate of each phrase, and the [P, K] marginals and [P, K, 4] refined boxes of them all."""

    chosen: Tensor
    marginals: Tensor
    boxes: Tensor


def refined(boxes: Tensor, offsets: Tensor | None) -> Tensor:
    return boxes if offsets is None else apply_offsets(boxes, offsets)


@torch.no_grad()
def decode(batch: Batch, scores: Scores, decoder: str) -> Decoded:
    """`decoder` is "viterbi" for the best path, or "smoothing" for each phrase's largest marginal."""
    chains = Chains(batch, scores)
    marginals = chains.pack(chains.crf.marginals())
    chosen = chains.pack(chains.crf.viterbi()[0]) if decoder == "viterbi" else marginals.argmax(1)
    return Decoded(chosen, marginals, refined(batch.candidates.boxes, scores.offsets).clamp(0, 1))
