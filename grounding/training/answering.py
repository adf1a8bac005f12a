"""A network's answers for the photos of a split, and gathering them from all the processes."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import torch
from torch import nn

from grounding.data.collating import reachable
from grounding.evaluation.results import Answer, AnsweredPhoto
from grounding.model.decoding import answer
from grounding.model.explaining import contenders
from grounding.model.ranking import Decoding
from grounding.model.targets import TargetRule, known_targets
from grounding.structures.batch import LabelledBatch

Share = TypeVar("Share")


def answered_photos(
    network: nn.Module,
    item: LabelledBatch,
    decoding: Decoding,
    rule: TargetRule | None = None,
) -> Iterator[AnsweredPhoto]:
    """With a target `rule`, each answer also says whether a hit was within reach, and which candidates mattered."""
    rankings = answer(item.batch, network(item.batch), decoding, explain=rule is not None)
    if rule is not None:
        hits = reachable(item.photos, item.batch.to("cpu").candidates)
        targets = known_targets(rule, item.gold, item.batch.candidates)
    start = 0
    for photo in (one.as_marked() for one in item.photos):
        size, own = (photo.width, photo.height), rankings[start : start + len(photo.phrases)]
        chain, answers = [ranking.reasons for ranking in own if ranking.reasons], []
        for row, (phrase, ranking) in enumerate(zip(photo.phrases, own, strict=True)):
            more = (hits[start + row], contenders(chain, row, targets[start + row], size)) if chain else ()
            answers.append(Answer(phrase, ranking._replace(reasons=None).in_pixels(*size), *more))
        yield AnsweredPhoto(photo, answers)
        start += len(own)


def from_all(own: Share, processes: int) -> list[Share]:
    shares = [own] * processes
    if processes > 1:
        torch.distributed.all_gather_object(shares, own)
    return shares


def in_order(shares: Sequence[Sequence[AnsweredPhoto]]) -> list[AnsweredPhoto]:
    """The processes took the photos in turns. One that would have had none repeats a photo."""
    turns = sorted((turn, rank) for rank, own in enumerate(shares) for turn in range(len(own)))
    return list({(one := shares[rank][turn]).photo.id: one for turn, rank in turns}.values())
