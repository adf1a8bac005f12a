"""The forward and backward passes, with one exp over τ between them.

Each step of the forward pass leaves p(previous | next) in factored form, so the backward pass needs only matrix-vector
products. A step first tries plain exp(τ), and keeps the result if a bound shows that nothing was lost to underflow or
overflow. Otherwise it shifts each column of α + τ by that column's own maximum, which is exact for any scores.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from grounding.crf.potentials import Potentials, possibly


class Step(NamedTuple):
    """One edge's p(previous = i | next = j), as rows[i] * weights[i, j] / totals[j], for each chain."""

    rows: Tensor
    weights: Tensor
    totals: Tensor


class Forward(NamedTuple):
    """[B] log Z, the [B, K] marginal of each chain's final position, and a step for each edge."""

    log_partition: Tensor
    last: Tensor
    steps: list[Step]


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


def _plain_step(transitions: Tensor, alpha: Tensor, out: Tensor | None) -> tuple[Step, Tensor] | None:
    """A step and its log Σ_i exp(α_i + τ_ij), for α <= 0. None if it might be inexact."""
    if alpha.device.type != "cpu":
        # Reading the bound would stall an accelerator.
        return None
    rows, weights = alpha.exp(), torch.exp(transitions, out=out)
    totals, columns = torch.bmm(torch.stack([rows, torch.ones_like(rows)], 1), weights).unbind(1)
    # Underflow takes at most tiny * (columns + K) from a total, which is nothing beside a total above this margin.
    margin = torch.finfo(alpha.dtype).tiny ** 0.5
    exact = (totals > margin * (columns + alpha.shape[1])) & (columns < 1 / margin)
    return (Step(rows, weights, totals), totals.log()) if exact.all() else None


def _shifted_step(chain: Potentials, position: int, alpha: Tensor, out: Tensor | None) -> tuple[Step, Tensor]:
    scores, peak = extend(chain, position, alpha, out)
    weights = scores.sub_(_finite(peak)[:, None, :]).exp_()
    totals = _safe_totals(weights.sum(1))
    return Step(torch.ones_like(alpha), weights, totals), totals.log() + peak


def forward(chain: Potentials, buffer: Tensor | None = None) -> Forward:
    """Run α along chains that have transitions. With a `buffer` shaped like τ, the weights are written into it."""
    assert chain.transitions is not None
    alpha = chain.emissions[:, 0]
    offset = torch.zeros_like(alpha[:, :1])
    steps = []
    for position, transitions in enumerate(chain.transitions.unbind(1), 1):
        # Keeping α at or below zero also keeps its digits on long chains.
        level = alpha.detach().amax(1, keepdim=True).nan_to_num(neginf=0.0)
        alpha, offset = alpha - level, offset + level
        out = None if buffer is None else buffer[:, position - 1]
        step, arriving = _plain_step(transitions, alpha, out) or _shifted_step(chain, position, alpha, out)
        alpha = torch.where(chain.active[:, position, None], arriving + chain.emissions[:, position], alpha)
        steps.append(step)
    last, log_total = normalise(alpha)
    return Forward(torch.where(chain.active[:, 0], log_total + offset[:, 0], 0), last, steps)


def backward(chain: Potentials, passed: Forward) -> Tensor:
    """[B, T, K] marginals, zero in padding."""
    marginals = [passed.last]
    for edge, (rows, weights, totals) in reversed(list(enumerate(passed.steps))):
        earlier = rows * torch.bmm((marginals[-1] / totals)[:, None, :], weights.mT)[:, 0]
        marginals.append(torch.where(chain.active[:, edge + 1, None], earlier, marginals[-1]))
    return torch.stack(marginals[::-1], 1) * chain.active[:, :, None]
