"""log Z and the expected τ as one autograd node, whose gradient comes from a formula."""

from typing import Any

import torch
from torch import Tensor

from grounding.crf.forward_backward import Forward, backward, forward
from grounding.crf.potentials import Potentials, full_precision, possibly


def partition_less_transitions(chain: Potentials, targets: Tensor | None = None) -> Tensor:
    """[B] log Z − Σ_t q_{t-1}ᵀ τ_t q_t, or log Z alone without targets.

    One node does both so that their gradients, p(y_{t-1}, y_t) and q_{t-1} ⊗ q_t, meet in a single buffer.
    """
    return _Partition.apply(*chain, targets)


def _few_rows(targets: Tensor) -> tuple[Tensor, ...] | None:
    """The chain, edge and previous label of each row of τ that q touches, if they are few and cheap to find."""
    if targets.device.type != "cpu":
        return None
    rows = targets[:, :-1].nonzero(as_tuple=True)
    return rows if 4 * len(rows[0]) <= targets[:, :-1].numel() else None


def _expected_transitions(transitions: Tensor, targets: Tensor, rows: tuple[Tensor, ...] | None) -> Tensor:
    """[B] Σ_t q_{t-1}ᵀ τ_t q_t, where zero mass on -inf or on padding counts as zero."""
    previous, following = targets[:, :-1], targets[:, 1:]
    if rows:
        mass = following[rows[:2]]
        by_row = transitions[rows].masked_fill_(mass == 0, 0).mul_(mass).sum(1) * previous[rows]
        return targets.new_zeros(len(targets)).index_add_(0, rows[0], by_row)
    expected = ((previous[:, :, None, :] @ transitions)[:, :, 0] * following).sum((1, 2))
    if possibly(expected.isnan()):
        massless = (previous == 0)[:, :, :, None] | (following == 0)[:, :, None, :]
        weighted = transitions.masked_fill(massless, 0).mul_(previous[:, :, :, None]).sum(2)
        expected = (weighted * following).sum((1, 2))
    return expected


def _buffered_forward(chain: Potentials) -> tuple[Tensor, Forward]:
    assert chain.transitions is not None
    buffer = chain.transitions.new_empty(chain.transitions.shape)
    return buffer, forward(chain, buffer)


class _Partition(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, emissions: Tensor, transitions: Tensor, active: Tensor, labels: Tensor, targets: Tensor | None
    ) -> Tensor:
        ctx.save_for_backward(emissions, transitions, active, labels, targets)
        ctx.work = _buffered_forward(Potentials(emissions, transitions, active, labels))
        log_partition = ctx.work[1].log_partition
        if targets is None:
            return log_partition.clone()
        ctx.rows = _few_rows(targets)
        expected = _expected_transitions(transitions, targets, ctx.rows)
        return (log_partition - expected).masked_fill(expected.isneginf(), torch.inf)

    @staticmethod
    @torch.autograd.function.once_differentiable
    @full_precision
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        *potentials, targets = ctx.saved_tensors
        chain = Potentials(*potentials)
        # The buffer turns into the gradient in place, so a second backward call has to fill it again.
        buffer, passed = ctx.work or _buffered_forward(chain)
        ctx.work = None
        upstream = upstream[:, None, None]
        marginals = backward(chain, passed) * upstream
        if not ctx.needs_input_grad[1]:
            return marginals, None, None, None, None
        for edge, (rows, weights, totals) in enumerate(passed.steps, 1):
            weights.mul_((marginals[:, edge] / totals)[:, None, :]).mul_(rows[:, :, None])
        if targets is not None:
            previous, following = targets[:, :-1], targets[:, 1:] * -upstream
            if ctx.rows:
                buffer[ctx.rows] = buffer[ctx.rows].addcmul_(previous[ctx.rows][:, None], following[ctx.rows[:2]])
            else:
                buffer.addcmul_(previous[:, :, :, None], following[:, :, None, :])
        return marginals, buffer, None, None, None
