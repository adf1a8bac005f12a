"""Decoding a text in which some phrases speak of earlier ones.

A *follower* is a pronoun or a bare "the man". It takes its antecedent's answer, and what hangs from it is evidence for
that answer. A phrase such as "another man" has *rivals*, whose boxes it may not take. Every other phrase keeps the
answer that its own sentence gives it.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from grounding.model.chains import as_trees
from grounding.model.extensions.presence import presence_among
from grounding.model.grounder import Decoded
from grounding.model.pins import ABSENT, FREE, Conditioned, without_edges
from grounding.model.ranking import Ranking
from grounding.structures.batch import Batch, Coreference, Scores
from grounding.structures.boxes import HIT_IOU, iou, overlaps

# Taken off the ε of a rival's place. Unlike -inf, it leaves a phrase some answer when the photo has no other.
_RULED_OUT = 30.0
# A box with this share inside a rival's, or the other way round, is a part of the rival or a group with it.
_MOSTLY = 0.7
# The logit below which the photo overrules the text.
_SHOWS_NO_SUCH_THING = -1.0

DecodeSentences = Callable[[Scores, Tensor], tuple[Conditioned, Decoded]]


def checked_against_the_photo(batch: Batch, scores: Scores, decoded: Decoded) -> Batch:
    """Less each presumed antecedent whose box shows no such thing, as a man's does not for "this dog"."""
    assert batch.coreference is not None
    antecedents, candidates = batch.coreference.antecedents, batch.candidates
    boxes = decoded.boxes[antecedents, decoded.chosen[antecedents], None]
    logits = presence_among(candidates, scores, candidates.mask & (iou(boxes, decoded.boxes)[:, 0] >= HIT_IOU))
    if scores.presence is not None:
        logits = logits.minimum(scores.presence)
    is_wrong = batch.coreference.is_presumed & (logits < _SHOWS_NO_SUCH_THING)
    return batch._replace(coreference=batch.coreference._replace(antecedents=antecedents.masked_fill(is_wrong, -1)))


def decode_entities(
    batch: Batch, scores: Scores, pins: Tensor, decode_sentences: DecodeSentences, absent_below: float
) -> tuple[Conditioned, Decoded]:
    """Decodes the sentences, and again whenever an earlier answer has changed what a later phrase may take."""
    assert batch.coreference is not None
    antecedents = batch.coreference.antecedents
    follows = _follows(batch.coreference, pins)
    # Within its antecedent's sentence, the edge into a follower would close a cycle.
    closes_a_cycle = follows & (batch.captions[antecedents] == batch.captions)
    scores = without_edges(scores, closes_a_cycle[batch.children()])
    conditioned, decoded = decode_sentences(scores, pins)
    if scores.transitions is not None and follows[batch.edges()].any():
        scores = scores._replace(emissions=scores.emissions + _evidence(batch, conditioned.to_decode, follows))
        conditioned, decoded = decode_sentences(scores, pins)

    nearest = _nearest_candidates(batch, antecedents, torch.arange(len(pins), device=pins.device))
    given, ruled_out = pins, torch.zeros_like(batch.candidates.mask)
    for _ in range(len(pins)):
        followed = nearest.gather(1, decoded.chosen[antecedents, None])[:, 0]
        followed = followed.masked_fill(conditioned.present[antecedents] <= absent_below, ABSENT)
        now_given = followed.where(follows, pins)
        now_ruled_out = ruled_out | _taken_by_rivals(
            batch.coreference, decoded, conditioned.present > absent_below, pins
        )
        if now_given.equal(given) and now_ruled_out.equal(ruled_out):
            break
        given, ruled_out = now_given, now_ruled_out
        conditioned, decoded = decode_sentences(_without_candidates(batch, scores, ruled_out), given)
    return conditioned, decoded


def with_shared_answers(rankings: Sequence[Ranking], batch: Batch, pins: Tensor) -> list[Ranking]:
    """Each follower gets its antecedent's boxes and presence, and keeps its own place in the CRF."""
    assert batch.coreference is not None
    shared, coreference = list(rankings), batch.coreference
    for row in _follows(coreference, pins).nonzero()[:, 0].tolist():
        reasons = rankings[row].reasons
        shared[row] = shared[coreference.antecedents[row]]._replace(reasons=reasons and reasons._replace(follows=True))
    return shared


def _follows(coreference: Coreference, pins: Tensor) -> Tensor:
    return (coreference.antecedents >= 0) & (pins == FREE)


def _nearest_candidates(batch: Batch, phrases: Tensor, others: Tensor) -> Tensor:
    """[N, K]: for each candidate of N phrases, the one of the other phrase that overlaps it most."""
    boxes, mask = batch.candidates.boxes, batch.candidates.mask
    return (iou(boxes[phrases], boxes[others]) + mask[others, None]).argmax(2)


def _evidence(batch: Batch, scores: Scores, follows: Tensor) -> Tensor:
    """[P, K] to add to ε. It is a mean over an antecedent's followers, so saying a thing again adds nothing."""
    assert batch.coreference is not None
    into_follower = follows[batch.children()]
    parents = batch.edges()[~into_follower].unique()
    followers = parents[follows[parents]]
    antecedents = batch.coreference.antecedents[followers]
    messages = as_trees(batch, without_edges(scores, into_follower)).messages()[followers]
    evidence = messages.gather(1, _nearest_candidates(batch, antecedents, followers))
    counts = torch.bincount(antecedents, minlength=len(follows))[antecedents, None]
    return torch.zeros_like(scores.emissions).index_add(0, antecedents, evidence / counts)


def _taken_by_rivals(coreference: Coreference, decoded: Decoded, is_present: Tensor, pins: Tensor) -> Tensor:
    """[P, K]: for a phrase that has landed on a rival's box, its candidates in that place."""
    earlier, later = coreference.rivals.unbind(1)
    # A pinned phrase cannot give way, so its rival does.
    is_pinned = pins[later] != FREE
    staying, moving = later.where(is_pinned, earlier), earlier.where(is_pinned, later)
    staying, moving = staying[is_present[staying]], moving[is_present[staying]]
    rival_boxes = decoded.boxes[staying, decoded.chosen[staying], None]
    overlap, inside, around = (part[:, 0] for part in overlaps(rival_boxes, decoded.boxes[moving]))
    collides = overlap.gather(1, decoded.chosen[moving, None]) >= HIT_IOU
    taken = (overlap >= HIT_IOU) | (inside >= _MOSTLY) | (around >= _MOSTLY)

    def of_any_rival(flags: Tensor) -> Tensor:
        return overlap.new_zeros(len(pins), flags.shape[1]).index_add(0, moving, flags.float()) > 0

    return of_any_rival(taken) & of_any_rival(collides)


def _without_candidates(batch: Batch, scores: Scores, ruled_out: Tensor) -> Scores:
    """A phrase is then only as likely to be there as its other candidates make it."""
    scores = scores._replace(emissions=scores.emissions - _RULED_OUT * ruled_out)
    if scores.presence is None:
        return scores
    elsewhere = presence_among(batch.candidates, scores, batch.candidates.mask & ~ruled_out)
    return scores._replace(presence=scores.presence.minimum(elsewhere).where(ruled_out.any(1), scores.presence))
