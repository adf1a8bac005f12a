"""Learning classes from labelled photos. Cross-validation on those photos makes every choice."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from grounding.detection.average_precision import Scored, best_threshold
from grounding.detection.calibration import Platt
from grounding.detection.classifier import Classifier, ScoredBoxes, detections
from grounding.detection.fitting import Fitter, Rows, platt_scaling, sampled
from grounding.detection.probe import Probe
from grounding.detection.prompts import ANYTHING, prompt_for
from grounding.detection.views import AugmentedRegions
from grounding.structures.objects import AnnotatedPhoto

# L2 penalties, from the strongest down. Infinity leaves the boxes alone.
_PENALTIES = (1.0, 0.15, 0.025)
_BOX_PENALTIES = (np.inf, 100.0, 10.0, 1.0, 0.1)
_FOLDS = 4
_FEWEST_PHOTOS = 3
# These bound the time and the memory, whatever the size of the set.
_ROWS_A_PHOTO, _MOST_ROWS, _MOST_JUDGED = 1000, 80_000, 48
_RAW = Platt(1.0, 0.0, 0.5)
# Where the Platt scaling of a learnt class starts. With few photos, it hardly moves.
_USUAL = Platt(1.78, 1.83, 0.16)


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
    start: Classifier,
    classes: Mapping[str, str],
    photos: Sequence[AnnotatedPhoto],
    view: Callable[[int], AugmentedRegions],
    seed: int = 0,
) -> tuple[list[Probe], Outcome]:
    """The probes to put after those of `start`. `view` gives the regions of a photo by its number."""
    names, prompts = list(classes), [prompt_for(words).wanted or ANYTHING for words in classes.values()]
    queries, untaught = start.detector.queries(prompts), start.calibration.platt
    most = min(_ROWS_A_PHOTO, _MOST_ROWS // len(photos) + 1)
    each = [sampled(number, photo, view(number), names, queries, most, seed) for number, photo in enumerate(photos)]
    fitter = Fitter(Rows(*map(torch.cat, zip(*each, strict=True))))
    shown = [name for name, hits in zip(names, fitter.rows.targets.any(0), strict=True) if hits]
    everything = torch.ones(1, len(fitter.rows.photos), dtype=torch.bool)
    size = len(fitter.mean)
    untouched = Probe(dict(classes), prompts, torch.zeros(len(names), size + 2), torch.zeros(size + 1, 4), untaught)

    def box_heads(folds: torch.Tensor, penalty: float) -> torch.Tensor:
        return untouched.box_head.expand(len(folds), -1, -1) if penalty == np.inf else fitter.box_heads(folds, penalty)

    def final(
        penalties: Sequence[float], box_penalty: float, learnt: list[str], platts: Sequence[Platt]
    ) -> list[Probe]:
        *_, corrections = fitter.corrections(everything, penalties)
        # A class that is left as it was is still known by its name and its words.
        left = [name for name in names if name not in learnt and not start.knows(name)]
        probes = (
            Probe(dict(classes), prompts, corrections[0], box_heads(everything, box_penalty)[0], platts[0]).only(
                learnt
            ),
            untouched._replace(platt=platts[1], is_adjusted=True).only(left),
        )
        return [probe for probe in probes if probe.classes]

    if sum(bool(photo.annotations) for photo in photos) < _FEWEST_PHOTOS:
        learnt = [name for name in shown if not start.knows(name)]
        return final(_PENALTIES[:1], _BOX_PENALTIES[1], learnt, [_USUAL, untaught]), Outcome(len(photos))

    # The photos with boxes are dealt first, so that each fold has some.
    order = sorted(range(len(photos)), key=lambda number: not photos[number].annotations)
    fold_of = torch.tensor(order).argsort() % min(_FOLDS, len(photos))
    folds = fold_of[fitter.rows.photos] != fold_of.unique()[:, None]
    heads = {penalty: box_heads(folds, penalty) for penalty in _BOX_PENALTIES}
    box_penalty = max(heads, key=lambda penalty: fitter.box_fit(heads[penalty], folds))

    judged = sorted(np.random.default_rng(seed).permutation(len(photos))[:_MOST_JUDGED].tolist())
    judge = _Judge([photos[number] for number in judged], list(map(view, judged)), classes)
    before = judge.found([start] * len(judged))
    trials = []
    for corrections in fitter.corrections(folds, _PENALTIES):
        classifiers = [
            Classifier(start.detector, [Probe(dict(classes), prompts, own, head, _RAW)])
            for own, head in zip(corrections, heads[box_penalty], strict=True)
        ]
        trials.append(judge.found([classifiers[fold_of[number]] for number in judged]))
    start_scored, scored = judge.scored(before), list(map(judge.scored, trials))
    best = int(np.argmax([one.ap for one in scored]))
    earlier, later = (one.results()["by_class"] for one in (start_scored, scored[best]))
    helps = scored[best].ap > start_scored.ap
    learnt = [name for name in shown if helps and (later[name] or 0) >= (earlier[name] or 0)]

    left = [name for name in names if name not in learnt and not start.knows(name)]
    platts = _calibrated(scored[best], learnt, _RAW, _USUAL), _calibrated(start_scored, left, untaught, untaught)
    after = np.mean(
        [later[name] if name in learnt else earlier[name] for name in names if earlier[name] is not None] or [0]
    )
    outcome = Outcome(len(judged), start_scored.ap, float(after) if learnt else start_scored.ap)
    return final(_PENALTIES[: best + 1], box_penalty, learnt, platts), outcome


class _Judge(NamedTuple):
    photos: Sequence[AnnotatedPhoto]
    augmented: Sequence[AugmentedRegions]
    classes: Mapping[str, str]

    def found(self, classifiers: Sequence[Classifier]) -> list[dict[str, ScoredBoxes]]:
        return [classifier.find(one, self.classes) for classifier, one in zip(classifiers, self.augmented, strict=True)]

    def scored(self, found: Sequence[Mapping[str, ScoredBoxes]]) -> Scored:
        boxes = [detections(own, (photo.width, photo.height), 0) for photo, own in zip(self.photos, found, strict=True)]
        return Scored(self.photos, boxes, list(self.classes), by_size=False)


def _calibrated(scored: Scored, names: Sequence[str], used: Platt, prior: Platt) -> Platt:
    """For these classes, whose chances came from the scaling `used`."""
    chances, right, gold = scored.verdicts(names)
    if not right.any():
        return prior
    logits = (torch.tensor(chances).float().logit(1e-7) - used.intercept) / used.slope
    # Where scores are true chances, the threshold that gives the highest F1 is half of that F1.
    return Platt(
        *platt_scaling(logits, torch.tensor(right).float(), prior), best_threshold(chances, right, gold)[1] / 2
    )
