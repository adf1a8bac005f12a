"""Joining encoded photos into a batch, and setting the gold boxes beside it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from grounding.data.encoding import EncodedPhoto
from grounding.structures.batch import Batch, Candidates, Coreference, Facts, Gold, Images, LabelledBatch, Text
from grounding.structures.boxes import HIT_IOU, Box, iou, stacked
from grounding.structures.records import NO_PARENT, Caption, Photo


def collate(encoded: Sequence[EncodedPhoto]) -> Batch:
    text = Text(*map(torch.cat, zip(*(one.text for one in encoded), strict=True)))
    sizes = torch.tensor([(len(one.text.tokens), len(one.text.spans), len(one.text.counts)) for one in encoded])
    tokens, phrases, sentences = sizes.unbind(1)
    spans = text.spans + (tokens.cumsum(0) - tokens).repeat_interleave(phrases)[:, None]
    captions = [caption for one in encoded for caption in one.photo.captions]
    images = [one.image for one in encoded if one.image is not None]
    batch = Batch(
        text=text._replace(spans=spans),
        features=torch.cat([one.features for one in encoded]),
        candidates=Candidates.joined([one.candidates for one in encoded], [len(one.features) for one in encoded]),
        captions=torch.searchsorted(text.counts.cumsum(0), spans[:, 0].contiguous(), right=True),
        parts=torch.tensor([phrase.mention.is_part for caption in captions for phrase in caption.phrases]),
        images=Images(torch.stack(images), torch.repeat_interleave(sentences)) if images else None,
        coreference=_coreference(captions),
    )
    return batch._replace(tree=_tree(captions, batch.parents().tolist()))


def _tree(captions: Sequence[Caption], in_chains: Sequence[int]) -> Tensor | None:
    parents, is_tree = list[int](), False
    for caption in captions:
        first = len(parents)
        for row, phrase in enumerate(caption.phrases, first):
            is_tree |= phrase.mention.parent is not None
            own = in_chains[row] if phrase.mention.parent is None else first + phrase.mention.parent
            parents.append(NO_PARENT if phrase.mention.parent == NO_PARENT else own)
    return torch.tensor(parents) if is_tree else None


def _coreference(captions: Sequence[Caption]) -> Coreference | None:
    antecedents, rivals, said_absent = list[int](), list[tuple[int, int]](), list[bool]()
    for caption in captions:
        first = len(antecedents)
        for row, phrase in enumerate(caption.phrases, first):
            antecedent = phrase.mention.antecedent
            antecedents.append(-1 if antecedent is None else first + antecedent)
            rivals += [(first + rival, row) for rival in phrase.mention.rivals]
            said_absent.append(phrase.mention.said_absent)
    if max(antecedents) < 0 and not rivals and not any(said_absent):
        return None
    is_presumed = [phrase.is_presumed for caption in captions for phrase in caption.phrases]
    pairs = torch.tensor(rivals).long().view(-1, 2)
    return Coreference(torch.tensor(antecedents), pairs, torch.tensor(said_absent), torch.tensor(is_presumed))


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
        nearest([phrase.role.peers for phrase in phrases])[0],
        torch.tensor([len(phrase.boxes) for phrase in phrases]),
    )


def collate_labelled(encoded: Sequence[EncodedPhoto], protocol: str) -> LabelledBatch:
    batch, photos = collate(encoded), [one.photo for one in encoded]
    phrases = [phrase for photo in photos for phrase in photo.phrases]
    flags = torch.tensor([(one.absent, one.role.describes, one.role.denied, one.role.rehearsed) for one in phrases])
    return LabelledBatch(batch, match_gold(photos, batch.candidates, protocol), Facts(*flags.unbind(1)), photos)


def reachable(photos: Sequence[Photo], candidates: Candidates) -> list[dict[str, bool]]:
    """For each phrase, by protocol, whether any of its candidates is a hit."""
    gold = match_gold(photos, candidates, "merged")
    hits = torch.stack([gold.iou.amax(1), gold.instance_iou.amax(1)], 1) >= HIT_IOU
    return [{"merged": merged, "any": single} for merged, single in hits.tolist()]
