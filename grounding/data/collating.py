"""Joining encoded photos into a batch, and setting the gold boxes beside it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from grounding.data.encoding import EncodedPhoto
from grounding.structures.batch import Batch, Candidates, Facts, Gold, Images, LabelledBatch, Text
from grounding.structures.boxes import HIT_IOU, Box, iou, stacked
from grounding.structures.records import Photo


def collate(encoded: Sequence[EncodedPhoto]) -> Batch:
    text = Text(*map(torch.cat, zip(*(one.text for one in encoded), strict=True)))
    tokens, phrases = torch.tensor([(len(one.text.tokens), len(one.text.spans)) for one in encoded]).unbind(1)
    lengths = torch.tensor([len(caption.phrases) for one in encoded for caption in one.photo.captions])
    images = [one.image for one in encoded if one.image is not None]
    owners = torch.repeat_interleave(torch.tensor([len(one.photo.captions) for one in encoded]))
    return Batch(
        text=text._replace(spans=text.spans + (tokens.cumsum(0) - tokens).repeat_interleave(phrases)[:, None]),
        features=torch.cat([one.features for one in encoded]),
        candidates=Candidates.joined([one.candidates for one in encoded], [len(one.features) for one in encoded]),
        captions=torch.repeat_interleave(lengths),
        parts=torch.tensor([phrase.is_part for one in encoded for phrase in one.photo.phrases]),
        images=Images(torch.stack(images), owners) if images else None,
    )


def match_gold(photos: Sequence[Photo], candidates: Candidates, protocol: str) -> Gold:
    phrases = [phrase for photo in photos for phrase in photo.phrases]
    frames = torch.tensor([(photo.width, photo.height) * 2 for photo in photos])
    frames = frames.repeat_interleave(torch.tensor([len(photo.phrases) for photo in photos]), 0)

    def nearest(boxes: Sequence[Sequence[Box]]) -> tuple[Tensor, Tensor]:
        gold = stacked(boxes) / frames[:, None]
        best, which = iou(candidates.boxes, gold).max(2)
        return best * candidates.mask, gold.gather(1, which[:, :, None].expand(-1, -1, 4))

    return Gold(
        *nearest([phrase.accepted(protocol) for phrase in phrases]),
        *nearest([phrase.boxes for phrase in phrases]),
        torch.tensor([phrase.names_several for phrase in phrases]),
        nearest([phrase.peers for phrase in phrases])[0],
    )


def collate_labelled(encoded: Sequence[EncodedPhoto], protocol: str) -> LabelledBatch:
    batch, photos = collate(encoded), [one.photo for one in encoded]
    flags = torch.tensor([(one.absent, one.describes, one.denied) for photo in photos for one in photo.phrases])
    return LabelledBatch(batch, match_gold(photos, batch.candidates, protocol), Facts(*flags.unbind(1)), photos)


def reachable(photos: Sequence[Photo], candidates: Candidates) -> list[dict[str, bool]]:
    """For each phrase, by protocol, whether any of its candidates is a hit."""
    gold = match_gold(photos, candidates, "merged")
    hits = torch.stack([gold.iou.amax(1), gold.instance_iou.amax(1)], 1) >= HIT_IOU
    return [{"merged": merged, "any": single} for merged, single in hits.tolist()]
