"""Parts, distances, neighbours and counts, which follow from public boxes."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.questions.asking import Asked, Question
from grounding.data.synthetic.relating import beside, by_distance, neighbours
from grounding.data.synthetic.telling_apart import outermost
from grounding.data.synthetic.things import Thing, kinds, labelled_things, stand_apart, things_of
from grounding.structures.boxes import share_inside
from grounding.structures.records import Photo
from grounding.text.english import NUMBERS, plural

_LINKS = {"nearest": "nearest", "farthest": "farthest from", "left": "to the left of", "right": "to the right of"}
# Of each kind, so that a few crowded photos do not make up the score.
_MOST_A_PHOTO = 3
_BEINGS = {"person", "dog", "horse", "cat", "cow", "bird"}


def _of_things(things: Sequence[Thing], size: tuple[float, float]) -> Iterator[Question]:
    found = [(nouns[0], alike) for nouns, alike in kinds(things)]
    landmarks = [(noun, alike[0]) for noun, alike in found if len(alike) == 1 and not alike[0].is_scenery]
    for noun, alike in found:
        if len(alike) == 1:
            yield from _parts(noun, alike[0], things)
        elif stand_apart(alike):
            yield from _counts(noun, alike, size[0])
            for name, landmark in landmarks:
                if len(others := beside(alike, landmark)) > 1:
                    meant = by_distance(others, landmark) | neighbours(others, landmark, size)
                    for way in (way for way in _LINKS if way in meant):
                        kind = "neighbour" if way in ("left", "right") else "distance"
                        yield Question(kind, f"the {noun} {_LINKS[way]} the {name}", meant[way].box)


def _parts(noun: str, whole: Thing, things: Sequence[Thing]) -> Iterator[Question]:
    """Each part of a body that lies inside this thing, and that has no namesake there."""
    inside = [one for one in things if one.is_body_part and share_inside(one.box, whole.box) > 0.8]
    for part in () if _BEINGS.isdisjoint(whole.nouns) else inside:
        if sum(part.nouns[0] in one.nouns for one in inside) == 1:
            yield Question("part", f"the {part.nouns[0]} of the {noun}", part.box)


def _counts(noun: str, alike: Sequence[Thing], width: float) -> Iterator[Question]:
    if 2 < len(alike) <= 5:
        yield Question("count: all of them", f"[{len(alike)} {plural(noun)}]", [one.box for one in alike])
    for side, some in outermost(alike, width) if len(alike) <= 5 else ():
        caption = f"[the {NUMBERS[len(some)]} {plural(noun)}] on the {side}"
        yield Question("count: those on one side", caption, [one.box for one in some])


def questions(photos: Sequence[tuple[Path, Photo]], labelled: bool = False) -> list[Asked]:
    """`labelled` photos are a detection set's."""
    asked = []
    for path, photo in photos:
        size = (photo.width, photo.height)
        every = list(_of_things((labelled_things if labelled else things_of)(photo), size))
        random.Random(photo.id).shuffle(every)
        tasks = dict.fromkeys(one.task for one in every)
        some = [one for task in tasks for one in [one for one in every if one.task == task][:_MOST_A_PHOTO]]
        asked.append(Asked(path, size, some))
    return asked
