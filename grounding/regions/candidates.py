"""Which boxes a phrase chooses among. Only the image and the phrase's own words decide it."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import nms

from grounding.batch import Candidates
from grounding.boxes import overlaps
from grounding.regions.store import Regions

# The members of each group, as ranks among a phrase's distinct detections.
_GROUPS = [*(tuple(range(size)) for size in (2, 3, 4, 5, 6, 8, 12)), (0, 2), (1, 2), (0, 3)]
_DISTINCT = 13
_DISTINCT_NMS = 0.4
# Boxes below this rank for a phrase neither become its own candidates nor count as evidence.
_SHORTLIST = 96


class CandidateRule(NamedTuple):
    """How a detector's boxes are thinned.

    Attributes:
        per_phrase: how many of the boxes that score best for the phrase.
        shared: how many more, from those that score best for any head word of the training phrases.
        nms: the IoU above which a box gives way to a better one.
        groups: whether to add boxes around several detections, for "two men", and the whole image.
    """

    per_phrase: int
    shared: int
    nms: float
    groups: bool


def head_word(phrase: str) -> str:
    """The last word, which is the head of nearly every English noun phrase in a caption."""
    words = re.findall(r"\w[\w-]*", phrase.lower())
    return words[-1] if words else phrase


def commonest_head_words(phrases: Iterable[str]) -> list[str]:
    counts: Counter[str] = Counter()
    for phrase, times in Counter(phrases).items():
        counts[head_word(phrase)] += times
    return sorted(counts, key=lambda word: (-counts[word], word))


def every_region(regions: Regions, phrases: int) -> Candidates:
    """The candidates when no detector can rank the regions: all of them, for each phrase."""
    count = len(regions.boxes)
    return Candidates(
        boxes=regions.boxes.expand(phrases, -1, -1),
        members=torch.arange(count)[:, None].expand(phrases, -1, 2),
        mask=torch.ones(phrases, count, dtype=torch.bool),
        cues=torch.zeros(phrases, count, 0),
        queries=torch.zeros(phrases, 0),
    )


def used_regions(features: Tensor, candidates: Candidates) -> tuple[Tensor, Candidates]:
    """The rows of `features` that some candidate has as a member, and the candidates renumbered to match."""
    used, members = candidates.members.unique(return_inverse=True)
    return features.index_select(0, used), candidates._replace(members=members)


def choose_candidates(regions: Regions, queries: Tensor, vocabulary: Tensor, rule: CandidateRule) -> Candidates:
    """Pick each phrase's candidates, and describe what the detector thinks of them.

    Args:
        queries: [phrases, 2, D + 1], for each phrase and for its head word.
        vocabulary: [words, D + 1], for the commonest head words.
    """
    all_logits = regions.logits(torch.cat([queries[:, 0], queries[:, 1], vocabulary]))
    logits, head_logits, word_logits = all_logits.split([len(queries), len(queries), len(vocabulary)])
    objectness = word_logits.amax(0)
    shortlist = logits.topk(min(_SHORTLIST, len(regions.boxes))).indices

    def thinned(phrase: int, threshold: float) -> list[int]:
        best = shortlist[phrase]
        return best[nms(regions.boxes[best], logits[phrase, best], threshold)].tolist()

    shared = nms(regions.boxes, objectness, rule.nms).tolist()
    chosen = [dict.fromkeys(thinned(phrase, rule.nms)[: rule.per_phrase] + shared) for phrase in range(len(queries))]
    singles, mask = _padded(chosen, min(rule.per_phrase + rule.shared, len(regions.boxes)))
    boxes, members = regions.boxes[singles], singles[:, :, None].expand(-1, -1, 2)
    logit = logits.gather(1, singles)
    makeup = torch.zeros(*singles.shape, 6)

    if rule.groups:
        distinct, real = _padded([thinned(phrase, _DISTINCT_NMS) for phrase in range(len(queries))], _DISTINCT)
        groups = _groups(regions.boxes, logits, distinct, real)
        boxes, members, mask, logit, makeup = (
            torch.cat(parts, 1) for parts in zip((boxes, members, mask, logit, makeup), groups, strict=True)
        )

    weakest = members[:, :, 1]
    head_logit, best = head_logits.gather(1, weakest), logits.amax(1, keepdim=True)
    scores = [
        logit,
        logit - best,
        (logit - best).exp(),
        best.expand_as(logit),
        head_logit,
        head_logit - head_logits.amax(1, keepdim=True),
        objectness[weakest],
    ]
    evidence = _evidence(boxes, regions.boxes[shortlist], logits.gather(1, shortlist))
    cues = torch.cat([torch.stack(scores, 2), makeup, evidence], 2)
    return Candidates(boxes, members, mask, cues, queries[:, 0].half())


def _padded(lists: Iterable[Iterable[int]], length: int) -> tuple[Tensor, Tensor]:
    """[lists, length] indices, and where they are real."""
    rows = [list(row)[:length] for row in lists]
    indices = torch.tensor([row + row[:1] * (length - len(row)) for row in rows])
    return indices, torch.arange(length) < torch.tensor([len(row) for row in rows])[:, None]


def _groups(boxes: Tensor, logits: Tensor, distinct: Tensor, real: Tensor) -> tuple[Tensor, ...]:
    """The boxes, members, mask, logits and make-up of each phrase's groups, and lastly of the whole image."""
    ranks = torch.tensor([group + group[-1:] * (_DISTINCT - len(group)) for group in [*_GROUPS, (0,)]])
    first, last = ranks[:, 0], ranks[:, -1]
    corners = boxes[distinct[:, ranks]]
    enclosing = torch.cat([corners[..., :2].amin(2), corners[..., 2:].amax(2)], -1)
    enclosing[:, -1] = torch.tensor([0.0, 0.0, 1.0, 1.0])

    scores = logits.gather(1, distinct)
    # A group is as likely as its weakest member, so an untrained model still picks the detector's best box.
    logit = scores[:, last]
    logit[:, -1] -= 2
    lead = torch.where(real[:, last + 1], scores[:, last] - scores[:, last + 1], 0)
    sizes = torch.tensor([*map(len, _GROUPS), 1])
    kinds = [sizes.log(), sizes == 1, sizes == 2, sizes == 3, last + 1 > sizes]
    makeup = torch.stack([lead, *(kind.expand_as(lead) for kind in kinds)], 2)
    return enclosing, torch.stack([distinct[:, first], distinct[:, last]], 2), real[:, last], logit, makeup


def _evidence(boxes: Tensor, detections: Tensor, logits: Tensor) -> Tensor:
    """[phrases, K, 8]: how much of the detector's belief each candidate matches, lies inside, or encloses."""
    overlap, inside, encloses = overlaps(boxes, detections)
    beliefs = torch.stack([logits.softmax(1), (2 * logits).softmax(1)], 2)
    return torch.cat([relation @ beliefs for relation in (overlap, (overlap > 0.5).float(), inside, encloses)], 2)
