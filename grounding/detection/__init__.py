"""Class detection: every object of some classes, scored region by region with no CRF. The grounder never imports it."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from grounding.detection.detector import Detector

__all__ = ["Detector"]


def __getattr__(name: str) -> Any:
    """On demand, so that reading a set does not load a model's libraries."""
    if name == "Detector":
        from grounding.detection.detector import Detector

        return Detector
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
