"""The first release's home of these names."""

from grounding.prediction.answers import Alternative, GroundedPhrase
from grounding.prediction.predictor import Predictor

__all__ = ["Alternative", "GroundedPhrase", "Predictor"]
