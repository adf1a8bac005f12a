"""log Z and the loss as one autograd node, whose gradient comes from a formula."""

from typing import Any

import torch
from torch import Tensor

from grounding.crf.forward_backward import Forward, backward, forward
from grounding.crf.potentials import Potentials, full_precision
from grounding.crf.target_pairs import target_pairs


def partition_or_loss(chain: Potentials, targets: Tensor | None = None) -> Tensor:
    """[B] log Z − E_q[score] − H(q), or log Z alone without targets.

    One node does it all so that the gradients p(y_{t-1}, y_t) and q_{t-1} ⊗ q_t meet in a single buffer.
    """
    return _Partition.apply(chain.given, chain.transitions, chain, targets)


def _buffered_forward(chain: Potentials, emissions: Tensor) -> tuple[Tensor, Forward]:
    assert chain.transitions is not None
    buffer = chain.transitions.new_empty(chain.transitions.shape)
    return buffer, forward(chain, emissions, buffer)


class _Partition(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, given: Tensor, transitions: Tensor, chain: Potentials, targets: Tensor | None) -> Tensor:
        # Saving the scores makes autograd notice if they are changed in place before the backward pass.
        ctx.save_for_backward(given, transitions, targets)
        ctx.chain, emissions = chain, chain.emissions
        if targets is None:
            ctx.work = _, passed = _buffered_forward(chain, emissions)
            return passed.log_partition.clone()
        # This comes first, so that what it allocates is free again before the buffer is made.
        ctx.pairs = target_pairs(targets, transitions)
        # As in `expectation`, nansum makes 0 · ∞ count as zero. The clamp spares log its slow case.
        own = targets.clamp_min(torch.finfo(targets.dtype).tiny).log_().sub_(emissions).mul_(targets).nansum((1, 2))
        own.sub_(ctx.pairs.expectation(transitions))
        ctx.work = _, passed = _buffered_forward(chain, emissions)
        # With every path forbidden log Z is -inf and the rest +inf, and the clamp makes their sum +inf.
        return own.add_(passed.log_partition.clamp_min(torch.finfo(own.dtype).min))

    @staticmethod
    @torch.autograd.function.once_differentiable
    @full_precision
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        *_, targets = ctx.saved_tensors
        # The buffer turns into the gradient in place, so a second backward call has to fill it again.
        pairwise, passed = ctx.work or _buffered_forward(ctx.chain, ctx.chain.emissions)
        ctx.work = None
        # The pass is linear in where it starts, so one small product scales both gradients.
        unary = backward(passed._replace(final=passed.final * upstream.view(-1, 1, 1)), overwrite=True)
        if targets is not None:
            unary.addcmul_(targets, upstream.view(-1, 1, 1), value=-1)
            ctx.pairs.subtract_from(pairwise, upstream)
        return unary, pairwise, None, None
