"""From a batch to each phrase's answer: the network, any pins, presence and decoding together."""

import torch
from torch import Tensor

from grounding.model.network import Network
from grounding.model.ours.presence import detector_presence, presence_head
from grounding.model.ours.ranking import Decoding, Ranking, rank
from grounding.structures.batch import Batch, Scores

FREE, ABSENT = -1, -2


def _pinned(scores: Scores, pins: Tensor) -> Scores:
    """Forbidding a phrase's other candidates conditions the CRF on its pin, exactly."""
    fixed = pins >= 0
    others = fixed[:, None] & (torch.arange(scores.emissions.shape[1], device=pins.device) != pins[:, None])
    return scores._replace(
        emissions=scores.emissions.masked_fill(fixed[:, None], 0).masked_fill(others, -torch.inf),
        offsets=None if scores.offsets is None else scores.offsets * ~fixed[:, None, None],
    )


@torch.no_grad()
def answer(
    network: Network, batch: Batch, decoding: Decoding, pins: Tensor | None = None, explain: bool = False
) -> list[Ranking]:
    """In the unit frame. `pins` is [P]: the candidate that each phrase must take, FREE or ABSENT."""

    def decoded(rows: Tensor | None = None) -> list[Ranking]:
        own = batch if rows is None else batch.select(rows)
        scores = network(own)
        if pins is not None:
            scores = _pinned(scores, pins if rows is None else pins[rows])
        return rank(own, scores, decoding, explain)

    rankings = decoded()
    if head := presence_head(network):
        present = head(batch).sigmoid()
    elif batch.candidates.cues.shape[2]:
        present = detector_presence(batch.candidates).sigmoid()
    else:
        # With no detector, and no absent phrase in its training, a model has no reason to doubt.
        present = batch.candidates.boxes.new_ones(len(rankings))
    if pins is not None:
        present = present.masked_fill(pins >= 0, 1).masked_fill(pins == ABSENT, 0)

    # Captions with a doubtful phrase are decoded again without it. It keeps the box that the whole chain gave it.
    doubtful = (present < decoding.absent_below) | (present == 0)
    rows = (~doubtful & torch.isin(batch.captions, batch.captions[doubtful])).nonzero()[:, 0]
    if len(rows):
        places = rows.tolist()
        for earlier, row, ranking in zip([0, *places], places, decoded(rows), strict=False):
            if ranking.reasons and ranking.reasons.step_back:
                ranking = ranking._replace(reasons=ranking.reasons._replace(step_back=row - earlier))
            rankings[row] = ranking
    return [ranking._replace(present=value) for ranking, value in zip(rankings, present.tolist(), strict=True)]
