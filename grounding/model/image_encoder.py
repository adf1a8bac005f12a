"""Region features from a backbone's map, pooled in each candidate box, as the paper's come from Faster R-CNN."""

import torch
from torch import Tensor, nn
from torchvision.ops import roi_align

from grounding.model.standardised import StandardisedLinear
from grounding.structures.batch import Batch

_CHANNELS = 64
# Each quarter of a box, and the box with its surroundings.
POOLED_SIZE = 5 * _CHANNELS
_SAMPLES_A_SIDE = 3
# Boxes of one photo that agree to this fraction of its side are pooled once.
_GRID = 2**12


def pooled(maps: Tensor, photos: Tensor, boxes: Tensor) -> Tensor:
    """[R, 5 C] from [images, C, H, H] maps, for [R, 4] boxes in the unit frame of the [R] `photos`."""
    margins = (boxes[:, 2:] - boxes[:, :2]) / 4
    grown = (boxes + torch.cat([-margins, margins], 1)).clamp(0, 1)
    parts = (
        roi_align(maps, torch.cat([photos[:, None], own], 1), bins, maps.shape[3], _SAMPLES_A_SIDE, aligned=True)
        for own, bins in ((boxes, 2), (grown, 1))
    )
    return torch.cat([part.flatten(1) for part in parts], 1)


def _distinct(codes: Tensor) -> tuple[Tensor, Tensor]:
    """One place of each value, and for every place the number of its value."""
    values, numbers = codes.unique(return_inverse=True)
    places = torch.arange(len(codes), device=codes.device)
    return torch.zeros_like(values).scatter_reduce(0, numbers, places, "amax"), numbers


class ImageEncoder(nn.Module):
    """Gives a batch whose candidates have pooled features, so any network reads them as it would a detector's.

    Args:
        backbone: one to fine-tune, on the batch's pixels. Without it, the batch brings the frozen one's maps.
        beside: keep the regions' own features too.
    """

    def __init__(self, channels: int, backbone: nn.Module | None, beside: bool) -> None:
        super().__init__()
        self.backbone, self.project, self.beside = backbone, StandardisedLinear(channels, _CHANNELS), beside

    def forward(self, batch: Batch) -> Batch:
        assert batch.images is not None
        candidates, maps = (
            batch.candidates,
            self.backbone(batch.images.values) if self.backbone else batch.images.values,
        )
        maps = self.project(maps.movedim(1, 3)).movedim(3, 1).float().contiguous()
        boxes, members = candidates.boxes.flatten(0, 1).clamp(0, 1), candidates.members.flatten(0, 1)
        codes = photos = batch.images.of_captions[batch.captions].repeat_interleave(candidates.mask.shape[1])
        for corner in (boxes * (_GRID - 1)).long().unbind(1):
            codes = codes * _GRID + corner
        chosen, rows = _distinct(codes)
        features = pooled(maps, photos[chosen], boxes[chosen])
        if self.beside:
            regions = len(batch.features)
            chosen, pairs = _distinct((rows * regions + members[:, 0]) * regions + members[:, 1])
            features, rows = (
                torch.cat([features[rows[chosen]], batch.features[members[chosen]].float().mean(1)], 1),
                pairs,
            )
        members = rows.view(*candidates.mask.shape, 1).expand(-1, -1, 2)
        return batch._replace(features=features, candidates=candidates._replace(members=members))
