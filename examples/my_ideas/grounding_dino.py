from collections.abc import Sequence

import torch
from PIL.Image import Image
from torch import Tensor
from torchvision.ops import box_convert
from transformers import AutoTokenizer, GroundingDinoForObjectDetection, GroundingDinoImageProcessor

from grounding.regions.store import Regions


class GroundingDino:
    """Grounding DINO reads the caption first, so its boxes and their features belong to that caption."""

    def __init__(self, name: str = "IDEA-Research/grounding-dino-tiny") -> None:
        self.settings = {"kind": "grounding-dino", "name": name}
        self.network = GroundingDinoForObjectDetection.from_pretrained(name).eval()
        self.processor = GroundingDinoImageProcessor.from_pretrained(name)
        self.tokenizer = AutoTokenizer.from_pretrained(name)

    def ground(self, image: Image, caption: str, phrases: Sequence[tuple[int, int]]) -> tuple[Regions, Tensor]:
        text = self.tokenizer(caption, return_offsets_mapping=True, return_tensors="pt")
        starts, ends = text.pop("offset_mapping")[0].T
        found = self.network(**text, **self.processor(images=image, return_tensors="pt"))
        # Its logit is a box's state times a word piece's state. So a phrase's query is the mean state of its pieces.
        pieces = found.encoder_last_hidden_state_text[0]
        queries = torch.stack([pieces[(starts < end) & (start < ends)].mean(0) for start, end in phrases])
        boxes = box_convert(found.pred_boxes[0], "cxcywh", "xyxy").clamp(0, 1)
        return Regions(boxes, found.last_hidden_state[0].half()), torch.nn.functional.pad(queries, (0, 1))
