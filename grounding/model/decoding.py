"""From a batch to each phrase's answer. Evaluation, prediction and explanations all come through `answer`."""

import torch
from torch import Tensor, nn

from grounding.errors import GroundingError
from grounding.model.extensions import null_label
from grounding.model.grounder import decode
from grounding.model.image_encoder import past_image_encoder
from grounding.model.pins import given_pins
from grounding.model.ranking import Decoding, Ranking, rank
from grounding.structures.batch import Batch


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
    if decoding.null_label:
        chain = null_label.conditioned(network, batch, scores, pins, decoding.absent_below)
    else:
        chain = given_pins(batch, scores, pins)
    rankings = rank(batch, chain.scores, decode(batch, chain.to_decode, decoding.decoder), decoding, explain)
    rows = zip(rankings, chain.present.tolist(), chain.in_doubt.tolist(), strict=True)
    return [ranking._replace(present=present, doubtful_negation=doubt) for ranking, present, doubt in rows]
