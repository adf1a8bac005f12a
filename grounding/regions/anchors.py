"""Fixed proposals that need no detector: the same boxes in every photo, clustered from the training boxes."""

from collections.abc import Sequence

import torch
from PIL import Image
from torch import Tensor

from grounding.errors import GroundingError
from grounding.io.files import digest
from grounding.regions.store import Regions
from grounding.structures.boxes import iou

_ROUNDS = 30


class Anchors:
    """An `Extractor` of boxes alone. Their features come from `image_encoder`.

    Args:
        count: how many to cluster.
        anchors: the boxes in the unit frame, which a run clusters once and its checkpoints hold.
    """

    batch_size = 64

    def __init__(self, count: int = 100, anchors: Sequence[Sequence[float]] = ()) -> None:
        self.count, self.anchors = count, anchors

    @property
    def settings(self) -> dict[str, object]:
        return {"kind": "anchors", "count": len(self.anchors), "boxes": digest(self.anchors)}

    def extract(self, images: Sequence[Image.Image]) -> list[Regions]:
        return [Regions(torch.tensor(self.anchors), torch.zeros(len(self.anchors), 0).half())] * len(images)


def clustered(boxes: Tensor, count: int) -> list[list[float]]:
    """k-means with IoU as the likeness, as in YOLOv2. It has its own seed, so all of a sweep's runs share its boxes."""
    distinct = boxes.unique(dim=0)
    if len(distinct) < count:
        raise GroundingError(f"regions.count={count} is more than the {len(distinct)} training boxes. Lower it.")
    centres = distinct[torch.randperm(len(distinct), generator=torch.Generator().manual_seed(0))[:count]]
    for _ in range(_ROUNDS):
        nearest = torch.cat([iou(part, centres).argmax(1) for part in boxes.split(2048)])
        centres = centres.scatter_reduce(0, nearest[:, None].expand(-1, 4), boxes, "mean", include_self=False)
    return centres.double().round(decimals=4).tolist()
