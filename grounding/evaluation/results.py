"""A model's results on a split: recall under each protocol, its instances, and presence."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from grounding.evaluation.calibration import calibration_error
from grounding.evaluation.generalised import Expression, generalised_scores
from grounding.evaluation.recall import PROTOCOLS, Results, mean_by_type, score
from grounding.model.explaining import Contender
from grounding.model.ranking import Ranking
from grounding.structures.boxes import HIT_IOU, Box, iou, stacked
from grounding.structures.records import Photo, Phrase


class Answer(NamedTuple):
    """What a model made of one phrase, in the pixels of its photo. The last two are there in a final scoring."""

    phrase: Phrase
    ranking: Ranking
    reachable: Mapping[str, bool] | None = None
    contenders: Sequence[Contender] = ()


class AnsweredPhoto(NamedTuple):
    photo: Photo
    answers: list[Answer]


def boxed_answers(photos: Sequence[AnsweredPhoto]) -> list[Answer]:
    return [answer for photo in photos for answer in photo.answers if answer.phrase.boxes]


def matched(found: Sequence[Box], phrase: Phrase) -> list[bool]:
    """Surest first, each box takes the free gold box that it overlaps most, if that is a hit."""
    overlap = iou(*(stacked([boxes], torch.float64)[0] for boxes in (found, phrase.boxes))).numpy()
    taken = []
    for row in overlap:
        taken.append(bool(row.max() >= HIT_IOU))
        if taken[-1]:
            overlap[:, row.argmax()] = 0
    return taken


def instance_scores(answers: Sequence[Answer]) -> tuple[list[float], float]:
    """Each phrase's F1, and the calibration error of the instances' probabilities against whether they are matched."""
    f1, probabilities, outcomes = [], list[float](), list[bool]()
    for phrase, ranking, *_ in answers:
        boxes, own = zip(*ranking.instances, strict=True)
        taken, wanted = matched(boxes, phrase), 1 if phrase.role.any_one else len(phrase.boxes)
        f1.append(2 * min(sum(taken), wanted) / (len(boxes) + wanted))
        probabilities += own
        outcomes += taken
    return f1, calibration_error(probabilities, outcomes) if answers else 0.0


def presence_scores(present: Sequence[float], absent: Sequence[float]) -> dict[str, float]:
    """From the `present` values of each kind. The two kinds weigh the same, however many of each there are."""
    # Imported late, since it is slow to load.
    from torchmetrics.functional.classification import binary_auroc

    values, is_shown = np.array([*present, *absent]), np.arange(len(present) + len(absent)) < len(present)
    weights = np.where(is_shown, 1 / len(present), 1 / len(absent))
    return {
        "absent_phrases": len(absent),
        "auroc": float(binary_auroc(torch.from_numpy(values), torch.from_numpy(is_shown).long())),
        "balanced_accuracy": float(np.average((values >= 0.5) == is_shown, weights=weights)),
        "calibration_error": calibration_error(values, is_shown, weights),
    }


def _expressions(photos: Sequence[AnsweredPhoto]) -> list[Expression]:
    """Those of a split like gRefCOCO's: each caption is one expression, and some have no target."""
    scored = [answer for photo in photos for answer in photo.answers if answer.phrase.scored]
    is_one_each = len(scored) == sum(len(photo.photo.captions) for photo in photos)
    if not is_one_each or len({answer.phrase.absent for answer in scored}) < 2:
        return []
    return [
        Expression([box for box, _ in ranking.instances] if ranking.present >= 0.5 else [], phrase.boxes)
        for phrase, ranking, *_ in scored
    ]


def results_of(photos: Sequence[AnsweredPhoto]) -> Results:
    boxed = boxed_answers(photos)
    phrases = [answer.phrase for answer in boxed]
    results = score(phrases, {name: [answer.ranking.ranked(name) for answer in boxed] for name in PROTOCOLS})
    if all(answer.reachable for answer in boxed):
        for name in PROTOCOLS:
            results[name]["ceiling"] = mean_by_type(phrases, [(answer.reachable or {})[name] for answer in boxed])

    f1, error = instance_scores(boxed)
    several = [(phrase, value) for phrase, value in zip(phrases, f1, strict=True) if phrase.names_several]
    results["instances"] = {"f1": mean_by_type(phrases, f1)}
    if several:
        results["instances"]["several_f1"] = mean_by_type(*zip(*several, strict=True))
    if boxed:
        results["instances"]["calibration_error"] = {"all": error}
    present, absent = list[float](), list[float]()
    for photo, answers in photos:
        truths = (caption.holds(number) for caption in photo.captions for number in range(len(caption.phrases)))
        for (phrase, ranking, *_), holds in zip(answers, truths, strict=True):
            # A description is scored with the phrase that it describes.
            if phrase.scored and not phrase.role.describes:
                (present if holds else absent).append(ranking.present)
    if absent and present:
        results["presence"] = presence_scores(present, absent)
    if expressions := _expressions(photos):
        results["generalised"] = generalised_scores(expressions)
    return results


def headline(results: Results, prefix: str) -> dict[str, float]:
    """The figures over all phrases, under the names that they are logged by."""
    groups = (*PROTOCOLS, "instances")
    figures = {
        f"{group}_{name}": by_type.get("all", 0.0) for group in groups for name, by_type in results[group].items()
    }
    figures |= {
        f"presence_{name}": value for name, value in results.get("presence", {}).items() if name != "absent_phrases"
    }
    figures |= {f"generalised_{name}": value for name, value in results.get("generalised", {}).items()}
    figures |= {name: value for name, value in results.get("detection", {}).items() if isinstance(value, float)}
    return {f"{prefix}/{name}": value for name, value in figures.items()}
