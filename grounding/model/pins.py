"""Conditioning the CRF on boxes that a person has fixed. Pins are [P]: a candidate's number, FREE or ABSENT."""

from typing import NamedTuple

import torch
from torch import Tensor

from grounding.structures.batch import Batch, Scores

FREE, ABSENT = -1, -2


class Conditioned(NamedTuple):
    """A chain that is ready to decode.

    Attributes:
        scores: ε and τ, given the pins and which phrases are absent.
        to_decode: the same, with an ε that also gives each absent phrase a box.
        present, in_doubt: [P], as in `Ranking`.
    """

    scores: Scores
    to_decode: Scores
    present: Tensor
    in_doubt: Tensor


def pinned(scores: Scores, pins: Tensor) -> Scores:
    """Forbidding a phrase's other labels conditions the CRF on its pin, exactly."""
    fixed = pins >= 0
    others = fixed[:, None] & (torch.arange(scores.emissions.shape[1], device=pins.device) != pins[:, None])
    return scores._replace(
        emissions=scores.emissions.masked_fill(fixed[:, None], 0).masked_fill(others, -torch.inf),
        offsets=None if scores.offsets is None else scores.offsets * ~fixed[:, None, None],
    )


def without_edges(scores: Scores, cut: Tensor) -> Scores:
    """With a τ of 0 on the edges that [E] `cut` marks, so that they tie nothing."""
    if scores.transitions is None:
        return scores
    return scores._replace(transitions=scores.transitions.masked_fill(cut[:, None, None], 0))


def given_pins(batch: Batch, scores: Scores, pins: Tensor) -> Conditioned:
    """For a model with no null label. Each phrase is present, unless it is pinned as absent and so leaves the chain."""
    absent = pins == ABSENT
    scores = without_edges(pinned(scores, pins), absent[batch.edges()] | absent[batch.children()])
    return Conditioned(scores, scores, (~absent).float(), torch.zeros_like(absent))
