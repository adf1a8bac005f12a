"""Which boxes a phrase chooses among. Only the image and the phrase's own words decide it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import nms

from grounding.regions import cues
from grounding.regions.protocols import Detector
from grounding.regions.store import Regions
from grounding.structures.batch import Candidates
from grounding.text.english import last_word, split_description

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
        descriptions: whether "a boy in a hat" is looked for as "a boy", with cues for where "a hat" is.
        colours: whether to add cues for the colours inside each box.
    """

    per_phrase: int
    shared: int
    nms: float
    groups: bool
    descriptions: bool
    colours: bool


def query_texts(phrase: str, descriptions: bool) -> tuple[str, ...]:
    """What the detector is asked: the thing, its head word and, with `descriptions`, what is said of it."""
    if not descriptions:
        return phrase, last_word(phrase)
    thing, description = split_description(phrase)
    return thing, last_word(thing), description or thing


def encode_queries(phrases: Sequence[str], detector: Detector, descriptions: bool) -> Tensor:
    """[phrases, 2 or 3, D + 1], the detector's query for each of `query_texts`."""
    texts = [text for phrase in phrases for text in query_texts(phrase, descriptions)]
    return detector.queries(texts).unflatten(0, (len(phrases), -1))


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
        queries: from `encode_queries`.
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
    as_group = torch.zeros(*singles.shape, len(cues.GROUP_CUES))

    if rule.groups:
        distinct, real = _padded([thinned(phrase, _DISTINCT_NMS) for phrase in range(len(queries))], _DISTINCT)
        groups = _groups(regions.boxes, logits, distinct, real)
        boxes, members, mask, logit, as_group = (
            torch.cat(parts, 1) for parts in zip((boxes, members, mask, logit, as_group), groups, strict=True)
        )

    channels = [
        cues.score_cues(logit, members[:, :, 1], logits, head_logits, objectness),
        as_group,
        cues.evidence_cues(boxes, regions.boxes[shortlist], logits.gather(1, shortlist)),
    ]
    if rule.descriptions:
        best = regions.logits(queries[:, 2]).topk(shortlist.shape[1])
        described = (queries[:, 2] != queries[:, 0]).any(1)
        channels.append(cues.description_cues(boxes, regions.boxes[best.indices], best.values, described))
    return Candidates(boxes, members, mask, torch.cat(channels, 2), queries[:, 0].half())


def _padded(lists: Iterable[Iterable[int]], length: int) -> tuple[Tensor, Tensor]:
    """[lists, length] indices, and where they are real."""
    rows = [list(row)[:length] for row in lists]
    indices = torch.tensor([row + row[:1] * (length - len(row)) for row in rows])
    return indices, torch.arange(length) < torch.tensor([len(row) for row in rows])[:, None]


def _groups(boxes: Tensor, logits: Tensor, distinct: Tensor, real: Tensor) -> tuple[Tensor, ...]:
    """The boxes, members, mask, logits and cues of each phrase's groups, and lastly of the whole image."""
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
    as_group = cues.group_cues(lead, torch.tensor([*map(len, _GROUPS), 1]), last)
    return enclosing, torch.stack([distinct[:, first], distinct[:, last]], 2), real[:, last], logit, as_group
