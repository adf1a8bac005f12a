"""Whether the photo shows a phrase at all. The rest of the caption plays no part, so no sentence can talk it round."""

import torch
from torch import Tensor, nn

from grounding.model.phrases import span_means
from grounding.model.standardised import StandardisedLinear
from grounding.regions.cues import BEST_LOGIT
from grounding.structures.batch import Batch, Candidates, InputSizes
from grounding.structures.boxes import BOX_FEATURES, box_features

_WIDTH = 64
# A logistic fit to OWL-ViT's best logit, on present and absent phrases of the Flickr30k training images.
_FITTED = (-3.7, 1.6)
# Where the head starts from. Its weights are a correction to this, so it cannot change.
_START = (-2.6, 1.1)


def detector_presence(candidates: Candidates, line: tuple[float, float] = _FITTED) -> Tensor:
    """[P] logits from the detector alone. `line` is its logit at even odds, and the slope."""
    even, slope = line
    return slope * (candidates.cues[:, 0, BEST_LOGIT] - even)


class PresenceHead(nn.Module):
    """Corrects the detector's verdict, from the words and from the best that any candidate shows."""

    def __init__(self, sizes: InputSizes, dropout: float) -> None:
        super().__init__()
        self.words = StandardisedLinear(sizes.queries or sizes.text, 2 * _WIDTH)
        self.regions = StandardisedLinear(sizes.features, _WIDTH)
        self.cues = StandardisedLinear(sizes.cues + BOX_FEATURES, _WIDTH)
        self.dropout = nn.Dropout(dropout)
        self.score = nn.Sequential(nn.Linear(2 * _WIDTH, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, 1))

    def forward(self, batch: Batch) -> Tensor:
        candidates = batch.candidates
        detected = candidates.queries.shape[1] > 0
        words = candidates.queries if detected else span_means(batch.text.states, batch.text.spans)
        gate, bias = self.dropout(self.words(words))[:, None].chunk(2, 2)
        regions = nn.functional.embedding(candidates.members[:, :, 0], self.dropout(self.regions(batch.features)))
        cues = self.cues(torch.cat([candidates.cues, box_features(candidates.boxes)], 2))
        shown = (regions * gate + cues + bias).relu() * candidates.mask[:, :, None]
        pooled = torch.cat([shown.amax(1), shown.sum(1) / candidates.mask.sum(1, keepdim=True)], 1)
        return self.score(pooled)[:, 0].float() + (detector_presence(candidates, _START) if detected else 0)
