from collections.abc import Sequence

import torch
from PIL.Image import Image
from torch import Tensor
from torchvision.ops import box_convert
from transformers import AutoTokenizer, GroundingDinoForObjectDetection, GroundingDinoImageProcessor

from grounding import GroundingError
from grounding.regions.store import Regions


class GroundingDino:
    """Grounding DINO reads the caption first, so its boxes and their features belong to that caption."""

    def __init__(self, name: str = "IDEA-Research/grounding-dino-tiny", device: torch.device | str = "cpu") -> None:
        self.settings = {"kind": "grounding-dino", "name": name, "version": 2}
        self.network = GroundingDinoForObjectDetection.from_pretrained(name, use_kernels=False).to(device).eval()
        self.processor = GroundingDinoImageProcessor.from_pretrained(name)
        self.tokenizer = AutoTokenizer.from_pretrained(name)

    def ground(self, image: Image, caption: str, phrases: Sequence[tuple[int, int]]) -> tuple[Regions, Tensor]:
        # It reads only words that a stop follows. Those after the last stop would each be read alone, in no order.
        sentence = caption if caption.rstrip().endswith((".", "?")) else f"{caption} ."
        text = self.tokenizer(sentence, return_offsets_mapping=True, return_tensors="pt")
        starts, ends = text.pop("offset_mapping")[0].T
        if len(starts) > (longest := self.network.config.max_text_len):
            raise GroundingError(f"{caption!r:.60} has {len(starts)} word pieces, and Grounding DINO reads {longest}.")
        device = self.network.device
        found = self.network(**text.to(device), **self.processor(images=image, return_tensors="pt").to(device))
        # Its logit is a box's state times a word piece's state. So a phrase's query is the mean state of its pieces.
        pieces = found.encoder_last_hidden_state_text[0].cpu()
        queries = torch.stack([pieces[(starts < end) & (start < ends)].mean(0) for start, end in phrases])
        boxes = box_convert(found.pred_boxes[0].cpu(), "cxcywh", "xyxy").clamp(0, 1)
        return Regions(boxes, found.last_hidden_state[0].half().cpu()), torch.nn.functional.pad(queries, (0, 1))
