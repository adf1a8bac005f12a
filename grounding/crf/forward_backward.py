"""The forward and backward passes, with one exp over τ between them.

The forward pass shifts each column of α + τ by that column's own maximum, so no score can underflow it. What it
exponentiates is p(previous | next) up to a column sum. The backward pass reuses those weights, and so needs only
matrix-vector products.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from grounding.crf.potentials import Potentials, possibly


class Forward(NamedTuple):
    """What the forward pass leaves.

    Attributes:
        log_partition: [B].
        last: [B, K], the marginal of each chain's final position.
        weights: for each edge, [B, K, K] proportional to p(previous | next) down each column.
        totals: for each edge, [B, K], the sums of those columns.
    """

    log_partition: Tensor
    last: Tensor
    weights: list[Tensor]
    totals: list[Tensor]


def _finite(peak: Tensor) -> Tensor:
    """A shift that is safe to subtract from -inf."""
    return peak.clamp_min(torch.finfo(peak.dtype).min)


def _safe_totals(totals: Tensor) -> Tensor:
    """Weights shifted by their maximum sum to 1 or more, or to 0 where all is forbidden. Only that 0 is replaced."""
    return totals.masked_fill(totals == 0, 1)


def normalise(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Softmax and logsumexp over the last axis. A row of -inf gives zeros and -inf, and no NaN gradient."""
    peak = scores.detach().amax(-1, keepdim=True)
    weights = (scores - _finite(peak)).exp()
    totals = _safe_totals(weights.sum(-1, keepdim=True))
    return weights / totals, (totals.log() + peak).squeeze(-1)


def extend(chain: Potentials, position: int, prefix: Tensor, out: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Add τ into `position` to the [B, K] scores of the position before. Also gives each column's maximum."""
    assert chain.transitions is not None
    scores = torch.add(chain.transitions[:, position - 1], prefix[:, :, None], out=out)
    peak = scores.detach().amax(1)
    if possibly(~(peak < torch.inf)):
        scores.masked_fill_(chain.unused_pairs(position), -torch.inf)
        peak = scores.detach().amax(1)
    return scores, peak


def forward(chain: Potentials, buffer: Tensor | None = None) -> Forward:
    """Run α along chains that have transitions. With a `buffer` shaped like τ, the weights are written into it."""
    alpha = chain.emissions[:, 0]
    offset = torch.zeros_like(alpha[:, :1])
    all_weights, all_totals = [], []
    for position in range(1, chain.emissions.shape[1]):
        # Keeping α near zero keeps its digits on long chains.
        level = alpha.detach().amax(1, keepdim=True).nan_to_num(neginf=0.0)
        alpha, offset = alpha - level, offset + level
        scores, peak = extend(chain, position, alpha, None if buffer is None else buffer[:, position - 1])
        weights = scores.sub_(_finite(peak)[:, None, :]).exp_()
        totals = _safe_totals(weights.sum(1))
        alpha = torch.where(chain.active[:, position, None], totals.log() + peak + chain.emissions[:, position], alpha)
        all_weights.append(weights)
        all_totals.append(totals)
    last, log_total = normalise(alpha)
    log_partition = torch.where(chain.active[:, 0], log_total + offset[:, 0], 0)
    return Forward(log_partition, last, all_weights, all_totals)


def backward(chain: Potentials, passed: Forward) -> Tensor:
    """[B, T, K] marginals, zero in padding."""
    marginal = passed.last
    marginals = [marginal]
    for edge in reversed(range(len(passed.weights))):
        earlier = torch.bmm((marginal / passed.totals[edge])[:, None, :], passed.weights[edge].mT)[:, 0]
        marginal = torch.where(chain.active[:, edge + 1, None], earlier, marginal)
        marginals.append(marginal)
    return torch.stack(marginals[::-1], 1) * chain.active[:, :, None]
