"""Whether a model reads the words, on Flickr30k photos in which the most prominent thing is often the wrong one."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.questions.asking import Asked, Question
from grounding.data.synthetic.absence import noun_of
from grounding.data.synthetic.things import Thing, kinds, things_of
from grounding.structures.boxes import area, overlap, share_inside
from grounding.structures.records import Photo
from grounding.text.english import colours_in, singular, words_of

_OBJECTS = {"animals", "vehicles", "instruments", "other"}


def wearers(things: Sequence[Thing]) -> Iterator[tuple[Thing, str]]:
    """Each person with the name of a coloured garment, where somebody else is at least half as large."""
    people = [one for one in things if "person" in one.nouns]
    for garment in (one for one in things if one.worn):
        names = [name for name in garment.phrases if colours_in(name)]
        owners = [one for one in people if share_inside(garment.box, one.box) > 0.8]
        if names and len(owners) == 1:
            box = owners[0].box
            if any(overlap(box, one.box) < 0.3 and 2 * area(one.box) >= area(box) for one in people):
                yield owners[0], names[0]


def _of_pairs(photo: Photo, things: Sequence[Thing]) -> Iterator[Question]:
    for (noun, *_), alike in kinds(things):
        if len(alike) == 2 and overlap(*(boxes := [one.box for one in alike])) < 0.3:
            (left, right), (small, large) = sorted(boxes, key=lambda box: box[0] + box[2]), sorted(boxes, key=area)
            if right[0] + right[2] - left[0] - left[2] > 0.3 * photo.width:
                yield Question("side", f"[The {noun}] on the left", left)
                yield Question("side", f"[The rightmost {noun}]", right)
            if area(large) > 1.8 * area(small):
                yield Question("size", f"[The smaller {noun}]", small)
                yield Question("size", f"[The bigger {noun}]", large)
            return


def questions(photos: Sequence[tuple[Path, Photo]]) -> list[Asked]:
    """A phrase that is asked where it is absent is also asked where it is present, so the words alone score 50."""
    asked, chance = [Asked(path, (photo.width, photo.height), []) for path, photo in photos], random.Random(0)
    said = [{singular(word) for one in photo.captions for word in words_of(one.text)} for _, photo in photos]
    for own, (_, photo) in zip(asked, photos, strict=True):
        things = things_of(photo)
        own.questions.extend(Question("described", f"[A person] in [{name}]", one.box) for one, name in wearers(things))
        own.questions.extend(_of_pairs(photo, things))
        named = zip(photo.phrases, photo.phrase_texts, strict=True)
        for words in {one.boxes: words for one, words in named if one.boxes and _OBJECTS & {*one.types}}.values():
            if others := [one for one, nouns in zip(asked, said, strict=True) if noun_of(words) not in nouns]:
                own.questions.append(Question("presence", f"[{words}]", True))
                chance.choice(others).questions.append(Question("presence", f"[{words}]", False))
    return asked
