"""Recall@k under both protocols, as MDETR's evaluator counts it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from grounding.structures.boxes import HIT_IOU, Box, iou, stacked
from grounding.structures.records import Photo, Phrase

PROTOCOLS = ("merged", "any")
CUTOFFS = (1, 5, 10)
_CHUNK = 2048

Results = dict[str, Any]


def boxed_phrases(photos: Iterable[Photo]) -> list[Phrase]:
    """The phrases that count, in the order that every per-phrase list here follows."""
    return [phrase for photo in photos for caption in photo.captions for phrase in caption.boxed]


def hits(phrases: Sequence[Phrase], ranked: Sequence[Sequence[Box]], protocol: str) -> dict[int, list[bool]]:
    """For each cutoff k, whether each phrase has a hit among its first k boxes."""
    found: dict[int, list[bool]] = {cutoff: [] for cutoff in CUTOFFS}
    for start in range(0, len(phrases), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        gold = stacked([phrase.accepted(protocol) for phrase in phrases[chunk]], torch.float64)
        predicted = stacked([boxes[: max(CUTOFFS)] for boxes in ranked[chunk]], torch.float64)
        hit = (iou(predicted, gold) >= HIT_IOU).any(2)
        for cutoff in CUTOFFS:
            found[cutoff] += hit[:, :cutoff].any(1).tolist()
    return found


def type_counts(phrases: Iterable[Phrase]) -> dict[str, int]:
    """A phrase counts once under "all", and once under each of its types."""
    counts = Counter(name for phrase in phrases for name in {"all", *phrase.types})
    return {name: counts[name] for name in sorted(counts, key=lambda name: (name != "all", name))}


def mean_by_type(phrases: Sequence[Phrase], values: Sequence[float]) -> dict[str, float]:
    by_type = defaultdict(list)
    for phrase, value in zip(phrases, values, strict=True):
        for name in {"all", *phrase.types}:
            by_type[name].append(value)
    return {name: math.fsum(by_type[name]) / count for name, count in type_counts(phrases).items()}


def score(phrases: Sequence[Phrase], ranked: Mapping[str, Sequence[Sequence[Box]]]) -> Results:
    """Score each phrase's boxes, best first, which `ranked` gives for each protocol."""
    results: Results = {"phrases": len(phrases)}
    for protocol in PROTOCOLS:
        found = hits(phrases, ranked[protocol], protocol)
        results[protocol] = {f"recall@{cutoff}": mean_by_type(phrases, found[cutoff]) for cutoff in CUTOFFS}
    return results
