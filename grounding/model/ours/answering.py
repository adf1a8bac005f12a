"""From a batch to each phrase's answer: the network, any pins, presence and decoding together."""

import torch
from torch import Tensor

from grounding.model.chains import Chains
from grounding.model.decoding import decode
from grounding.model.network import Network
from grounding.model.ours.nowhere import given, holds, with_nowhere
from grounding.model.ours.presence import presence_logits
from grounding.model.ours.ranking import Decoding, Ranking, rank
from grounding.structures.batch import Batch, Scores
from grounding.structures.boxes import HIT_IOU, iou

FREE, ABSENT = -1, -2
# A denial whose logit lies within this of 0 may have been misread.
_SURE = 1.0
# Above a hit, since a coat's box often hits its wearer's.
_SAME_BOX = 0.8


def _pinned(scores: Scores, pins: Tensor) -> Scores:
    """Forbidding a phrase's other labels conditions the CRF on its pin, exactly."""
    fixed = pins >= 0
    others = fixed[:, None] & (torch.arange(scores.emissions.shape[1], device=pins.device) != pins[:, None])
    return scores._replace(
        emissions=scores.emissions.masked_fill(fixed[:, None], 0).masked_fill(others, -torch.inf),
        offsets=None if scores.offsets is None else scores.offsets * ~fixed[:, None, None],
    )


def _roles(batch: Batch, scores: Scores, parts: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """[P] each: whether a phrase describes the one before it, is denied, and has a denial that is in doubt."""
    later = batch.follows()
    describes = torch.zeros_like(later) if parts is None else parts
    if scores.describes is None or scores.denied is None:
        return describes, torch.zeros_like(later), torch.zeros_like(later)
    denied = (scores.denied > 0) & later
    # A denial binds to its two neighbours only, so one that is not the last of just two phrases may bind wrongly.
    is_plain = (batch.positions() == 1) & (torch.bincount(batch.captions)[batch.captions] == 2)
    is_plain &= scores.transitions is not None
    in_doubt = (scores.denied > -_SURE * later) & ~(is_plain & (scores.denied > _SURE))
    return describes | denied | (scores.describes > 0), denied, in_doubt


def _placed(batch: Batch, scores: Scores, whole: Scores, denied: Tensor, decoding: Decoding) -> tuple[Scores, Scores]:
    """The scores given which phrases are nowhere; and the same with ε such that those get the box they would have."""
    chains = Chains(batch, whole)
    places = chains.pack(chains.crf.marginals())[:, :-1]
    somewhere = places.sum(1)
    gone = (somewhere < decoding.absent_below) | (somewhere == 0) | denied
    scores = given(batch, scores, whole, gone)
    return scores, scores._replace(emissions=places.log().where((gone & (somewhere > 0))[:, None], scores.emissions))


def _as_before(
    batch: Batch, scores: Scores, presence: Tensor, denied: Tensor, pins: Tensor, decoding: Decoding
) -> Tensor:
    """[P, K], True at the candidates that hit the box that their phrase has with no pin.

    Two phrases whose boxes differ name different things. So if a pin gives one the other's box, they trade places.
    """
    is_pin = torch.arange(scores.emissions.shape[1], device=pins.device) == pins[:, None]
    scores = scores._replace(emissions=scores.emissions.masked_fill(is_pin, -torch.inf))
    _, if_there = _placed(batch, scores, with_nowhere(batch, scores, presence, denied), denied, decoding)
    chosen, _, boxes = decode(batch, if_there, decoding.decoder)
    before, pinned = boxes[torch.arange(len(boxes)), chosen], pins >= 0
    differs = (iou(before, before[pinned]) < HIT_IOU) & (batch.captions[:, None] == batch.captions[pinned])
    ousted, by = (differs & (iou(before, batch.candidates.boxes[is_pin]) >= _SAME_BOX)).nonzero().unbind(1)
    places = before.index_copy(0, ousted, before[pinned][by])
    return iou(places[:, None], boxes)[:, 0] >= HIT_IOU


@torch.no_grad()
def answer(
    network: Network,
    batch: Batch,
    decoding: Decoding,
    pins: Tensor | None = None,
    explain: bool = False,
    parts: Tensor | None = None,
) -> list[Ranking]:
    """In the unit frame.

    Args:
        pins: [P], the candidate that each phrase must take, FREE or ABSENT.
        parts: [P], the phrases that are known to describe the one before them.
    """
    scores, presence = network(batch), presence_logits(network, batch)
    describes, denied, in_doubt = _roles(batch, scores, parts)
    whole, favoured = with_nowhere(batch, scores, presence, denied), None
    if pins is not None:
        if decoding.pin_inertia:
            favoured = decoding.pin_inertia * _as_before(batch, scores, presence, denied, pins, decoding)
        # A pin on "a hat" in "the man without a hat" says which hat he lacks, and not that he has one.
        lacked, nowhere = denied & (pins >= 0), scores.emissions.shape[1]
        whole = with_nowhere(batch, _pinned(scores, pins.where(lacked, FREE)), presence, denied)
        whole = _pinned(whole, pins.masked_fill(pins == ABSENT, nowhere).masked_fill(lacked, FREE))
        scores = _pinned(scores, pins)
    present = holds(Chains(batch, whole), describes, denied)
    if pins is not None:
        present = present.masked_fill(pins >= 0, 1)
    scores, if_there = _placed(batch, scores, whole, denied, decoding)
    decoded = decode(batch, if_there, decoding.decoder)
    if favoured is not None:
        leaning = if_there._replace(emissions=if_there.emissions + favoured)
        decoded = decoded._replace(chosen=decode(batch, leaning, decoding.decoder).chosen)
    rows = zip(rank(batch, scores, decoded, decoding, explain), present.tolist(), in_doubt.tolist(), strict=True)
    return [ranking._replace(present=value, doubtful_denial=doubt) for ranking, value, doubt in rows]
