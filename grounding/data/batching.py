"""Joining examples into a batch, and setting the gold boxes beside it."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.utils.data import Dataset

from grounding.batch import Batch, Candidates, Gold, Text
from grounding.boxes import HIT_IOU, accepted, iou, stacked
from grounding.data.examples import Example
from grounding.data.preparation import Examples
from grounding.data.records import Photo
from grounding.regions.candidates import used_regions


class TrainingBatch(NamedTuple):
    batch: Batch
    gold: Gold
    image_ids: list[str]


class EvaluationBatch(NamedTuple):
    batch: Batch
    image_ids: list[str]


def collate(examples: Sequence[Example]) -> Batch:
    widest = max(example.candidates.mask.shape[1] for example in examples)
    text = Text(*map(torch.cat, zip(*(example.text for example in examples), strict=True)))
    widened = (_widened(example.candidates, widest) for example in examples)
    candidates = Candidates(*map(torch.cat, zip(*widened, strict=True)))
    sizes = [(one.text.tokens.shape[0], one.features.shape[0], one.text.spans.shape[0]) for one in examples]
    tokens, regions, phrases = torch.tensor(sizes).unbind(1)
    lengths = torch.tensor([len(caption.phrases) for example in examples for caption in example.photo.captions])
    owners = torch.repeat_interleave(phrases)
    return Batch(
        text=text._replace(spans=text.spans + (tokens.cumsum(0) - tokens)[owners, None]),
        features=torch.cat([example.features for example in examples]),
        candidates=candidates._replace(members=candidates.members + (regions.cumsum(0) - regions)[owners, None, None]),
        captions=torch.repeat_interleave(lengths),
    )


def _widened(candidates: Candidates, width: int) -> Candidates:
    if (missing := width - candidates.mask.shape[1]) == 0:
        return candidates
    padded = [torch.cat([part, part.new_zeros(len(part), missing, *part.shape[2:])], 1) for part in candidates[:4]]
    return Candidates._make([*padded, candidates.queries])


def match_gold(photos: Sequence[Photo], candidates: Candidates, protocol: str) -> Gold:
    own = [[phrase.boxes for caption in photo.captions for phrase in caption.phrases] for photo in photos]
    frames = torch.tensor([(photo.width, photo.height) * 2 for photo in photos])
    frames = frames.repeat_interleave(torch.tensor([len(phrases) for phrases in own]), 0)
    gold = stacked([accepted(boxes, protocol) for phrases in own for boxes in phrases]) / frames[:, None]
    best, nearest = iou(candidates.boxes, gold).max(2)
    return Gold(best * candidates.mask, gold.gather(1, nearest[:, :, None].expand(-1, -1, 4)))


def collate_for_evaluation(examples: Sequence[Example]) -> EvaluationBatch:
    return EvaluationBatch(collate(examples), [example.photo.id for example in examples])


def collate_for_training(examples: Sequence[Example], protocol: str) -> TrainingBatch:
    """Phrases that no candidate hits leave the chain, and their neighbours meet."""
    batch = collate(examples)
    gold = match_gold([example.photo for example in examples], batch.candidates, protocol)
    kept = (gold.iou.amax(1) >= HIT_IOU).nonzero()[:, 0]
    batch = batch._replace(
        text=batch.text._replace(spans=batch.text.spans[kept]),
        candidates=Candidates(*(part.index_select(0, kept) for part in batch.candidates)),
        captions=batch.captions[kept],
    )
    return TrainingBatch(batch, Gold(gold.iou[kept], gold.boxes[kept]), [example.photo.id for example in examples])


def reachable(examples: Examples, protocols: Sequence[str]) -> dict[str, list[bool]]:
    """By protocol, for each boxed phrase in order, whether any of its candidates is a hit."""
    found: dict[str, list[bool]] = {protocol: [] for protocol in protocols}
    for index in range(len(examples)):
        photo, _, _, candidates = examples[index]
        boxed = [bool(phrase.boxes) for caption in photo.captions for phrase in caption.phrases]
        for protocol in protocols:
            hit = match_gold([photo], candidates, protocol).iou.amax(1) >= HIT_IOU
            found[protocol] += itertools.compress(hit.tolist(), boxed)
    return found


class SingleCaptions(Dataset[Example]):
    """Each caption as an example of its own, for batches that count captions as the paper's do."""

    def __init__(self, examples: Examples) -> None:
        self.examples = examples
        counts = (len(entry.listed.unpack().captions) for entry in examples.entries)
        self.places = [(row, index) for row, count in enumerate(counts) for index in range(count)]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, place: int) -> Example:
        row, index = self.places[place]
        photo, text, features, candidates = self.examples[row]
        first_phrase = sum(len(caption.phrases) for caption in photo.captions[:index])
        first_token = int(text.counts[:index].sum())
        phrases = slice(first_phrase, first_phrase + len(photo.captions[index].phrases))
        tokens = slice(first_token, first_token + int(text.counts[index]))
        return Example(
            photo._replace(captions=photo.captions[index : index + 1]),
            Text(text.tokens[tokens], text.states[tokens], text.counts[[index]], text.spans[phrases] - first_token),
            *used_regions(features, Candidates(*(part[phrases] for part in candidates))),
        )
