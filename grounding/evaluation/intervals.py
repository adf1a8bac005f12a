"""Bootstrap intervals of Recall@1, over the choice of images and of seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from grounding.evaluation.recall import PROTOCOLS, boxed_phrases, hits
from grounding.structures.boxes import Box
from grounding.structures.records import Photo

_RESAMPLES = 10_000


class Tally(NamedTuple):
    """[images] phrases and [protocols, images] hits, in the order of the image ids."""

    phrases: np.ndarray
    hits: np.ndarray


def tally_of(photos: Sequence[Photo], ranked: Sequence[Sequence[Box]]) -> Tally:
    _, owners = np.unique([photo.id for photo in photos for _ in boxed_phrases([photo])], return_inverse=True)
    found = [hits(boxed_phrases(photos), ranked, protocol)[1] for protocol in PROTOCOLS]
    return Tally(np.bincount(owners), np.array([np.bincount(owners, own) for own in found]))


def resampled_recalls(rows: Sequence[Sequence[Tally]]) -> list[np.ndarray]:
    """For each row of runs, [protocols, resamples] of its mean recall.

    A resample draws the same images for every row, which pairs them, and draws each row's runs afresh.
    """
    chance, phrases = np.random.default_rng(0), rows[0][0].phrases

    def counts(size: int) -> np.ndarray:
        return chance.multinomial(size, np.full(size, 1 / size), _RESAMPLES).astype(float)

    images, resampled = counts(len(phrases)), []
    for runs in rows:
        recalls = np.stack([run.hits for run in runs]) @ images.T / np.maximum(images @ phrases, 1)
        mean, size = recalls.mean(0), len(runs)
        drawn = np.einsum("rpn,nr->pn", recalls, counts(size)) / size
        # Resampling n runs gives only (n - 1) / n of their variance, which matters when n is three.
        resampled.append(mean + (drawn - mean) * np.sqrt(size / max(size - 1, 1)))
    return resampled


def interval(resampled: np.ndarray) -> list[float]:
    """The middle 95%."""
    return np.quantile(resampled, [0.025, 0.975]).tolist()
