"""A pretrained image backbone of transformers: from a photo to its feature map."""

import inspect
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor, nn
from torchvision.transforms.functional import pil_to_tensor

from grounding.errors import GroundingError, first_line
from grounding.io import hub
from grounding.regions.store import Regions

# For a folder that holds a model and no image processor.
_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
# A ViT's class, distillation and register tokens come before its patches.
_MOST_EXTRA_TOKENS = 8


def pixels_of(image: Image.Image, size: int) -> Tensor:
    """[3, size, size] bytes. The photo is squashed and not cropped, so a box in the unit frame still fits it."""
    return pil_to_tensor(image.resize((size, size), Image.Resampling.BICUBIC))


def _colours(name: str, revision: str | None) -> tuple[Tensor, bool]:
    """The mean and the spread that its processor takes out, and whether it reads BGR."""
    from transformers import AutoImageProcessor

    if Path(name).is_dir() and not any(Path(name).glob("*processor_config.json")):
        return torch.tensor(_IMAGENET), False
    processor = hub.fetch(name, AutoImageProcessor.from_pretrained, revision=revision, trust_remote_code=False)
    given = [processor.image_mean, processor.image_std] if getattr(processor, "do_normalize", False) else [[0.0], [1.0]]
    return torch.tensor(given), bool(getattr(processor, "do_flip_channel_order", False))


class Backbone(nn.Module):
    """A CNN's last stage, or a ViT's last patch tokens in their grid. `channels` is the depth of that map."""

    normalisation: Tensor

    def __init__(self, name: str, size: int, revision: str | None = None) -> None:
        super().__init__()
        from transformers import AutoModel

        network = hub.load_model(name, AutoModel, revision)
        # CLIP and its kin also have a text tower.
        self.network = getattr(network, "vision_model", network)
        # A ViT reads only the size that it was trained at, unless it is told to resize its position embeddings.
        can_resize = "interpolate_pos_encoding" in inspect.signature(self.network.forward).parameters
        is_other_size = getattr(self.network.config, "image_size", size) != size
        self.options = {"interpolate_pos_encoding": True} if can_resize and is_other_size else {}
        # Models of text, and those that give no grid, fail here, each in its own way.
        try:
            with torch.no_grad():
                self.channels = self._map(torch.zeros(1, 3, size, size)).shape[1]
        except Exception as error:
            raise GroundingError(
                f"image_encoder.name={name} is a {type(network).__name__}, which gives no feature map at "
                f"image_encoder.size={size} ({first_line(error)}). Use a backbone such as facebook/dinov2-small."
            ) from None
        normalisation, self.is_bgr = _colours(name, revision)
        self.register_buffer("normalisation", normalisation[:, :, None, None], persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        """[images, channels, H, W] from [images, 3, size, size] bytes."""
        mean, spread = self.normalisation
        pixels = (pixels / 255 - mean) / spread
        return self._map(pixels.flip(1) if self.is_bgr else pixels)

    def _map(self, pixels: Tensor) -> Tensor:
        # Always in eval mode: a few photos a step would spoil BatchNorm's statistics.
        outputs = self.network.eval()(pixel_values=pixels, output_hidden_states=True, **self.options)
        states = (outputs.get("reshaped_hidden_states") or [outputs.last_hidden_state])[-1]
        if states.dim() == 4:
            # The map is square, which tells whether its channels come first or last.
            return states if states.shape[2] == states.shape[3] else states.movedim(3, 1)
        side = pixels.shape[3] // self.network.config.patch_size
        if not 0 <= states.shape[1] - side**2 <= _MOST_EXTRA_TOKENS:
            raise ValueError("its tokens are not one for each patch")
        return states[:, -(side**2) :].unflatten(1, (side, side)).movedim(3, 1)


class FeatureMaps:
    """The frozen backbone as an `Extractor` whose regions are the cells of its map, so that a store can keep them."""

    batch_size = 8

    def __init__(self, name: str, size: int, revision: str | None = None, device: torch.device | str = "cpu") -> None:
        self.name, self.size, self.revision, self.device = name, size, revision, device

    @property
    def settings(self) -> dict[str, object]:
        settings = {"kind": "maps", "model": hub.fingerprint(self.name, self.revision), "size": self.size}
        # Stores from before release 5 hold such a folder's maps under the wrong normalisation.
        return settings | ({"processor": True} if Path(self.name, "processor_config.json").is_file() else {})

    @cached_property
    def backbone(self) -> Backbone:
        return Backbone(self.name, self.size, self.revision).to(self.device)

    def release(self) -> None:
        self.__dict__.pop("backbone", None)

    @torch.no_grad()
    def extract(self, images: Sequence[Image.Image]) -> list[Regions]:
        maps = self.backbone(torch.stack([pixels_of(image, self.size) for image in images]).to(self.device))
        side = maps.shape[3]
        corners = torch.cartesian_prod(*[torch.arange(side) / side] * 2).flip(1)
        return [Regions(torch.cat([corners, corners + 1 / side], 1), one.flatten(1).T.half().cpu()) for one in maps]


def as_map(cells: Regions) -> Tensor:
    """[channels, H, W], from what `FeatureMaps` gave."""
    side = round(len(cells.features) ** 0.5)
    return cells.features.T.unflatten(1, (side, side))
