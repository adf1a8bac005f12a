"""OWL-ViT and OWLv2, frozen: the boxes and features of an image, and the queries that score them against text."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from cachetools import LRUCache
from PIL import Image
from torch import Tensor
from torchvision.ops import box_convert, nms
from torchvision.transforms.functional import pil_to_tensor

from grounding.errors import GroundingError
from grounding.io import hub
from grounding.io.batching import similar_lengths
from grounding.regions.int8 import ROUNDING_VERSION, Patches, has_int8_kernels, quantise
from grounding.regions.store import Regions

# A store serves any data set, so when it keeps fewer boxes it ranks them by these and not by a split's head words.
_EVERYDAY_WORDS = (
    *("man", "woman", "child", "people", "crowd", "shirt", "jacket", "pants", "dress", "hat", "glasses", "shoe"),
    *("hair", "hand", "face", "dog", "horse", "animal", "car", "bicycle", "boat", "instrument", "ball", "bag"),
    *("table", "chair", "food", "sign", "tool", "building", "wall", "street", "grass", "tree", "water", "sky"),
)
_KEEP_NMS = 0.8
_LARGEST_PADDED = 2048
_QUERY_BATCH = 128
_REMEMBERED_QUERIES = 16384
# Neither the tokenizer nor the memo of queries can serve two threads at once.
_QUERYING = threading.Lock()
_CLASS_PREFIXES = {"owlvit": "OwlViT", "owlv2": "Owlv2"}


class Owl:
    """The detector. Its weights load on first use.

    Args:
        model: a hub name or a folder, of either family and any size.
        keep: how many of its boxes to give for an image; all by default.
        int8: on an x86 CPU, run the image encoder in 8-bit integers, which is faster and changes the features a little.
            Any other device runs it exactly, and so fills the exact store.
        revision: the hub commit to load.
    """

    def __init__(
        self,
        model: str,
        keep: int | None = None,
        int8: bool = False,
        device: torch.device | str = "cpu",
        revision: str | None = None,
    ) -> None:
        self.model, self.keep, self.revision, self.device = model, keep, revision, torch.device(device)
        self.int8 = int8 and has_int8_kernels(self.device)
        self.batch_size = 1 if self.device.type == "cpu" else 16
        self._queries: LRUCache[str, Tensor] = LRUCache(_REMEMBERED_QUERIES)

    @property
    def settings(self) -> dict[str, object]:
        rounding = self.int8 and ROUNDING_VERSION
        return {
            "kind": "owlvit",
            "model": hub.fingerprint(self.model, self.revision),
            "keep": self.keep,
            "int8": rounding,
        }

    def release(self) -> None:
        """Free the weights until they are next needed."""
        self.__dict__.pop("network", None)

    @cached_property
    def family(self) -> str:
        if (family := hub.load_config(self.model, self.revision).model_type) not in _CLASS_PREFIXES:
            raise GroundingError(f"{self.model} is a {family} model. regions.model must name an OWL-ViT or an OWLv2.")
        return family

    def _library_class(self, suffix: str) -> Any:
        import transformers

        return getattr(transformers, _CLASS_PREFIXES[self.family] + suffix)

    @cached_property
    def network(self) -> Any:
        network = hub.load_model(self.model, self._library_class("ForObjectDetection"), self.revision).to(self.device)
        vision_model = getattr(network, self.family).vision_model
        if self.int8:
            quantise(vision_model)
        elif self.device.type == "cuda":
            # cuDNN would round the convolution to TF32, and a store must hold the same features whatever filled it.
            vision_model.embeddings.patch_embedding = Patches(vision_model.embeddings.patch_embedding)
        return network

    @cached_property
    def processor(self) -> Any:
        return hub.fetch(self.model, self._library_class("ImageProcessor").from_pretrained, revision=self.revision)

    @cached_property
    def tokenizer(self) -> Any:
        return hub.load_tokenizer(self.model, self.revision)

    @torch.no_grad()
    def extract(self, images: Sequence[Image.Image]) -> list[Regions]:
        tensors = [pil_to_tensor(self._shrunk(image)) for image in images]
        pixels = self.processor(images=tensors, return_tensors="pt", input_data_format="channels_first").pixel_values
        grid = self.network.image_embedder(pixels.to(self.device))[0]
        features = grid.flatten(1, 2)
        boxes = box_convert(self.network.box_predictor(features, grid), "cxcywh", "xyxy")
        # The logit is (cosine + shift) * scale. All of it that does not depend on the text folds into two numbers.
        head = self.network.class_head
        scale = head.elu(head.logit_scale(features)) + 1
        length = head.dense0(features).norm(dim=-1, keepdim=True) + 1e-6
        affine = torch.cat([scale / length, head.logit_shift(features) * scale], -1)
        found = map(Regions, boxes.cpu(), features.half().cpu(), affine.cpu())
        return [self._kept(self._within(image, regions)) for image, regions in zip(images, found, strict=True)]

    def queries(self, texts: Sequence[str]) -> Tensor:
        """[texts, D + 1] for `Regions.logits`. The detector reads the first 14 word pieces of each."""
        with _QUERYING:
            return self._embedded([text.lower() for text in texts])

    @torch.no_grad()
    def _embedded(self, texts: Sequence[str]) -> Tensor:
        known = {text: self._queries[text] for text in texts if text in self._queries}
        new = defaultdict(list)
        for text in sorted(set(texts) - known.keys()):
            new[tuple(self._tokens(text).input_ids)].append(text)
        for batch in ([text for ids in own for text in new[ids]] for own in similar_lengths(new, _QUERY_BATCH)):
            tokens = self._tokens(batch, padding=True, return_tensors="pt")
            towers = getattr(self.network, self.family)
            embedded = towers.text_projection(towers.text_model(**tokens.to(self.device)).pooler_output)
            projection = self.network.class_head.dense0
            weights = torch.cat([projection.weight, projection.bias[:, None]], 1)
            for text, query in zip(batch, (torch.nn.functional.normalize(embedded) @ weights).cpu(), strict=True):
                known[text] = self._queries[text] = query.clone()
        return torch.stack([known[text] for text in texts])

    def _tokens(self, texts: str | list[str], **options: Any) -> Any:
        longest = self.network.config.text_config.max_position_embeddings
        return self.tokenizer(texts, truncation=True, max_length=longest, split_special_tokens=True, **options)

    def _shrunk(self, image: Image.Image) -> Image.Image:
        """OWLv2's processor pads to a square and blurs before it resizes, which at full size takes gigabytes."""
        if self.family != "owlv2" or (scale := _LARGEST_PADDED / max(image.size)) >= 1:
            return image
        return image.resize((max(round(image.width * scale), 1), max(round(image.height * scale), 1)))

    def _within(self, image: Image.Image, regions: Regions) -> Regions:
        """OWLv2 pads the image to a square, below and to the right. Boxes that begin in the padding are dropped."""
        if self.family == "owlv2":
            regions = regions._replace(boxes=regions.boxes * max(image.size) / torch.tensor(image.size * 2))
            inside = (regions.boxes[:, :2] < 1).all(1)
            regions = regions.select(inside) if inside.any() else regions
        return regions._replace(boxes=regions.boxes.clamp(0, 1))

    def _kept(self, regions: Regions) -> Regions:
        if self.keep is None:
            return regions
        scores = regions.logits(self.queries(_EVERYDAY_WORDS)).amax(0)
        return regions.select(nms(regions.boxes, scores, _KEEP_NMS)[: self.keep])
