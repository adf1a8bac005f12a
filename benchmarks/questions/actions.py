"""Who does it? Two people of one Flickr30k photo, each asked for by what a real caption says that they do."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.questions.asking import Asked, Question
from grounding.data.synthetic.acting import shared_nouns, telling_clauses
from grounding.data.synthetic.things import things_of
from grounding.structures.boxes import overlap
from grounding.structures.records import Photo


def _of_two_people(photo: Photo) -> list[Question]:
    """One for each, so that always boxing the more prominent one scores 50."""
    things = things_of(photo)
    people = [
        (box, own[0]) for box, own in telling_clauses(photo, things).items() if "person" in shared_nouns(box, things)
    ]
    pair = people[:1] + [one for one in people[1:] if overlap(one[0], people[0][0]) < 0.3][:1]
    return [Question("action", f"[The person] {clause.text}", box) for box, clause in pair if len(pair) == 2]


def questions(photos: Sequence[tuple[Path, Photo]]) -> list[Asked]:
    return [Asked(path, (photo.width, photo.height), _of_two_people(photo)) for path, photo in photos]
