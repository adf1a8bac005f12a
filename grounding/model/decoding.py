"""From a batch to each phrase's answer. Evaluation, prediction and explanations all come through `answer`."""

import torch
from torch import Tensor, nn

from grounding.crf.potentials import full_precision
from grounding.errors import GroundingError
from grounding.model.extensions import entities, null_label
from grounding.model.extensions.negation import decided_roles
from grounding.model.grounder import decode
from grounding.model.image_encoder import past_image_encoder
from grounding.model.pins import given_pins
from grounding.model.ranking import Decoding, Ranking, rank
from grounding.structures.batch import Batch, Scores


@torch.no_grad()
def answer(
    network: nn.Module, batch: Batch, decoding: Decoding, pins: Tensor | None = None, explain: bool = False
) -> list[Ranking]:
    """In the unit frame."""
    network, batch = past_image_encoder(network, batch)
    scores = network(batch)
    if any(part is not None and (part.isnan() | part.isposinf()).any() for part in scores[:3]):
        raise GroundingError(
            "The network's scores are not numbers, so its training has diverged. Start a run with a lower optimizer.lr."
        )
    return _decided(network, batch, scores, decoding, pins, explain)


@full_precision
def _decided(
    network: nn.Module, batch: Batch, scores: Scores, decoding: Decoding, pins: Tensor | None, explain: bool
) -> list[Ranking]:
    named = None
    if batch.coreference:
        negated = decided_roles(batch, scores)[1] if "roles" in scores.extras else torch.zeros_like(batch.parts)
        named = entities.group(batch.coreference, decode(batch, scores), negated, pins)
        scores, pins = entities.within(batch, scores, named, pins)
    if decoding.null_label:
        chain = null_label.conditioned(network, batch, scores, pins, decoding.absent_below)
    else:
        chain = given_pins(batch, scores, pins)
    decoded = decode(batch, chain.to_decode, decoding.decoder)
    merged = entities.Merged(torch.arange(len(batch.parts)), batch, chain.scores, decoded, chain.present)
    if batch.coreference and named is not None and len(named.unique()) < len(named) + len(batch.coreference.rivals):
        merged = entities.merge(batch, chain, decoded, named, pins, decoding.decoder)
    rankings = rank(merged.batch, merged.scores, merged.decoded, decoding, explain)
    rows = zip(merged.present.tolist(), chain.in_doubt.tolist(), merged.leaders.tolist(), strict=True)
    return [
        ranking._replace(present=present, doubtful_negation=doubt, leader=leader)
        for ranking, (present, doubt, leader) in zip(rankings, rows, strict=True)
    ]
