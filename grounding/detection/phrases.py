"""A class's objects in the fields of a phrase, so that whatever takes phrases takes classes too."""

from dataclasses import replace

import torch

from grounding.detection.classifier import ScoredBoxes
from grounding.model.ranking import RANKS, Ranking, Reasons
from grounding.prediction.answers import PRESENT, GroundedPhrase, Instance
from grounding.structures.boxes import Box, enclosing, in_pixels, stacked
from grounding.text.english import asks_for_all, head_word
from grounding.text.reading import Label

_SHARE_FOR_ALL = 1 / 3
_LEAST = 1e-6


def class_ranking(found: ScoredBoxes, size: tuple[float, float], threshold: float | None) -> Ranking:
    """In pixels. The instances are the boxes that reach the threshold, or else the best one."""
    every, cut = found.above(0), found.threshold if threshold is None else threshold
    if not len(every.boxes):
        return Ranking([(0, 0, *size)], [0.0], None, present=0.0)
    count, chances = max(int((every.chances >= cut).sum()), 1), every.chances.tolist()
    boxes = [in_pixels(box, *size) for box in every.boxes[: count + RANKS].tolist()]
    best, even = torch.tensor([chances[0], cut], dtype=torch.float64).logit(_LEAST)
    ranked = [enclosing(boxes[:count]), *boxes[count:]][:RANKS]
    several = list(zip(boxes[:count], chances, strict=False)) if count > 1 else ()
    return Ranking(ranked, [chances[0], *chances[count:]][: len(ranked)], None, several, float((best - even).sigmoid()))


def class_phrase(label: Label, found: ScoredBoxes, size: tuple[int, int], threshold: float | None) -> GroundedPhrase:
    # For "every dog" a miss is worse than a doubtful box, once the photo is known to show one.
    if threshold is None and asks_for_all(label.name) and (found.chances >= found.threshold).any():
        threshold = found.threshold * _SHARE_FOR_ALL
    return as_phrase(label, class_ranking(found, size, threshold))


def as_phrase(label: Label, ranking: Ranking) -> GroundedPhrase:
    return GroundedPhrase.of(label.name, label.span, ranking, head=head_word(label.name), is_label=True, is_class=True)


def pinned(phrase: GroundedPhrase, box: Box | None) -> GroundedPhrase:
    """A class has no neighbours, so its pin changes nothing else."""
    if box is None:
        return replace(phrase, present=0.0)
    return replace(phrase, box=box, probability=1.0, alternatives=[], present=1.0, instances=[Instance(box, 1.0)])


def class_reasons(phrase: GroundedPhrase, size: tuple[int, int]) -> Reasons:
    """With no chain, each box's ε is the log odds of its own score."""
    boxes, scores = zip(*phrase.instances, *((one.box, one.probability) for one in phrase.alternatives), strict=True)
    chances = torch.tensor(scores)
    return Reasons(stacked([boxes])[0] / torch.tensor(size * 2), chances.logit(_LEAST), chances, 0, None)


def as_scored(ranking: Ranking, size: tuple[int, int]) -> ScoredBoxes:
    """A class that the network has answered. Its instances are all kept if it is present."""
    boxes, chances = zip(*ranking.instances, strict=True)
    scores = torch.tensor(chances) * ranking.present
    cut = float(scores.min()) if ranking.present >= PRESENT else 1.0
    return ScoredBoxes(stacked([boxes])[0] / torch.tensor(size * 2), scores, cut)
