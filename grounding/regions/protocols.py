"""What a class must offer to be named by `regions._target_`. It is one of the first four."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

from PIL import Image
from torch import Tensor

from grounding.io.cache import Processes
from grounding.regions.store import Regions, StoredRegions
from grounding.structures.records import Span


class Extractor(Protocol):
    """Finds the regions of photos. Every region is then a candidate for every phrase."""

    @property
    def batch_size(self) -> int: ...

    @property
    def settings(self) -> dict[str, object]:
        """Everything that its output depends on, with a short name under "kind". It names the store."""

    def extract(self, images: Sequence[Image.Image]) -> list[Regions]: ...


@runtime_checkable
class Detector(Protocol):
    """An `Extractor` that can also score its regions against text, so that each phrase gets candidates of its own."""

    def queries(self, texts: Sequence[str]) -> Tensor:
        """[texts, D + 1], a weight for each feature and a bias, for `Regions.logits`."""


@runtime_checkable
class CaptionDetector(Protocol):
    """A detector that reads the caption before it finds any box. It has `settings` too, as an `Extractor` does."""

    def ground(self, image: Image.Image, caption: str, phrases: Sequence[Span]) -> tuple[Regions, Tensor]:
        """The regions for this caption, and [phrases, D + 1] queries that score them."""


@runtime_checkable
class Importer(Protocol):
    """Regions that another program extracted. They cannot be computed for a new photo."""

    def fill(self, cache_dir: Path, identifiers: Sequence[str], processes: Processes) -> StoredRegions: ...


@runtime_checkable
class Releasable(Protocol):
    """Any of them may have this."""

    def release(self) -> None:
        """Free the weights until they are next needed."""
