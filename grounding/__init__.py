"""Phrase grounding with the Soft-Label Chain CRF (Liu and Hockenmaier, 2019)."""

from typing import TYPE_CHECKING, Any

from grounding.errors import GroundingError

if TYPE_CHECKING:
    from grounding.predictor import Predictor

__all__ = ["GroundingError", "Predictor"]


def __getattr__(name: str) -> Any:
    # Imported on demand, so that `grounding.crf` and the light commands do not pay for transformers.
    if name == "Predictor":
        from grounding.predictor import Predictor

        return Predictor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
