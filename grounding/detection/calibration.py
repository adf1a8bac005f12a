"""From the detector's logit to the chance that a box is right."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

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

    OWL-ViT ranks the boxes of one word well, but the level of its scores differs from word to word. It is lowest for
    common, general words such as "person" and "boy", which its training often used as negatives. So each query gets
    an offset, which is linear in the query and so carries over to words that it was not fitted on.

    Attributes:
        word: [D + 1], which gives that offset from a query.
        best: the weight of the class's best logit in the photo. It is negative, since the level varies by photo too.
    """

    platt: Platt
    word: Tensor | None = None
    best: float = 0.0

    def adjusted(self, logits: Tensor, query: Tensor) -> Tensor:
        """Of one class's falling logits in one photo, whose order it keeps."""
        return logits if self.word is None else logits + query @ self.word + self.best * logits[:1]


# The detector's own sigmoid, cut where transformers cuts it. Such a score ranks boxes, and is not a chance.
UNCALIBRATED = Calibration(Platt(1.0, 0.0, 0.1))


@cache
def _shipped() -> tuple[Tensor, Calibration]:
    fields, tensors = read_weights(FILE, KIND, FORMAT_VERSION)
    return tensors["fingerprint"], Calibration(Platt(*fields["platt"]), tensors["word"], fields["best"])


def calibration_of(detector: Detector) -> Calibration:
    """Only OWL-ViT B/32 has one, which scripts/calibrate.py fits."""
    (known, calibration), query = _shipped(), detector.queries([FINGERPRINT])[0]
    is_same = query.shape == known.shape and torch.cosine_similarity(query, known, 0) > 0.9999
    return calibration if is_same else UNCALIBRATED
