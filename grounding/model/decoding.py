"""From the scores to each phrase's answer. Evaluation, prediction and explanations all come through `answer`."""

from functools import partial

import torch
from torch import Tensor

from grounding.crf.potentials import full_precision
from grounding.errors import GroundingError
from grounding.model.extensions import null_label
from grounding.model.extensions.entities import checked_against_the_photo, decode_entities, with_shared_answers
from grounding.model.grounder import Decoded, decode
from grounding.model.pins import FREE, Conditioned, given_pins
from grounding.model.ranking import Decoding, Ranking, rank
from grounding.structures.batch import Batch, Scores


@torch.no_grad()
@full_precision
def answer(
    batch: Batch, scores: Scores, decoding: Decoding, pins: Tensor | None = None, explain: bool = False
) -> list[Ranking]:
    """In the unit frame."""
    if any(part is not None and (part.isnan() | part.isposinf()).any() for part in scores[:3]):
        raise GroundingError(
            "The network's scores are not numbers, so its training has diverged. Start a run with a lower optimizer.lr."
        )
    pins = torch.full_like(batch.captions, FREE) if pins is None else pins
    decode_sentences = partial(_decode_sentences, batch, decoding)
    if batch.coreference is None:
        return rank(batch, *decode_sentences(scores, pins), decoding, explain)
    if batch.coreference.is_presumed.any():
        batch = checked_against_the_photo(batch, scores, decode_sentences(scores, pins)[1])
    conditioned, decoded = decode_entities(batch, scores, pins, decode_sentences, decoding.absent_below)
    return with_shared_answers(rank(batch, conditioned, decoded, decoding, explain), batch, pins)


def _decode_sentences(batch: Batch, decoding: Decoding, scores: Scores, pins: Tensor) -> tuple[Conditioned, Decoded]:
    """One CRF for each sentence."""
    if decoding.null_label:
        conditioned = null_label.conditioned(batch, scores, pins, decoding.absent_below, decoding.present_prior)
    else:
        conditioned = given_pins(batch, scores, pins)
    return conditioned, decode(batch, conditioned.to_decode, decoding.decoder)
