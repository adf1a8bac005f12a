"""What the detector thinks of each candidate, as named channels. The network reads them in this order.

`colours.COLOUR_CUES` may follow them.
"""

import torch
from torch import Tensor

from grounding.structures.boxes import overlaps

# A group of detections takes its scores from its weakest member.
SCORE_CUES = (
    "logit",
    "logit_below_best",
    "odds_against_best",
    "best_logit",
    "head_logit",
    "head_logit_below_best",
    "objectness",
)
# All zero for a single detection.
GROUP_CUES = ("lead_over_next_detection", "log_members", "is_whole_image", "is_pair", "is_triple", "skips_a_detection")
# The detector's belief is the softmax of its logits for the phrase; the sharp belief, that of twice those logits.
EVIDENCE_CUES = tuple(
    f"{relation}_{belief}"
    for relation in ("overlaps", "hits", "lies_inside", "encloses")
    for belief in ("belief", "sharp_belief")
)
# Of "a striped shirt" in "a boy in a striped shirt". All zero for a phrase that holds no description.
DESCRIPTION_CUES = (
    "has_description",
    "best_description_logit",
    *(f"{cue}_in_description" for cue in EVIDENCE_CUES),
)
CUES = (*SCORE_CUES, *GROUP_CUES, *EVIDENCE_CUES, *DESCRIPTION_CUES)
LOGIT, BEST_LOGIT = CUES.index("logit"), CUES.index("best_logit")


def score_cues(logit: Tensor, weakest: Tensor, logits: Tensor, head_logits: Tensor, objectness: Tensor) -> Tensor:
    """[P, K, SCORE_CUES] from each candidate's [P, K] logit and weakest region, and the scores of all N regions."""
    head_logit, best = head_logits.gather(1, weakest), logits.amax(1, keepdim=True)
    cues = {
        "logit": logit,
        "logit_below_best": logit - best,
        "odds_against_best": (logit - best).exp(),
        "best_logit": best.expand_as(logit),
        "head_logit": head_logit,
        "head_logit_below_best": head_logit - head_logits.amax(1, keepdim=True),
        "objectness": objectness[weakest],
    }
    return torch.stack([cues[name] for name in SCORE_CUES], 2)


def group_cues(lead: Tensor, members: Tensor, last_rank: Tensor) -> Tensor:
    """[P, G, GROUP_CUES] of G groups, given how many members each has and the rank of its weakest."""
    cues = {
        "lead_over_next_detection": lead,
        "log_members": members.log(),
        "is_whole_image": members == 1,
        "is_pair": members == 2,
        "is_triple": members == 3,
        "skips_a_detection": last_rank + 1 > members,
    }
    return torch.stack([cues[name].expand_as(lead) for name in GROUP_CUES], 2)


def evidence_cues(boxes: Tensor, detections: Tensor, logits: Tensor) -> Tensor:
    """[P, K, EVIDENCE_CUES] of [P, K, 4] candidates, among [P, S, 4] detections with these [P, S] logits."""
    overlap, inside, encloses = overlaps(boxes, detections)
    beliefs = torch.stack([logits.softmax(1), (2 * logits).softmax(1)], 2)
    return torch.cat([relation @ beliefs for relation in (overlap, (overlap > 0.5).float(), inside, encloses)], 2)


def description_cues(boxes: Tensor, detections: Tensor, logits: Tensor, described: Tensor) -> Tensor:
    """[P, K, DESCRIPTION_CUES], from the detections of each phrase's description. `described` is [P]."""
    best = logits.amax(1)[:, None, None].expand(-1, boxes.shape[1], 1)
    cues = torch.cat([torch.ones_like(best), best, evidence_cues(boxes, detections, logits)], 2)
    return cues * described[:, None, None]
