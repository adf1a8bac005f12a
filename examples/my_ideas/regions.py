import torch
from PIL.Image import Image
from torchvision.ops import roi_align
from torchvision.transforms.functional import to_tensor

from grounding.regions.store import Regions


class Windows:
    """Sliding windows, each described by its pixels."""

    def __init__(self, side: float = 0.16, steps: int = 16) -> None:
        self.batch_size, self.settings = 8, {"kind": "windows", "side": side, "steps": steps}
        corners = torch.cartesian_prod(*[torch.linspace(0, 1 - side, steps)] * 2)
        self.boxes = torch.cat([corners, corners + side], 1)

    def extract(self, images: list[Image]) -> list[Regions]:
        pixels = [to_tensor(image.resize((64, 64)))[None] for image in images]
        return [Regions(self.boxes, roi_align(one, [self.boxes * 64], 3).flatten(1).half()) for one in pixels]
