"""A question, and the tally of a predictor's answers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from tqdm import tqdm

from grounding import Predictor
from grounding.evaluation.generalised import Expression
from grounding.io.images import read_size
from grounding.structures.boxes import HIT_IOU, Box, overlap

# By task, the score in percent and the number of questions.
Scores = dict[str, tuple[float, int]]


class Question(NamedTuple):
    """`wanted` is the box of one `phrase`, all of its instances, or whether it is present.

    A `pin` fixes the first phrase.
    """

    task: str
    caption: str
    wanted: Box | list[Box] | bool
    phrase: int = 0
    pin: Box | None = None


class Asked(NamedTuple):
    """`frame` is the size that the annotations refer to, whatever the file's."""

    path: Path
    frame: tuple[float, float]
    questions: list[Question]

    def in_file(self, box: Box) -> Box:
        across, down = (side / annotated for side, annotated in zip(read_size(self.path), self.frame, strict=True))
        return box[0] * across, box[1] * down, box[2] * across, box[3] * down


def hits(box: Box, other: Box) -> bool:
    return overlap(box, other) >= HIT_IOU


def summary(verdicts: Iterable[tuple[str, bool]]) -> Scores:
    tally = defaultdict(list)
    for task, verdict in verdicts:
        tally[task].append(verdict)
    return {task: (100 * fmean(own), len(own)) for task, own in sorted(tally.items())}


def judged(predictor: Predictor, photo: Asked) -> Iterable[tuple[str, bool]]:
    captions = list(dict.fromkeys(one.caption for one in photo.questions if not one.pin))
    answers = dict(zip(captions, predictor.predict_many(photo.path, captions), strict=True))
    for task, caption, wanted, number, pin in photo.questions:
        phrase = (predictor.predict(photo.path, caption, {0: photo.in_file(pin)}) if pin else answers[caption])[number]
        if isinstance(wanted, bool):
            yield task, (phrase.present >= 0.5) == wanted
        elif isinstance(wanted, list):
            yield task, Expression([box for box, _ in phrase.instances], list(map(photo.in_file, wanted))).is_exact
        else:
            yield task, hits(phrase.box, photo.in_file(wanted))


def score(predictor: Predictor, photos: Sequence[Asked]) -> Scores:
    asked = [photo for photo in photos if photo.questions]
    return summary(verdict for photo in tqdm(asked, "Asking", unit="photo") for verdict in judged(predictor, photo))
