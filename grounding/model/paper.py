"""The authors' architecture, with BERT where they have ELMo. Each part stands in for its default namesake."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

from grounding.model.grounder import ChainNetwork, offset_layer
from grounding.model.phrases import CONTEXT_PARTS
from grounding.model.text import Bert
from grounding.structures.batch import Batch, Candidates, InputSizes
from grounding.structures.boxes import box_features

_SPATIAL = 5
_TRANSITION_RANK = 16


class PaperPhraseEncoder(nn.Module):
    """A BiLSTM over BERT's states. A span is the forward state at its end and the backward state at its start."""

    def __init__(self, text_size: int, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(text_size, width // 2, bidirectional=True)
        self.size = 2 * (width // 2)

    def forward(self, states: Tensor, batch: Batch, contexts: Tensor) -> tuple[Tensor, Tensor]:
        captions = pack_sequence(list(states.float().split(batch.text.counts.tolist())), enforce_sorted=False)
        forward, backward = torch.cat(unpack_sequence(self.lstm(captions)[0])).chunk(2, 1)

        def boundaries(spans: Tensor) -> Tensor:
            start, end = spans.unbind(-1)
            return (
                torch.cat([forward[end - 1], backward[start.clamp_max(len(states) - 1)]], -1) * (start < end)[..., None]
            )

        return boundaries(batch.text.spans), boundaries(contexts).flatten(1)


class PaperRegionEncoder(nn.Module):
    """One linear map of the visual feature beside x1, y1, x2, y2 and area."""

    def __init__(self, feature_size: int, width: int) -> None:
        super().__init__()
        self.visual = nn.Linear(feature_size, width)
        self.spatial = nn.Linear(_SPATIAL, width, bias=False)

    def forward(self, batch: Batch) -> Tensor:
        visual = nn.functional.embedding(batch.candidates.members[:, :, 0], self.visual(batch.features.float()))
        return visual + self.spatial(box_features(batch.candidates.boxes)[:, :, :_SPATIAL])


class PaperEmissions(nn.Module):
    """Low-rank bilinear fusion. The detector's logit plays no part."""

    def __init__(self, phrase_size: int, width: int, dropout: float) -> None:
        super().__init__()
        self.size = width
        self.phrase = nn.Linear(phrase_size, width)
        self.fuse = nn.Sequential(nn.Linear(width, width), nn.Dropout(dropout), nn.ReLU())
        self.score = nn.Linear(width, 1)

    def forward(self, phrases: Tensor, regions: Tensor, candidates: Candidates) -> tuple[Tensor, Tensor]:
        fused = self.fuse(self.phrase(phrases)[:, None] * regions)
        return self.score(fused)[:, :, 0].float(), fused


class PaperTransitions(nn.Module):
    """The previous region, the next region and the context, each projected, summed, and scored after a ReLU."""

    def __init__(self, feature_size: int, context_size: int) -> None:
        super().__init__()
        self.regions = PaperRegionEncoder(feature_size, 2 * _TRANSITION_RANK)
        self.context = nn.Linear(context_size + 1, _TRANSITION_RANK, bias=False)
        self.score = nn.Linear(_TRANSITION_RANK, 1)

    def forward(self, batch: Batch, fused: Tensor, contexts: Tensor, edges: Tensor) -> Tensor:
        as_previous, as_next = self.regions(batch).chunk(2, 2)
        context = self.context(nn.functional.pad(contexts, (0, 1), value=1.0))
        hidden = (as_previous[edges] + context[:, None])[:, :, None] + as_next[edges + 1][:, None]
        return self.score(hidden.relu())[..., 0].float()


class PaperGrounder(ChainNetwork):
    def __init__(
        self,
        sizes: InputSizes,
        *,
        width: int,
        dropout: float,
        chain: bool,
        context: str,
        regression: bool,
        bert: Bert | None = None,
    ) -> None:
        super().__init__(context if chain else "none", bert)
        self.phrases = phrases = PaperPhraseEncoder(bert.size if bert else sizes.text, width)
        self.regions = PaperRegionEncoder(sizes.features, width)
        self.emissions = PaperEmissions(phrases.size, width, dropout)
        self.offsets = offset_layer(width) if regression else None
        self.transitions = PaperTransitions(sizes.features, CONTEXT_PARTS[context] * phrases.size) if chain else None
        self.instances = None
