"""The region store: what an extractor or an importer gave for each image."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from grounding.errors import check_format_version
from grounding.io.cache import TensorFolder, Tensors
from grounding.io.files import digest, read_derived, write_derived

FORMAT_VERSION = 1


class Regions(NamedTuple):
    """The N regions of one image.

    Attributes:
        boxes: [N, 4] float32 in the unit frame, where the image spans 0 to 1 whatever its size.
        features: [N, D] float16.
        logit_affine: [N, 2] float32 gain and offset of a detector's logits. Without it they are 1 and 0.
    """

    boxes: Tensor
    features: Tensor
    logit_affine: Tensor | None = None

    @classmethod
    def from_entry(cls, tensors: Tensors, width: float, height: float) -> "Regions":
        """The annotated size is the frame for boxes that were imported with no size of their own."""
        if "pixel_boxes" in tensors:
            tensors["boxes"] = tensors.pop("pixel_boxes") / torch.tensor([width, height] * 2)
        return cls(**tensors)

    def tensors(self) -> Tensors:
        return {name: tensor for name, tensor in self._asdict().items() if tensor is not None}

    def select(self, rows: Tensor) -> "Regions":
        return Regions(**{name: tensor[rows] for name, tensor in self.tensors().items()})

    def logits(self, queries: Tensor) -> Tensor:
        """[Q, N] detector logits for [Q, D + 1] queries, each a weight vector and a bias."""
        products = torch.addmm(queries[:, -1:], queries[:, :-1], self.features.float().T)
        if self.logit_affine is None:
            return products
        gain, offset = self.logit_affine.unbind(1)
        return products * gain + offset


class RegionStore(TensorFolder):
    """The folder of regions that were made with one set of `settings`."""

    def __init__(self, cache_dir: Path, settings: Mapping[str, object]) -> None:
        super().__init__(cache_dir / "regions" / f"{settings['kind']}-{digest(settings)}")
        manifest = self.folder / "store.json"
        if stored := read_derived(manifest):
            check_format_version(stored.get("format_version"), FORMAT_VERSION, f"The store {self.folder}")
        else:
            write_derived(manifest, {"format_version": FORMAT_VERSION, "settings": settings})

    def regions(self, key: str, width: float, height: float) -> Regions:
        return Regions.from_entry(self.read(key), width, height)


class StoredRegions(Protocol):
    """A store that has been filled for some images, and the way to make any entry of it again."""

    @property
    def store(self) -> RegionStore: ...

    @property
    def keys(self) -> Mapping[str, str]:
        """By image id."""

    def remake(self, identifier: str) -> Tensors: ...
