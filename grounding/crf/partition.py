"""log Z and the expected score as one autograd node, whose gradient comes from a formula."""

from typing import Any

import torch
from torch import Tensor

from grounding.crf.forward_backward import Forward, backward, forward
from grounding.crf.potentials import Potentials, full_precision, possibly_nan


def partition_less_score(chain: Potentials, targets: Tensor | None = None) -> Tensor:
    """[B] log Z − E_q[score], or log Z alone without targets.

    One node does both so that their gradients, p(y_{t-1}, y_t) and q_{t-1} ⊗ q_t, meet in a single buffer.
    """
    return _Partition.apply(chain.emissions, chain.transitions, targets, chain)


def _expected_score(chain: Potentials, targets: Tensor) -> Tensor:
    """[B] Σ_t q_t·ε_t + Σ_t q_{t-1}ᵀ τ_t q_t, where zero mass on -inf or on padding counts as zero."""
    assert chain.transitions is not None
    previous, following = targets[:, :-1, None, :], targets[:, 1:, None, :]
    pairs = previous @ chain.transitions if targets.is_cpu else None
    if pairs is None or possibly_nan(pairs):
        pairs = (chain.transitions * previous.mT).nansum(2, keepdim=True)
    # 0 · ∞ is NaN, which nansum leaves out. A NaN among the real scores still shows, in log Z.
    return (targets * chain.emissions).nansum((1, 2)) + (pairs * following).nansum((1, 2, 3))


def _buffered_forward(chain: Potentials) -> tuple[Tensor, Forward]:
    assert chain.transitions is not None
    buffer = chain.transitions.new_empty(chain.transitions.shape)
    return buffer, forward(chain, buffer)


class _Partition(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, emissions: Tensor, transitions: Tensor, targets: Tensor | None, chain: Potentials) -> Tensor:
        ctx.save_for_backward(emissions, transitions, targets)
        ctx.masks = chain._replace(emissions=None, transitions=None)  # type: ignore[arg-type]
        expected = None if targets is None else _expected_score(chain, targets)
        ctx.work = _buffered_forward(chain)
        log_partition = ctx.work[1].log_partition
        if expected is None:
            return log_partition.clone()
        # With every path forbidden, log Z and the expectation are both -inf.
        return (log_partition - expected).masked_fill_(expected.isneginf(), torch.inf)

    @staticmethod
    @torch.autograd.function.once_differentiable
    @full_precision
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        emissions, transitions, targets = ctx.saved_tensors
        chain = ctx.masks._replace(emissions=emissions, transitions=transitions)
        # The buffer turns into the gradient in place, so a second backward call has to fill it again.
        buffer, passed = ctx.work or _buffered_forward(chain)
        ctx.work = None
        upstream = upstream.view(-1, 1, 1)
        unary = backward(chain, passed).mul_(upstream)
        pairwise = None
        if ctx.needs_input_grad[1]:
            pairwise = buffer.mul_(passed.rows.unsqueeze(3)).mul_((unary[:, 1:] / passed.totals).unsqueeze(2))
        if targets is not None:
            wanted = targets * upstream
            unary -= wanted
            if pairwise is not None:
                pairwise.addcmul_(targets[:, :-1, :, None], wanted[:, 1:, None, :], value=-1)
        return unary, pairwise, None, None
