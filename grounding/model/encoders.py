"""The paper's vectors for text and for regions, with BERT where the authors have ELMo."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

from grounding.structures.batch import Batch
from grounding.structures.boxes import box_features

_SPATIAL = 5


class PhraseEncoder(nn.Module):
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


class RegionEncoder(nn.Module):
    """One linear map of the visual feature beside x1, y1, x2, y2 and area."""

    def __init__(self, feature_size: int, width: int) -> None:
        super().__init__()
        self.visual = nn.Linear(feature_size, width)
        self.spatial = nn.Linear(_SPATIAL, width, bias=False)

    def forward(self, batch: Batch) -> Tensor:
        """[P, K, width]."""
        visual = nn.functional.embedding(batch.candidates.members[:, :, 0], self.visual(batch.features.float()))
        return visual + self.spatial(box_features(batch.candidates.boxes)[:, :, :_SPATIAL])
