"""Learning classes from labelled photos. Cross-validation on those photos makes every choice."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from grounding.evaluation.detection import Scored, best_cut
from grounding.model.detection.fitting import Fitter, Rows, fitted_line, sampled
from grounding.model.detection.labeller import Found, Labeller, detections
from grounding.model.detection.lesson import UNTAUGHT, Calibration, Lesson
from grounding.regions.efforts import Viewed
from grounding.structures.labels import LabelledPhoto

# Towards where the detector began, from the strongest down. Infinity leaves the boxes alone.
_PULLS = (1.0, 0.15, 0.025)
_BOX_PULLS = (np.inf, 100.0, 10.0, 1.0, 0.1)
_FOLDS = 4
_FEWEST_PHOTOS = 3
# These bound the time and the memory, whatever the size of the set.
_ROWS_A_PHOTO, _MOST_ROWS, _MOST_JUDGED = 1000, 80_000, 48
_RAW = Calibration(1.0, 0.0, 0.5)


class Outcome(NamedTuple):
    """The AP before and after, each photo judged by a fit that did not see it. None if there are too few photos."""

    photos: int
    before: float | None = None
    after: float | None = None

    def __str__(self) -> str:
        if self.before is None or self.after is None:
            return f"There are too few photos to tell whether learning helped. That takes {_FEWEST_PHOTOS} with boxes."
        if self.after <= self.before:
            return f"Learning did not raise the cross-validated AP of {100 * self.before:.1f}, so no box moves."
        return (
            f"Cross-validated AP on {self.photos} photos: {100 * self.before:.1f} before, {100 * self.after:.1f} after."
            " These folds also chose the strength, so expect a little less on new photos."
        )


def learn(
    start: Labeller, classes: Mapping[str, str], photos: Sequence[LabelledPhoto], view: Callable[[int], Viewed]
) -> tuple[list[Lesson], Outcome]:
    """The lessons to put after those of `start`. `view` gives the regions of a photo by its number."""
    names, queries = list(classes), start.queries(list(classes.values()))
    most = min(_ROWS_A_PHOTO, _MOST_ROWS // len(photos) + 1)
    each = [sampled(number, photo, view(number), names, queries, most) for number, photo in enumerate(photos)]
    fitter = Fitter(Rows(*map(torch.cat, zip(*each, strict=True))))
    shown = [name for name, hits in zip(names, fitter.rows.targets.any(0), strict=True) if hits]
    everything = torch.ones(1, len(fitter.rows.photos), dtype=torch.bool)
    untouched = Lesson(
        dict(classes), torch.zeros(len(names), len(fitter.mean) + 2), torch.zeros(len(fitter.mean) + 1, 4), UNTAUGHT
    )

    def box_heads(folds: torch.Tensor, pull: float) -> torch.Tensor:
        return untouched.box_head.expand(len(folds), -1, -1) if pull == np.inf else fitter.box_heads(folds, pull)

    def final(
        pulls: Sequence[float], box_pull: float, learnt: list[str], calibrations: Sequence[Calibration]
    ) -> list[Lesson]:
        *_, corrections = fitter.corrections(everything, pulls)
        # A class that is left as it was is still known by its name and its words.
        left = [name for name in names if name not in learnt and not start.knows(name)]
        lessons = (
            Lesson(dict(classes), corrections[0], box_heads(everything, box_pull)[0], calibrations[0]).only(learnt),
            untouched._replace(calibration=calibrations[1]).only(left),
        )
        return [lesson for lesson in lessons if lesson.classes]

    if sum(bool(photo.things) for photo in photos) < _FEWEST_PHOTOS:
        learnt = [name for name in shown if not start.knows(name)]
        return final(_PULLS[:1], _BOX_PULLS[1], learnt, [UNTAUGHT] * 2), Outcome(len(photos))

    # The photos with boxes are dealt first, so that each fold has some.
    order = sorted(range(len(photos)), key=lambda number: not photos[number].things)
    fold_of = torch.tensor(order).argsort() % min(_FOLDS, len(photos))
    folds = fold_of[fitter.rows.photos] != fold_of.unique()[:, None]
    heads = {pull: box_heads(folds, pull) for pull in _BOX_PULLS}
    box_pull = max(heads, key=lambda pull: fitter.box_fit(heads[pull], folds))

    judged = sorted(np.random.default_rng(0).permutation(len(photos))[:_MOST_JUDGED].tolist())
    judge = _Judge([photos[number] for number in judged], list(map(view, judged)), classes)
    before = judge.found([start] * len(judged))
    trials = []
    for corrections in fitter.corrections(folds, _PULLS):
        labellers = [
            Labeller(start.detector, [Lesson(dict(classes), own, head, _RAW)])
            for own, head in zip(corrections, heads[box_pull], strict=True)
        ]
        trials.append(judge.found([labellers[fold_of[number]] for number in judged]))
    start_scored, scored = judge.scored(before), list(map(judge.scored, trials))
    best = int(np.argmax([one.ap for one in scored]))
    earlier, later = (one.results()["by_class"] for one in (start_scored, scored[best]))
    helps = scored[best].ap > start_scored.ap
    learnt = [name for name in shown if helps and (later[name] or 0) >= (earlier[name] or 0)]

    left = [name for name in names if name not in learnt and not start.knows(name)]
    calibrations = _calibrated(scored[best], learnt, _RAW), _calibrated(start_scored, left, UNTAUGHT)
    after = np.mean(
        [later[name] if name in learnt else earlier[name] for name in names if earlier[name] is not None] or [0]
    )
    outcome = Outcome(len(judged), start_scored.ap, float(after) if learnt else start_scored.ap)
    return final(_PULLS[: best + 1], box_pull, learnt, calibrations), outcome


class _Judge(NamedTuple):
    photos: Sequence[LabelledPhoto]
    viewed: Sequence[Viewed]
    classes: Mapping[str, str]

    def found(self, labellers: Sequence[Labeller]) -> list[dict[str, Found]]:
        return [labeller.find(one, self.classes) for labeller, one in zip(labellers, self.viewed, strict=True)]

    def scored(self, found: Sequence[Mapping[str, Found]]) -> Scored:
        boxes = [detections(own, (photo.width, photo.height), 0) for photo, own in zip(self.photos, found, strict=True)]
        return Scored(self.photos, boxes, list(self.classes), by_size=False)


def _calibrated(scored: Scored, names: Sequence[str], used: Calibration) -> Calibration:
    """For these classes, whose chances came from the calibration `used`."""
    chances, right, gold = scored.verdicts(names)
    if not right.any():
        return UNTAUGHT
    logits = (torch.tensor(chances).float().logit(1e-7) - used.intercept) / used.slope
    # Where scores are true chances, the threshold that gives the highest F1 is half of that F1.
    return Calibration(*fitted_line(logits, torch.tensor(right).float()), best_cut(chances, right, gold)[1] / 2)
