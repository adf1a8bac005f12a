"""The forward and backward passes, with one exp over τ between them.

The forward pass leaves p(previous | next) in factored form, so the backward pass needs only matrix-vector products.
It first tries plain exp(τ), and keeps the result if a bound shows that nothing was lost to underflow or overflow.
Otherwise it shifts each column of α + τ by that column's own maximum, which is exact for any scores.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from grounding.crf.potentials import Potentials, possibly_nan


class Forward(NamedTuple):
    """At each edge, p(previous = i | next = j) is rows[i] * weights[i, j] / totals[j].

    Attributes:
        log_partition: [B], without a gradient.
        beliefs: [B, T, K], p(y_t) if the chain ended at t. Those in padding mean nothing.
        rows: [B, T-1, K].
        weights: a [B, K, K] for each edge.
        totals: [B, T-1, K].
    """

    log_partition: Tensor
    beliefs: Tensor
    rows: Tensor
    weights: Sequence[Tensor]
    totals: Tensor


def _finite(peak: Tensor) -> Tensor:
    """A shift that is safe to subtract from -inf."""
    return peak.clamp_min(torch.finfo(peak.dtype).min)


def normalise(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Softmax and logsumexp over the last axis. A row of -inf gives zeros and -inf, and no NaN gradient."""
    peak = scores.detach().amax(-1, keepdim=True)
    weights = (scores - _finite(peak)).exp()
    totals = _safe_totals(weights.sum(-1, keepdim=True))
    return weights / totals, (totals.log() + peak).squeeze(-1)


def _safe_totals(totals: Tensor) -> Tensor:
    """Weights shifted by their maximum sum to 1 or more, or to 0 where all is forbidden. Only that 0 is replaced."""
    return totals.masked_fill(totals == 0, 1)


def extend(chain: Potentials, position: int, prefix: Tensor, out: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Add τ into `position` to the [B, K] scores of the position before. Also gives each column's maximum."""
    assert chain.transitions is not None
    scores = torch.add(chain.transitions[:, position - 1], prefix[:, :, None], out=out)
    if not chain.padded:
        return scores, scores.detach().amax(1)
    if scores.is_cpu and (peak := scores.detach().amax(1)).lt(torch.inf).all():
        return scores, peak
    scores.masked_fill_(chain.unused_pairs(position), -torch.inf)
    return scores, scores.detach().amax(1)


def _plain(chain: Potentials, buffer: Tensor | None) -> Forward | None:
    """The pass in probability space, or None if it might be inexact."""
    assert chain.transitions is not None
    # Reading the bound would stall an accelerator.
    if not chain.transitions.is_cpu or chain.transitions.numel() == 0:
        return None
    exponentials = torch.exp(chain.transitions, out=buffer)
    largest = exponentials.detach().max().item()
    weights = exponentials.unbind(1)
    first, *later = chain.emissions.split(1, 1)
    alphas, beliefs, arrivals = [first], [first.softmax(2)], []
    for edge, emissions in zip(weights, later, strict=True):
        arrivals.append(torch.bmm(beliefs[-1], edge))
        alphas.append(arrivals[-1].log() + emissions)
        beliefs.append(alphas[-1].softmax(2))

    believed, totals = torch.cat(beliefs, 1), torch.cat(arrivals, 1)
    levels = torch.cat(alphas, 1).detach().amax(2) - believed.detach().amax(2).log()
    # Underflow takes at most K * tiny * (largest + 1) from a total, which is nothing beside one above this margin.
    margin = torch.finfo(totals.dtype).tiny ** 0.5 * (largest + 1)
    if not margin < min(totals.detach().min().item(), 1) or possibly_nan(levels):
        return None
    return Forward(chain.zero_padding(levels).sum(1), believed, believed[:, :-1], weights, totals)


def _shifted(chain: Potentials, buffer: Tensor | None) -> Forward:
    alpha = chain.emissions[:, 0]
    alphas, levels, weights, totals = [], [], [], [torch.ones_like(alpha)]
    for position in range(1, chain.emissions.shape[1]):
        # Keeping α at or below zero keeps its digits on long chains.
        levels.append(alpha.detach().amax(1, keepdim=True))
        alphas.append(alpha - _finite(levels[-1]))
        scores, peak = extend(chain, position, alphas[-1], None if buffer is None else buffer[:, position - 1])
        weights.append(scores.sub_(_finite(peak)[:, None, :]).exp_())
        totals.append(_safe_totals(weights[-1].sum(1)))
        alpha = totals[-1].log() + peak + chain.emissions[:, position]
    beliefs, log_totals = normalise(torch.stack([*alphas, alpha], 1))
    removed = torch.cat([*levels, alpha.new_zeros(len(alpha), 1)], 1)
    log_partition = chain.zero_padding(removed + log_totals.detach().where(chain.last, 0)).sum(1)
    sums = torch.stack(totals, 1)[:, 1:]
    return Forward(log_partition, beliefs, torch.ones_like(sums), weights, sums)


def forward(chain: Potentials, buffer: Tensor | None = None) -> Forward:
    """Run α along chains that have transitions. With a `buffer` shaped like τ, the weights are written into it."""
    return _plain(chain, buffer) or _shifted(chain, buffer)


def backward(chain: Potentials, passed: Forward) -> Tensor:
    """[B, T, K] marginals, zero in padding."""
    # Each chain enters at its last position, where its belief is its marginal.
    entering = (passed.beliefs * chain.last[:, :, None]).split(1, 1)
    rows, totals = passed.rows.split(1, 1), passed.totals.split(1, 1)
    marginals = [entering[-1]]
    for edge in reversed(range(len(passed.weights))):
        onward = torch.bmm(marginals[-1] / totals[edge], passed.weights[edge].mT)
        marginals.append(entering[edge].addcmul(rows[edge], onward))
    return torch.cat(marginals[::-1], 1)
