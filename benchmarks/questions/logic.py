"""Negation, false descriptions, order and pins, on COCO photos, in which every person has a box."""

import itertools
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.questions.asking import Asked, Question
from grounding.structures.boxes import Box, area, overlap, share_inside
from grounding.structures.objects import AnnotatedPhoto
from grounding.text.english import with_article

_CARRIED = (
    *("backpack", "baseball bat", "baseball glove", "bicycle", "cell phone", "dog", "frisbee", "handbag", "horse"),
    *("kite", "laptop", "skateboard", "snowboard", "suitcase", "surfboard", "tennis racket", "tie", "umbrella"),
)


def _boxes(photo: AnnotatedPhoto, name: str) -> list[Box]:
    return [one.box for one in photo.annotations if one.label == name]


def _held(photo: AnnotatedPhoto, pair: Sequence[Box]) -> Iterator[tuple[str, Box, Box]]:
    """Each thing that touches just one of two people, with that person and the other."""
    for name in _CARRIED:
        for holder, other in itertools.permutations(pair) if len(boxes := _boxes(photo, name)) == 1 else ():
            if share_inside(boxes[0], holder) > 0.2 and share_inside(boxes[0], other) < 0.02:
                yield name, holder, other


def _in_order(people: Sequence[Box], width: float) -> Iterator[Question]:
    if all(two[0] + two[2] - one[0] - one[2] > 0.2 * width for one, two in itertools.pairwise(people)):
        yield Question("order", "[the second person from the left]", people[1])
        yield Question("order", "[the person] third from the right", people[-3])


def questions(photos: Sequence[tuple[Path, AnnotatedPhoto]]) -> list[Asked]:
    asked, chance = [Asked(path, (photo.width, photo.height), []) for path, photo in photos], random.Random(0)
    for own, (_, photo) in zip(asked, photos, strict=True):
        if any(one.ignored for one in photo.annotations):
            # A crowd hides how many there are, and what they hold.
            continue
        everybody = sorted(_boxes(photo, "person"), key=lambda box: box[0] + box[2])
        people = [box for box in everybody if 6 * area(box) > max(map(area, everybody))]
        if 3 <= len(people) == len(everybody) <= 5:
            own.questions.extend(_in_order(people, photo.width))
        if len(people) != 2 or overlap(*people) >= 0.2:
            continue
        for name, holder, other in _held(photo, people):
            thing = with_article(name)
            lacking = [one for one, (_, its) in zip(asked, photos, strict=True) if not _boxes(its, name)]
            own.questions.append(Question("with", f"[the person with {thing}]", holder))
            own.questions.append(Question("without", f"[the person] without {thing}", other))
            own.questions.append(Question("true description", f"[a person with {thing}]", True))
            for elsewhere in chance.sample(lacking, min(len(lacking), 1)):
                elsewhere.questions.append(Question("false description", f"[a person with {thing}]", False))
        for first, second in itertools.permutations(people):
            own.questions.append(Question("pin", "[a person] next to [another person]", second, 1, first))
    return asked
