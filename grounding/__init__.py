"""Phrase grounding with the Soft-Label Chain CRF (Liu and Hockenmaier, 2019)."""

import importlib
from typing import TYPE_CHECKING, Any

from grounding.errors import GroundingError

if TYPE_CHECKING:
    from grounding.api import Predictor
    from grounding.detection.detector import Detector
    from grounding.prediction.picture import draw

__version__ = "5.0.0"
__all__ = ["Detector", "GroundingError", "Predictor", "__version__", "draw"]

# Imported on demand, so that `grounding.crf` and the light commands do not pay for transformers.
_HOMES = {
    "Detector": "grounding.detection.detector",
    "Predictor": "grounding.api",
    "draw": "grounding.prediction.picture",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
