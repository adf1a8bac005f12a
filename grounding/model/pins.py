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


def given_pins(batch: Batch, scores: Scores, pins: Tensor | None) -> Conditioned:
    """For a model with no null label. Each phrase is present, unless it is pinned as absent and so leaves the chain."""
    absent = torch.zeros_like(batch.parts) if pins is None else pins == ABSENT
    if pins is not None:
        scores, edges = pinned(scores, pins), batch.edges()
        if scores.transitions is not None:
            cut = absent[edges] | absent[batch.children()]
            scores = scores._replace(transitions=scores.transitions.masked_fill(cut[:, None, None], 0))
    return Conditioned(scores, scores, (~absent).float(), torch.zeros_like(absent))
