"""From the detector's logit to the chance that a box is right."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from grounding.io.weight_files import SHIPPED, read_weights
from grounding.regions.protocols import Detector

FILE, KIND, FORMAT_VERSION = SHIPPED / "calibration.safetensors", "calibration", 1
# Its query tells whether a detector is the one that was calibrated, whatever name or folder it was loaded from.
FINGERPRINT = "a photo of a dog"


class Platt(NamedTuple):
    """Platt scaling from a logit to the chance that its box is right, and the chance from which a box is kept."""

    slope: float
    intercept: float
    threshold: float

    def chances(self, logits: Tensor) -> Tensor:
        return (self.slope * logits + self.intercept).sigmoid()


class Calibration(NamedTuple):
    """Of a detector, for classes that it has not been taught.

    OWL-ViT learnt from photos in which an object has one name, so it scores a plain "man" low as a "person". Two fits
    on exhaustive labels mend that. Both are functions of the query, and so carry over to words that they never saw.

    Attributes:
        classes, corrections: the queries of some common classes, and a probe for each, as in `Probe`.
        centre: the mean query, from which likeness is measured.
        word: [D + 1], which gives the level of a word's logits from its query.
        best: the weight of the class's best logit in the photo. It is negative, since the level varies by photo too.
    """

    platt: Platt
    classes: Tensor = torch.zeros(0)
    corrections: Tensor = torch.zeros(0)
    centre: Tensor = torch.zeros(0)
    word: Tensor = torch.zeros(0)
    best: float = 0.0

    def corrected(self, features: Tensor, logits: Tensor, query: Tensor) -> Tensor:
        """[N] logits of the regions, by a probe that is interpolated from those of the classes like this one."""
        if not len(self.classes):
            return logits
        directions = functional.normalize(torch.cat([query[None], self.classes]) - self.centre)
        kernel = (directions @ directions[1:].T).clamp_min(0) ** 3
        return corrected(features, logits, torch.linalg.solve(kernel[1:], kernel[0]) @ self.corrections)

    def adjusted(self, logits: Tensor, query: Tensor) -> Tensor:
        """Of one class's falling logits in one photo, whose order it keeps."""
        return logits + query @ self.word + self.best * logits[:1] if len(self.word) else logits


def corrected(features: Tensor, logits: Tensor, correction: Tensor) -> Tensor:
    """[N], from [N, D] features, the detector's own [N] logits, and [D + 2] weights for the features, those and 1."""
    return logits + features @ correction[:-2] + correction[-2] * logits + correction[-1]


# The detector's own sigmoid, cut where transformers cuts it. Such a score ranks boxes, and is not a chance.
UNCALIBRATED = Calibration(Platt(1.0, 0.0, 0.1))


@cache
def _shipped() -> tuple[Tensor, Calibration]:
    fields, tensors = read_weights(FILE, KIND, FORMAT_VERSION)
    return tensors.pop("fingerprint"), Calibration(Platt(*fields["platt"]), best=fields["best"], **tensors)


def calibration_of(detector: Detector) -> Calibration:
    """Only OWL-ViT B/32 has one, which scripts/calibrate.py fits."""
    (known, calibration), query = _shipped(), detector.queries([FINGERPRINT])[0]
    is_same = query.shape == known.shape and torch.cosine_similarity(query, known, 0) > 0.9999
    return calibration if is_same else UNCALIBRATED
