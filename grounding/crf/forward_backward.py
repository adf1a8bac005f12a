"""The forward and backward passes, with one exp over τ between them.

The forward pass keeps exp(α + τ) of each edge, which is p(previous | next) up to its column sums, so the backward pass
only multiplies and adds. It first tries those weights as they are, and keeps them if the sums show that nothing was
lost to underflow or overflow. Otherwise it shifts each column by its own maximum, which is exact for any scores.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from grounding.crf.potentials import Potentials

_LOG2_E = math.log2(math.e)
_MODERATE = 64


class Forward(NamedTuple):
    """At each edge, p(previous = i | next = j) is weights[i, j] / totals[j].

    Attributes:
        log_partition: [B].
        final: [B, K], the marginal of each chain's last position, and zero for an empty chain.
        weights: a [B, K, K] for each edge.
        totals: a [B, K] for each edge.
    """

    log_partition: Tensor
    final: Tensor
    weights: Sequence[Tensor]
    totals: Sequence[Tensor]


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
    return totals.clamp_min(0.5)


def extend(chain: Potentials, position: int, prefix: Tensor, out: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Add τ into `position` to the [B, K] scores of the position before. Also gives each column's maximum."""
    assert chain.transitions is not None
    scores = torch.add(chain.transitions.select(1, position - 1), prefix.unsqueeze(2), out=out)
    if not chain.padded:
        return scores, scores.detach().amax(1)
    if scores.is_cpu and (peak := scores.detach().amax(1)).lt(torch.inf).all():
        return scores, peak
    scores.masked_fill_(chain.unused_pairs(position), -torch.inf)
    return scores, scores.detach().amax(1)


def _plain(chain: Potentials, buffers: Sequence[Tensor | None]) -> Forward | None:
    """The pass without shifts, or None if it might be inexact. It is in base 2, whose exp is the quicker."""
    assert chain.transitions is not None
    # Reading the sums would stall an accelerator.
    if not chain.transitions.is_cpu or chain.transitions.numel() == 0:
        return None
    peaks = chain.emissions.detach().amax(2, keepdim=True)
    lowered = chain.emissions - peaks
    # Changing the base rounds each score, which would show where a large τ makes up for a low ε.
    if not (lowered.min().item() > -_MODERATE or chain.transitions.max().item() < _MODERATE):
        return None
    first, *later = (lowered * _LOG2_E).unbind(1)
    alphas, levels, weights, totals = [first], [first.new_zeros(len(first), 1)], [], []
    for transitions, emissions, out in zip(chain.transitions.unbind(1), later, buffers, strict=True):
        weights.append(torch.add(alphas[-1].unsqueeze(2), transitions, alpha=_LOG2_E, out=out).exp2_())
        totals.append(weights[-1].sum(1))
        alpha = totals[-1].log2().add_(emissions)
        levels.append(alpha.amax(1, keepdim=True))
        alphas.append(alpha - levels[-1])

    # Underflow takes at most K * tiny from a total, which is nothing beside one above this margin.
    margin = torch.finfo(first.dtype).tiny ** 0.5
    smallest, largest = torch.cat(totals).aminmax()
    final = chain.at_last(alphas).exp2()
    total = final.sum(1, keepdim=True)
    removed = chain.zero_padding(peaks.squeeze(2).add(torch.cat(levels, 1), alpha=1 / _LOG2_E))
    log_partition = removed.sum(1).add_(total.log().squeeze(1))
    if margin < smallest.item() and largest.item() < 1 / margin and math.isfinite(log_partition.sum().item()):
        return Forward(log_partition, final / total, weights, totals)
    return None


def _shifted(chain: Potentials, buffers: Sequence[Tensor | None]) -> Forward:
    first, *later = chain.emissions.unbind(1)
    levels = [_finite(first.detach().amax(1, keepdim=True))]
    alphas, weights, totals = [first - levels[0]], [], []
    for position, (emissions, out) in enumerate(zip(later, buffers, strict=True), 1):
        scores, peak = extend(chain, position, alphas[-1], out)
        weights.append(scores.sub_(_finite(peak).unsqueeze(1)).exp_())
        totals.append(_safe_totals(weights[-1].sum(1)))
        alpha = totals[-1].log() + peak + emissions
        levels.append(_finite(alpha.detach().amax(1, keepdim=True)))
        alphas.append(alpha - levels[-1])
    final, log_total = normalise(chain.at_last(alphas))
    log_partition = chain.zero_padding(torch.cat(levels, 1)).sum(1) + log_total
    return Forward(log_partition, final, weights, totals)


def forward(chain: Potentials, buffer: Tensor | None = None) -> Forward:
    """Run α along chains that have transitions. With a `buffer` shaped like τ, the weights are written into it.

    Each α is lowered by its maximum, its level, which keeps its digits on long chains.
    """
    buffers = [None] * (chain.emissions.shape[1] - 1) if buffer is None else buffer.unbind(1)
    passed = _plain(chain, buffers) or _shifted(chain, buffers)
    if chain.lengths is None:
        return passed
    started = chain.active[:, 0]
    return passed._replace(log_partition=passed.log_partition.where(started, 0), final=passed.final * started[:, None])


def backward(chain: Potentials, passed: Forward, overwrite: bool = False) -> Tensor:
    """[B, T, K] marginals, zero in padding. With `overwrite`, each edge's weights become p(previous, next)."""
    # A shorter chain carries zeros until it enters, at its own last position.
    entering = None if chain.lengths is None else (passed.final[:, None] * chain.last[:, :, None]).unbind(1)
    marginals = [entering[-1] if entering else passed.final]
    for edge, weights in reversed(list(enumerate(passed.weights))):
        shares = (marginals[-1] / passed.totals[edge]).unsqueeze(1)
        earlier = weights.mul_(shares).sum(2) if overwrite else torch.bmm(shares, weights.mT)[:, 0]
        marginals.append(earlier + entering[edge] if entering else earlier)
    return torch.stack(marginals[::-1], 1)
