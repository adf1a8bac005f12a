"""A mask for each instance, from SAM 2 prompted with its box."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from cachetools import LRUCache, cachedmethod
from torchvision.transforms.functional import pil_to_tensor

from grounding.io import hub
from grounding.prediction.answers import GroundedPhrase, MaskedInstance
from grounding.prediction.photos import KnownPhoto
from grounding.structures.boxes import Box

SEGMENTER = "facebook/sam2.1-hiera-tiny"


class Masker:
    """The model loads on first use. The latest photo's encoding is kept, for all the questions about it."""

    def __init__(self, model: str | None, device: torch.device | str) -> None:
        self.model, self.device = model or SEGMENTER, device
        self._encoded: LRUCache[Hashable, list[torch.Tensor]] = LRUCache(1)

    @cached_property
    def _network(self) -> Any:
        from transformers import Sam2Model

        return hub.load_model(self.model, Sam2Model).to(self.device).eval()

    @cached_property
    def _processor(self) -> Any:
        from transformers import Sam2ImageProcessor

        return hub.fetch(self.model, Sam2ImageProcessor.from_pretrained)

    def masked(self, photo: KnownPhoto, phrases: Sequence[GroundedPhrase]) -> list[GroundedPhrase]:
        boxes = dict.fromkeys(box for phrase in phrases for box, _ in phrase.instances)
        masks = {box: self._run_lengths(photo, box) for box in boxes}
        return [
            replace(phrase, instances=[MaskedInstance.of(one, masks[one.box]) for one in phrase.instances])
            for phrase in phrases
        ]

    @cachedmethod(lambda self: self._encoded, key=lambda self, photo: photo.key)
    def _encode(self, photo: KnownPhoto) -> list[torch.Tensor]:
        image = pil_to_tensor(photo.seen.picture())
        pixels = self._processor(images=[image], return_tensors="pt", input_data_format="channels_first").pixel_values
        return self._network.get_image_embeddings(pixels.to(self.device))

    @torch.no_grad()
    def _run_lengths(self, photo: KnownPhoto, box: Box) -> dict[str, Any]:
        """One at a time, since a mask at the photo's size is large until it is encoded."""
        from pycocotools import mask as coco_masks

        side = self._processor.size["height"]
        prompt = (torch.tensor([[box]]) * side / torch.tensor(photo.size * 2)).to(self.device)
        logits = self._network(
            image_embeddings=self._encode(photo), input_boxes=prompt, multimask_output=False
        ).pred_masks
        (mask,) = self._processor.post_process_masks(logits.float().cpu(), [photo.size[::-1]])
        encoded = coco_masks.encode(np.asfortranarray(mask[0, 0].numpy()))
        return {"size": list(encoded["size"]), "counts": encoded["counts"].decode()}
