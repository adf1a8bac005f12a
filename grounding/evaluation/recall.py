"""Recall@k under both protocols, as MDETR's evaluator counts it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from grounding.boxes import HIT_IOU, Box, accepted, iou, stacked
from grounding.data.records import Photo, Phrase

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
        gold = stacked([accepted(phrase.boxes, protocol) for phrase in phrases[chunk]], torch.float64)
        predicted = stacked([boxes[: max(CUTOFFS)] for boxes in ranked[chunk]], torch.float64)
        hit = (iou(predicted, gold) >= HIT_IOU).any(2)
        for cutoff in CUTOFFS:
            found[cutoff] += hit[:, :cutoff].any(1).tolist()
    return found


def type_counts(phrases: Iterable[Phrase]) -> dict[str, int]:
    """A phrase counts once under "all", and once under each of its types."""
    counts = Counter(name for phrase in phrases for name in {"all", *phrase.types})
    return {name: counts[name] for name in sorted(counts, key=lambda name: (name != "all", name))}


def share_by_type(phrases: Sequence[Phrase], flags: Sequence[bool]) -> dict[str, float]:
    flagged = type_counts(phrase for phrase, flag in zip(phrases, flags, strict=True) if flag)
    return {name: flagged.get(name, 0) / count for name, count in type_counts(phrases).items()}


def score(
    phrases: Sequence[Phrase], ranked: Sequence[Sequence[Box]], reachable: Mapping[str, Sequence[bool]] | None = None
) -> Results:
    """Score each phrase's boxes, best first. With `reachable`, by protocol, add the candidates' ceiling."""
    results: Results = {"phrases": len(phrases)}
    for protocol in PROTOCOLS:
        found = hits(phrases, ranked, protocol)
        results[protocol] = {f"recall@{cutoff}": share_by_type(phrases, found[cutoff]) for cutoff in CUTOFFS}
        if reachable:
            results[protocol]["ceiling"] = share_by_type(phrases, reachable[protocol])
    return results
