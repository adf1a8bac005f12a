"""From the states of word pieces to one vector for each phrase and for each edge's context."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from grounding.batch import Batch
from grounding.model.standardised import StandardisedLinear

CONTEXT_PARTS = {"none": 0, "m": 1, "mlr": 3, "mlrg": 4}


def context_spans(batch: Batch, edges: Tensor, context: str) -> Tensor:
    """[E, parts, 2] token spans: the words between, then the left and the right phrase, then the whole caption.

    The first is empty where no word parts the phrases, and then reads as zeros.
    """
    left, right = batch.text.spans[edges], batch.text.spans[edges + 1]
    between = torch.stack([left[:, 1], right[:, 0].maximum(left[:, 1])], 1)
    ends = batch.text.counts.cumsum(0)
    whole = torch.stack([ends - batch.text.counts, ends], 1)[batch.captions[edges]]
    return torch.stack([between, left, right, whole], 1)[:, : CONTEXT_PARTS[context]]


def span_means(states: Tensor, spans: Tensor) -> Tensor:
    """[S, H] mean state of each of [S, 2] spans."""
    lengths = spans[:, 1] - spans[:, 0]
    offsets = lengths.cumsum(0) - lengths
    starts = (spans[:, 0] - offsets).repeat_interleave(lengths)
    return functional.embedding_bag(starts + torch.arange(len(starts), device=spans.device), states, offsets)


class PhraseEncoder(nn.Module):
    """A phrase is its mean state and the detector's query for it; a context is the mean state of each of its parts."""

    def __init__(self, text_size: int, query_size: int, width: int, dropout: float) -> None:
        super().__init__()
        self.words = StandardisedLinear(text_size, width)
        self.query = StandardisedLinear(query_size, width) if query_size else None
        self.mix = nn.Linear(width, width)
        self.dropout = nn.Dropout(dropout)
        self.size = width

    def forward(self, states: Tensor, batch: Batch, contexts: Tensor) -> tuple[Tensor, Tensor]:
        """[P, size] phrases and [E, parts * size] contexts."""
        # The left and right parts of a context are phrases too, so each distinct span is pooled once.
        spans = torch.cat([batch.text.spans, contexts.flatten(0, 1)])
        codes, rows = (spans[:, 0] * (len(states) + 1) + spans[:, 1]).unique(return_inverse=True)
        distinct = torch.stack([codes // (len(states) + 1), codes % (len(states) + 1)], 1)
        pooled = self.dropout(functional.gelu(self.words(span_means(states, distinct)))).index_select(0, rows)
        phrases, parts = pooled.split([len(batch.captions), len(spans) - len(batch.captions)])
        phrases = self.mix(phrases) + (self.query(batch.candidates.queries) if self.query else 0)
        phrases = self.dropout(functional.layer_norm(phrases, phrases.shape[1:]))
        return phrases, parts.view(len(contexts), contexts.shape[1] * self.size)
