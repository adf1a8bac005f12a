"""Captions that pick things out by another thing: the nearest to it, its neighbour, or its part."""

import math
from collections.abc import Iterator, Sequence

from grounding.data.synthetic.describing import Trait
from grounding.data.synthetic.things import Thing, phrase_of
from grounding.data.synthetic.wordings import WORDINGS, Writer, bare, noun_forms
from grounding.structures.boxes import Box, centre, overlap
from grounding.structures.records import Caption

# One is plainly nearer than another if the other is this many times as far.
_FARTHER = 1.3
# As a share of the photo's side, between the centres of two things whose order is plain.
_GAP = 0.07
_ONE_THING = 0.45
# For each side: its axis, and the sign of a step that way.
_STEPS = {"left": (0, -1), "right": (0, 1), "above": (1, -1), "below": (1, 1)}


def _gap(box: Box, other: Box) -> float:
    return math.hypot(*(max(box[axis] - other[axis + 2], other[axis] - box[axis + 2], 0) for axis in (0, 1)))


def by_distance(alike: Sequence[Thing], landmark: Thing) -> dict[str, Thing]:
    """The "nearest" and the "farthest", where their centres and their edges agree on it."""
    measured = sorted((math.dist(centre(one.box), centre(landmark.box)), row) for row, one in enumerate(alike))
    distances, ordered = [distance for distance, _ in measured], [alike[row] for _, row in measured]
    gaps, found = [_gap(one.box, landmark.box) for one in ordered], {}
    if distances[1] > _FARTHER * distances[0] and gaps[0] == min(gaps):
        found["nearest"] = ordered[0]
    if distances[-1] > _FARTHER * distances[-2] and gaps[-1] == max(gaps):
        found["farthest"] = ordered[-1]
    return found


def neighbours(alike: Sequence[Thing], landmark: Thing, size: tuple[float, float]) -> dict[str, Thing]:
    """For each side of the landmark, the first one that way, where none is level with the landmark or with it."""
    found = {}
    for side, (axis, sign) in _STEPS.items():
        shifts = [
            [(own - its) / length for own, its, length in zip(centre(one.box), centre(landmark.box), size, strict=True)]
            for one in alike
        ]
        steps = sorted((sign * shift[axis], row) for row, shift in enumerate(shifts) if sign * shift[axis] > -_GAP)
        if steps and steps[0][0] > _GAP and all(step > steps[0][0] + _GAP for step, _ in steps[1:]):
            step, row = steps[0]
            if step > abs(shifts[row][1 - axis]):
                found[side] = alike[row]
    return found


def beside(alike: Sequence[Thing], landmark: Thing) -> list[Thing]:
    """Less the landmark itself, as in "the person nearest the child"."""
    return [one for one in alike if overlap(one.box, landmark.box) < _ONE_THING]


def by_landmark(
    noun: str, alike: Sequence[Thing], name: str, landmark: Thing, size: tuple[float, float], writer: Writer
) -> Iterator[Caption]:
    """`name` is a noun that only the landmark goes by."""
    if len(others := beside(alike, landmark)) < 2:
        return
    for kind, found in (("distance", by_distance(others, landmark)), ("neighbour", neighbours(others, landmark, size))):
        for way, thing in found.items():
            phrases = [phrase_of(kind, thing, peers=alike), phrase_of("landmark", landmark).with_role(describes=True)]
            link = writer.pick(WORDINGS["relations"]["side" if way in ("left", "right") else way]).format(side=way)
            words = {"link": link, "item": f"the {name}", "bare_item": name}
            yield writer.caption(writer.pick(WORDINGS["related"]), phrases, **noun_forms(noun), **words)


def part_of(noun: str, trait: Trait, writer: Writer) -> Caption:
    """As in "the head of the horse". It is read as "the horse's head" is, with the owner first."""
    owners, items = zip(*trait.owners, strict=True)
    phrases = [phrase_of("part", *items, any_one=True), phrase_of("owner", *owners, any_one=True)]
    caption = writer.caption(writer.pick(WORDINGS["part_of"]), phrases, item=bare(trait.words), **noun_forms(noun))
    part, owner = caption.phrases
    whole = part._replace(span=(part.span[0], owner.span[1])).with_mention(words=bare(trait.words))
    return caption._replace(phrases=(owner, whole))
