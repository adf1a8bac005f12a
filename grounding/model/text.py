"""From BERT's state of each word piece to a vector for each phrase, and for the context of each edge.

`BiLstmPhrases` is the paper's encoder, with BERT where the authors have ELMo. `PooledPhrases` is ours.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

from grounding.model.standardised import StandardisedLinear
from grounding.structures.batch import Batch
from grounding.text.spans import span_means

_HEADS = 3
# Word pieces further from the phrase than this count as equally far.
_REACH = 10


class BiLstmPhrases(nn.Module):
    """A BiLSTM over BERT's states. A span is the forward state at its end and the backward state at its start."""

    def __init__(self, text_size: int, width: int, dropout: float) -> None:
        super().__init__()
        self.lstm, self.dropout = nn.LSTM(text_size, width // 2, bidirectional=True), nn.Dropout(dropout)
        self.size = 2 * (width // 2)

    def forward(self, states: Tensor, batch: Batch, contexts: Tensor) -> tuple[Tensor, Tensor]:
        """[P, size] phrases and [E, parts * size] contexts."""
        captions = self.dropout(states.float()).split(batch.text.counts.tolist())
        read, _ = self.lstm(pack_sequence(list(captions), enforce_sorted=False))
        forward, backward = self.dropout(torch.cat(unpack_sequence(read))).chunk(2, 1)

        def boundaries(spans: Tensor) -> Tensor:
            start, end = spans.unbind(-1)
            ends = torch.cat([forward[end - 1], backward[start.clamp_max(len(states) - 1)]], -1)
            return ends * (start < end)[..., None]

        return boundaries(batch.text.spans), boundaries(contexts).flatten(1)


class CaptionAttention(nn.Module):
    """Lets a phrase read the rest of its caption, as "the dog" must read "on the left", by content and by distance."""

    def __init__(self, text_size: int, width: int) -> None:
        super().__init__()
        self.words = StandardisedLinear(text_size, width)
        self.keys = nn.Linear(width, _HEADS * width)
        self.distances = nn.Embedding(2 * _REACH + 1, _HEADS)
        self.merge = nn.Linear(_HEADS * width, width)
        # One head starts on the phrase itself, one on the words after it, and one on those before.
        steps = torch.arange(-_REACH, _REACH + 1.0)
        self.distances.weight.data = -torch.stack([2 * steps.abs(), (steps - 3).abs() / 2, (steps + 3).abs() / 2], 1)

    def forward(self, phrases: Tensor, states: Tensor, batch: Batch) -> Tensor:
        counts = batch.text.counts[batch.captions, None]
        places = torch.arange(int(counts.max()), device=counts.device)
        pieces = (batch.text.counts.cumsum(0)[batch.captions, None] - counts + places).clamp_max(len(states) - 1)
        start, end = batch.text.spans[:, :1], batch.text.spans[:, 1:]
        distance = ((pieces - start).clamp_max(0) + (pieces - end + 1).clamp_min(0)).clamp(-_REACH, _REACH)
        words = functional.embedding(pieces, functional.gelu(self.words(states)))
        keys = self.keys(phrases).unflatten(1, (_HEADS, -1))
        scores = keys @ words.mT / keys.shape[2] ** 0.5 + self.distances(distance + _REACH).mT
        weights = scores.masked_fill((places >= counts)[:, None], -torch.inf).softmax(2)
        return self.merge((weights.to(words.dtype) @ words).flatten(1))


class PooledPhrases(nn.Module):
    """A phrase is its mean state and the detector's query for it; a context is the mean state of each of its parts."""

    def __init__(self, text_size: int, query_size: int, width: int, dropout: float, reads_caption: bool) -> None:
        super().__init__()
        self.words = StandardisedLinear(text_size, width)
        self.query = StandardisedLinear(query_size, width) if query_size else None
        self.mix = nn.Linear(width, width)
        self.attention = CaptionAttention(text_size, width) if reads_caption else None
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
        if self.attention:
            phrases = phrases + self.attention(functional.layer_norm(phrases, phrases.shape[1:]), states, batch)
        phrases = self.dropout(functional.layer_norm(phrases, phrases.shape[1:]))
        return phrases, parts.view(len(contexts), contexts.shape[1] * self.size)
