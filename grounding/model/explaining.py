"""The few candidates that tell why a phrase got its box."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from grounding.model.ranking import Reasons
from grounding.structures.boxes import Box, in_pixels

_SHOWN = 4


class Contender(NamedTuple):
    """One candidate.

    Attributes:
        column: its place among the phrase's candidates.
        from_previous, to_next: its τ with the decoded box of its parent, and summed over those of its children.
            None where there is none.
        target: q, if the gold box is known and some candidate hits it.
    """

    column: int
    box: Box
    decoded: bool
    emission: float
    from_previous: float | None
    to_next: float | None
    marginal: float
    target: float | None


def neighbours(chain: Sequence[Reasons], row: int) -> dict[int, Tensor]:
    """For the parent and each child of a phrase, the [K] τ of its candidates with that neighbour's decoded box."""
    own = chain[row]
    found = {} if own.transitions is None else {row - own.back: own.transitions[chain[row - own.back].chosen]}
    for number, other in enumerate(chain[row + 1 :], row + 1):
        if other.transitions is not None and number - other.back == row:
            found[number] = other.transitions[:, other.chosen]
    return found


def contenders(
    chain: Sequence[Reasons], row: int, targets: Tensor | None, size: tuple[float, float]
) -> list[Contender]:
    """The decoded candidate of phrase `row`, the likeliest others, and the favourites of ε and of its [K] q."""
    own, pulls = chain[row], neighbours(chain, row)
    before, later = pulls.get(row - own.back), [pull for other, pull in pulls.items() if other > row]
    after = sum(later[1:], later[0]) if later else None
    favourites = [int(scores.argmax()) for scores in (own.emissions, targets) if scores is not None]
    likeliest = [
        index for index in own.marginals.argsort(descending=True)[:_SHOWN].tolist() if own.marginals[index] > 0
    ]
    shown = dict.fromkeys([own.chosen, *likeliest, *favourites])

    def value(scores: Tensor | None, index: int) -> float | None:
        return None if scores is None else round(float(scores[index]), 3)

    return [
        Contender(
            index,
            in_pixels(own.boxes[index].tolist(), *size),
            index == own.chosen,
            round(float(own.emissions[index]), 3),
            value(before, index),
            value(after, index),
            round(float(own.marginals[index]), 3),
            value(targets, index),
        )
        for index in shown
        if own.emissions[index].isfinite()
    ]
