"""Class detection: every object of some classes, scored region by region with no CRF. The grounder never imports it."""

from grounding.detection.detector import Detector

__all__ = ["Detector"]
