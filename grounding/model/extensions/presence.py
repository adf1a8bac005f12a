"""The ε of the null label: whether the photo shows a phrase at all, by its own words alone. The chain adds the rest."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from grounding.model.standardised import StandardisedLinear
from grounding.regions.cues import BEST_LOGIT, LOGIT
from grounding.structures.batch import Batch, Candidates, InputSizes, Scores
from grounding.structures.boxes import BOX_FEATURES, box_features
from grounding.text.spans import span_means

_WIDTH = 64
# A logistic fit to OWL-ViT's best logit, on present and absent phrases of the Flickr30k training images.
_FITTED = (-3.7, 1.6)
# Where the head starts from. Its weights are a correction to this, so it cannot change.
_START = (-2.6, 1.1)
_SHARPNESS = 3.0


def detector_presence(candidates: Candidates, line: tuple[float, float] = _FITTED) -> Tensor:
    """[P] logits from the detector alone. `line` is its logit at even odds, and the slope."""
    even, slope = line
    return slope * (candidates.cues[:, 0, BEST_LOGIT] - even)


def presence_among(candidates: Candidates, scores: Scores, allowed: Tensor) -> Tensor:
    """[P] logits that one of these [P, K] candidates is a thing of the phrase's kind. With no detector, any will do."""
    even, slope = _FITTED
    if "counts" in scores.extras:
        logits = scores.extras["counts"].peers
    elif candidates.cues.shape[2]:
        logits = slope * (candidates.cues[:, :, LOGIT] - even)
    else:
        logits = torch.full_like(scores.emissions, torch.inf)
    return logits.masked_fill(~allowed, -torch.inf).amax(1)


def presence_head(network: object) -> Callable[[Batch], Tensor] | None:
    """Any network may have a `presence`, which gives [P] logits that the photo shows each phrase of a batch."""
    # A protocol cannot see a submodule, which `nn.Module` keeps outside its attributes.
    return getattr(network, "presence", None)


def presence_logits(network: object, batch: Batch) -> Tensor:
    """[P], from the network's head or else from the detector. With neither, there is no reason to doubt."""
    if head := presence_head(network):
        return head(batch)
    if batch.candidates.cues.shape[2]:
        return detector_presence(batch.candidates)
    return batch.candidates.boxes.new_full((len(batch.captions),), torch.inf)


class PresenceHead(nn.Module):
    """Corrects the detector's verdict, from the words, the best of any candidate, and the box that it believes in.

    Attributes:
        sharpness: multiplies the detector's logits before they weigh the candidates. At 0, all weigh the same.
    """

    sharpness: Tensor

    def __init__(self, sizes: InputSizes, dropout: float) -> None:
        super().__init__()
        self.words = StandardisedLinear(sizes.queries or sizes.text, 2 * _WIDTH)
        self.regions = StandardisedLinear(sizes.features, _WIDTH)
        self.cues = StandardisedLinear(sizes.cues + BOX_FEATURES, _WIDTH)
        self.dropout = nn.Dropout(dropout)
        self.score = nn.Sequential(nn.Linear(2 * _WIDTH, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, 1))
        self.register_buffer("sharpness", torch.tensor(_SHARPNESS))

    def forward(self, batch: Batch) -> Tensor:
        candidates = batch.candidates
        detected = candidates.queries.shape[1] > 0
        words = candidates.queries if detected else span_means(batch.text.states, batch.text.spans)
        gate, bias = self.dropout(self.words(words))[:, None].chunk(2, 2)
        regions = nn.functional.embedding(candidates.members[:, :, 0], self.dropout(self.regions(batch.features)))
        cues = self.cues(torch.cat([candidates.cues, box_features(candidates.boxes)], 2))
        shown = (regions * gate + cues + bias).relu() * candidates.mask[:, :, None]
        logits = candidates.cues[:, :, LOGIT] if detected else torch.zeros_like(candidates.boxes[:, :, 0])
        belief = (self.sharpness * logits).masked_fill(~candidates.mask, -torch.inf).softmax(1)
        pooled = torch.cat([shown.amax(1), (belief[:, :, None] * shown).sum(1)], 1)
        return self.score(pooled)[:, 0].float() + (detector_presence(candidates, _START) if detected else 0)


def presence_loss(logits: Tensor, absent: Tensor) -> Tensor:
    """Present and absent phrases weigh the same, however many of each there are, so 0.5 means even evidence."""
    # With nothing absent to hold it back, a phrase is raised until it is present and no further.
    logits = logits if absent.any() else logits.clamp_max(1)
    errors = nn.functional.binary_cross_entropy_with_logits(logits, (~absent).float(), reduction="none")
    present_mean, absent_mean = ((errors * own).sum() / own.sum().clamp_min(1) for own in (~absent, absent))
    return (present_mean + absent_mean) / 2
