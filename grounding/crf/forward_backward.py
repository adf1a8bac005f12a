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
# Ordinary scores cannot take α out of range in this many steps, and the check catches any that do.
_STEPS_A_LEVEL = 3


class Forward(NamedTuple):
    """At each edge, p(previous = i | next = j) is weights[i, j] / totals[j].

    Attributes:
        log_partition: [B].
        final: [B, T, K], the marginal at each chain's last position, and zero elsewhere.
        weights: a [B, K, K] for each edge.
        totals: a [B, K] for each edge.
    """

    log_partition: Tensor
    final: Tensor
    weights: Sequence[Tensor]
    totals: Sequence[Tensor]


def finite(peak: Tensor) -> Tensor:
    """A shift that is safe to subtract from -inf."""
    return peak.clamp_min(torch.finfo(peak.dtype).min)


def normalise(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Softmax and logsumexp over the last axis. A row of -inf gives zeros and -inf, and no NaN gradient."""
    peak = scores.detach().amax(-1, keepdim=True)
    weights = (scores - finite(peak)).exp()
    totals = _safe_totals(weights.sum(-1, keepdim=True))
    return weights / totals, (totals.log() + peak).squeeze(-1)


def entropy_of(probabilities: Tensor, axis: int) -> Tensor:
    return -(probabilities * probabilities.clamp_min(torch.finfo(probabilities.dtype).tiny).log()).sum(axis)


def _safe_totals(totals: Tensor) -> Tensor:
    """Weights shifted by their maximum sum to 1 or more, or to 0 where all is forbidden. Only that 0 is replaced."""
    return totals.clamp_min(0.5)


def extend(chain: Potentials, position: int, prefix: Tensor, out: Tensor | None, clean: bool) -> tuple[Tensor, Tensor]:
    """Add τ into `position` to the [B, K] scores of the position before. Also gives each column's maximum.

    With `clean`, no NaN or +inf of the padding is left in them.
    """
    assert chain.transitions is not None
    out = None if torch.compiler.is_compiling() else out
    scores = torch.add(chain.transitions.select(1, position - 1), prefix.unsqueeze(2), out=out)
    if not clean:
        return scores, scores.detach().amax(1)
    if chain.is_quick_to_read and (peak := scores.detach().amax(1)).lt(torch.inf).all():
        return scores, peak
    scores.masked_fill_(chain.unused_pairs(position), -torch.inf)
    return scores, scores.detach().amax(1)


def _plain(chain: Potentials, emissions: Tensor, buffers: Sequence[Tensor | None]) -> Forward | None:
    """The pass without shifts, or None if it might be inexact. It is in base 2, whose exp is the quicker."""
    assert chain.transitions is not None
    needs_graph = torch.is_grad_enabled() and (emissions.requires_grad or chain.transitions.requires_grad)
    if not chain.is_quick_to_read or needs_graph or chain.transitions.numel() == 0:
        return None
    levels = emissions.amax(2, keepdim=True)
    alphas = (emissions - levels).mul_(_LOG2_E)
    # Changing the base rounds each score, which would show where a large τ makes up for a low ε.
    if not (alphas.min().item() > -_MODERATE * _LOG2_E or chain.transitions.max().item() < _MODERATE):
        return None
    first, *later = alphas.unsqueeze(3).unbind(1)
    all_totals = alphas.new_empty(len(later), *first.shape[:2])
    prefix, weights, totals = first, [], all_totals.unbind(0)
    for edge, (alpha, transitions) in enumerate(zip(later, chain.transitions.unbind(1), strict=True)):
        weights.append(torch.add(prefix, transitions, alpha=_LOG2_E, out=buffers[edge]).exp2_())
        prefix = alpha.add_(torch.sum(weights[-1], 1, out=totals[edge]).log().unsqueeze(2), alpha=_LOG2_E)
        if (edge + 1) % _STEPS_A_LEVEL == 0 and edge + 1 < len(later):
            alpha.sub_(level := alpha.amax(1, keepdim=True))
            levels[:, edge + 1].add_(level[:, 0], alpha=1 / _LOG2_E)

    # Underflow takes at most K * tiny from a total, which is nothing beside one above this margin.
    margin = torch.finfo(alphas.dtype).tiny ** 0.5
    smallest, largest = all_totals.aminmax()
    final = alphas.exp2_().where(chain.ends, 0)
    total = final.sum((1, 2))
    if chain.may_be_empty:
        total.masked_fill_(~chain.active[:, 0], 1)
    log_partition = chain.zero_padding(levels).sum((1, 2)).add_(total.log())
    if margin < smallest.item() and largest.item() < 1 / margin and math.isfinite(sum(log_partition.tolist())):
        return Forward(log_partition, final.div_(total.view(-1, 1, 1)), weights, totals)
    return None


def _shifted(chain: Potentials, emissions: Tensor, buffers: Sequence[Tensor | None]) -> Forward:
    first, *later = emissions.unbind(1)
    levels = [finite(first.detach().amax(1, keepdim=True))]
    alphas, weights, totals = [first - levels[0]], [], []
    for position, (own, out) in enumerate(zip(later, buffers, strict=True), 1):
        scores, peak = extend(chain, position, alphas[-1], out, chain.padded)
        weights.append(scores.sub_(finite(peak).unsqueeze(1)).exp_())
        totals.append(_safe_totals(weights[-1].sum(1)))
        alpha = totals[-1].log() + peak + own
        levels.append(finite(alpha.detach().amax(1, keepdim=True)))
        alphas.append(alpha - levels[-1])
    final, log_total = normalise(torch.stack(alphas, 1).where(chain.ends, -torch.inf).flatten(1))
    if chain.may_be_empty:
        log_total = log_total.where(chain.active[:, 0], 0)
    log_partition = chain.zero_padding(torch.cat(levels, 1)).sum(1) + log_total
    return Forward(log_partition, final.view_as(emissions), weights, totals)


def forward(chain: Potentials, emissions: Tensor, buffer: Tensor | None = None) -> Forward:
    """Run α along chains that have transitions, given their clean ε. A `buffer` shaped like τ takes the weights.

    α is lowered by its maximum, its level, which keeps its digits on long chains.
    """
    buffers = [None] * (emissions.shape[1] - 1) if buffer is None else buffer.unbind(1)
    return _plain(chain, emissions, buffers) or _shifted(chain, emissions, buffers)


def backward(passed: Forward, overwrite: bool = False) -> Tensor:
    """[B, T, K] marginals, zero in padding. With `overwrite`, `final` becomes them, and the weights those of pairs."""
    # A shorter chain carries zeros until it enters, at its own last position.
    steps = list(passed.final.unbind(1))
    for edge, weights in reversed(list(enumerate(passed.weights))):
        shares = (steps[edge + 1] / passed.totals[edge]).unsqueeze(1)
        if overwrite:
            steps[edge].add_(weights.mul_(shares).sum(2))
        else:
            steps[edge] = steps[edge] + torch.bmm(shares, weights.mT)[:, 0]
    return passed.final if overwrite else torch.stack(steps, 1)
