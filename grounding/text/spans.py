"""Stretches of word pieces: the phrases, and the context that τ reads between two of them."""

import torch
from torch import Tensor
from torch.nn import functional

from grounding.structures.batch import Batch

CONTEXT_PARTS = {"none": 0, "m": 1, "mlr": 3, "mlrg": 4}


def context_spans(batch: Batch, edges: Tensor, context: str) -> Tensor:
    """[E, parts, 2] token spans: the words between, then the left and the right phrase, then the whole caption.

    The first is empty where no word parts the phrases, and then reads as zeros. In a tree, it begins after the phrase
    just before the right one.
    """
    children = batch.children()
    left, before, right = (batch.text.spans[rows] for rows in (edges, children - 1, children))
    between = torch.stack([before[:, 1], right[:, 0].maximum(before[:, 1])], 1)
    ends = batch.text.counts.cumsum(0)
    whole = torch.stack([ends - batch.text.counts, ends], 1)[batch.captions[edges]]
    return torch.stack([between, left, right, whole], 1)[:, : CONTEXT_PARTS[context]]


def span_means(states: Tensor, spans: Tensor) -> Tensor:
    """[S, H] mean state of each of [S, 2] spans."""
    lengths = spans[:, 1] - spans[:, 0]
    offsets = lengths.cumsum(0) - lengths
    starts = (spans[:, 0] - offsets).repeat_interleave(lengths)
    return functional.embedding_bag(starts + torch.arange(len(starts), device=spans.device), states, offsets)
