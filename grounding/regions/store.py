"""The region store: what an extractor or an importer gave for each image."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from grounding.cache import TensorFolder, Tensors
from grounding.errors import check_format_version
from grounding.files import digest, read_json, write_json

FORMAT_VERSION = 1


class Regions(NamedTuple):
    """The N regions of one image.

    Attributes:
        boxes: [N, 4] float32 in the unit frame, where the image spans 0 to 1 whatever its size.
        features: [N, D] float16.
        logit_affine: [N, 2] float32 gain and offset, if a detector can score these regions against text.
    """

    boxes: Tensor
    features: Tensor
    logit_affine: Tensor | None = None

    def tensors(self) -> Tensors:
        return {name: tensor for name, tensor in self._asdict().items() if tensor is not None}

    def logits(self, queries: Tensor) -> Tensor:
        """[Q, N] detector logits for [Q, D + 1] queries, each a weight vector and a bias."""
        assert self.logit_affine is not None
        gain, offset = self.logit_affine.unbind(1)
        return torch.addmm(queries[:, -1:], queries[:, :-1], self.features.float().T) * gain + offset


class RegionStore(TensorFolder):
    """The folder of regions that were made with one set of `settings`."""

    def __init__(self, cache_dir: Path, settings: Mapping[str, object]) -> None:
        super().__init__(cache_dir / "regions" / f"{settings['kind']}-{digest(settings)}")
        manifest = self.folder / "store.json"
        if manifest.is_file():
            check_format_version(read_json(manifest).get("format_version"), FORMAT_VERSION, f"The store {self.folder}")
        else:
            write_json(manifest, {"format_version": FORMAT_VERSION, "settings": settings}, indent=1)

    def regions(self, key: str, width: float, height: float) -> Regions:
        """An entry. The annotated size is the frame for boxes that were imported with no size of their own."""
        tensors = self.read(key)
        if "pixel_boxes" in tensors:
            tensors["boxes"] = tensors.pop("pixel_boxes") / torch.tensor([width, height] * 2)
        return Regions(**tensors)
