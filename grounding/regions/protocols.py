"""What a class must offer to be named by `regions._target_`."""

from collections.abc import Sequence
from typing import Protocol, cast

from PIL import Image
from torch import Tensor

from grounding.regions.store import Regions


class Extractor(Protocol):
    """Finds the regions of photos. Every region is then a candidate for every phrase."""

    @property
    def batch_size(self) -> int: ...

    @property
    def settings(self) -> dict[str, object]:
        """Everything that its output depends on, with a short name under "kind". It names the store."""

    def extract(self, images: Sequence[Image.Image]) -> list[Regions]: ...


class Detector(Extractor, Protocol):
    """An extractor whose regions can be scored against text, so that each phrase gets candidates of its own."""

    def queries(self, texts: Sequence[str]) -> Tensor:
        """[texts, D + 1], a weight for each feature and a bias, for `Regions.logits`."""


def as_detector(source: object) -> Detector | None:
    return cast(Detector, source) if hasattr(source, "queries") else None
