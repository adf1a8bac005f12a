"""OWL-ViT, frozen: the boxes and features of an image, and the queries that score them against text."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import box_convert, nms
from torchvision.transforms.functional import pil_to_tensor

from grounding import hub
from grounding.regions.int8 import ROUNDING_VERSION, quantise
from grounding.regions.store import Regions

# A store serves any data set, so when it keeps fewer boxes it ranks them by these and not by a split's head words.
_EVERYDAY_WORDS = (
    *("man", "woman", "child", "people", "crowd", "shirt", "jacket", "pants", "dress", "hat", "glasses", "shoe"),
    *("hair", "hand", "face", "dog", "horse", "animal", "car", "bicycle", "boat", "instrument", "ball", "bag"),
    *("table", "chair", "food", "sign", "tool", "building", "wall", "street", "grass", "tree", "water", "sky"),
)
_KEEP_NMS = 0.8
_QUERY_BATCH = 128


class OwlViT:
    """The detector. Its weights load on first use.

    Args:
        name: a hub name or a folder.
        keep: how many of its boxes to give for an image; all by default.
        int8: run the image encoder in 8-bit integers, which is faster on a CPU and changes the features a little.
    """

    def __init__(
        self, name: str, keep: int | None = None, int8: bool = False, device: torch.device | str = "cpu"
    ) -> None:
        self.name, self.keep, self.int8, self.device = name, keep, int8, torch.device(device)
        self.batch_size = 1 if self.device.type == "cpu" else 16
        self._queries: dict[str, Tensor] = {}

    @property
    def settings(self) -> dict[str, object]:
        rounding = self.int8 and ROUNDING_VERSION
        return {"kind": "owlvit", "model": hub.fingerprint(self.name), "keep": self.keep, "int8": rounding}

    @cached_property
    def network(self) -> Any:
        from transformers import OwlViTForObjectDetection

        network = hub.fetch(self.name, OwlViTForObjectDetection.from_pretrained, dtype=torch.float32).to(self.device)
        if self.int8:
            quantise(network.owlvit.vision_model)
        return network

    @cached_property
    def processor(self) -> Any:
        from transformers import OwlViTImageProcessor

        return hub.fetch(self.name, OwlViTImageProcessor.from_pretrained)

    @cached_property
    def tokenizer(self) -> Any:
        return hub.load_tokenizer(self.name)

    @torch.no_grad()
    def extract(self, images: Sequence[Image.Image]) -> list[Regions]:
        tensors = [pil_to_tensor(image) for image in images]
        pixels = self.processor(images=tensors, return_tensors="pt", input_data_format="channels_first").pixel_values
        grid = self.network.image_embedder(pixels.to(self.device))[0]
        features = grid.flatten(1, 2)
        boxes = box_convert(self.network.box_predictor(features, grid), "cxcywh", "xyxy").clamp(0, 1)
        # The logit is (cosine + shift) * scale. All of it that does not depend on the text folds into two numbers.
        head = self.network.class_head
        scale = head.elu(head.logit_scale(features)) + 1
        length = head.dense0(features).norm(dim=-1, keepdim=True) + 1e-6
        affine = torch.cat([scale / length, head.logit_shift(features) * scale], -1)
        return [
            self._kept(Regions(*parts)) for parts in zip(boxes.cpu(), features.half().cpu(), affine.cpu(), strict=True)
        ]

    @torch.no_grad()
    def queries(self, texts: Sequence[str]) -> Tensor:
        """[texts, D + 1] for `Regions.logits`. The detector reads the first 14 word pieces of each."""
        texts = [text.lower() for text in texts]
        new = sorted(set(texts) - self._queries.keys(), key=lambda text: (len(text), text))
        for start in range(0, len(new), _QUERY_BATCH):
            batch = new[start : start + _QUERY_BATCH]
            longest = self.network.config.text_config.max_position_embeddings
            tokens = self.tokenizer(
                batch, padding=True, truncation=True, max_length=longest, split_special_tokens=True, return_tensors="pt"
            )
            embedded = self.network.owlvit.get_text_features(**tokens.to(self.device)).pooler_output
            projection = self.network.class_head.dense0
            weights = torch.cat([projection.weight, projection.bias[:, None]], 1)
            self._queries.update(zip(batch, (torch.nn.functional.normalize(embedded) @ weights).cpu(), strict=True))
        return torch.stack([self._queries[text] for text in texts])

    def _kept(self, regions: Regions) -> Regions:
        if self.keep is None:
            return regions
        scores = regions.logits(self.queries(_EVERYDAY_WORDS)).amax(0)
        kept = nms(regions.boxes, scores, _KEEP_NMS)[: self.keep]
        return Regions(**{name: tensor[kept] for name, tensor in regions.tensors().items()})
