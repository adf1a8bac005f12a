"""log Z and the expected score as one autograd node, whose gradient comes from a formula."""

from typing import Any

import torch
from torch import Tensor

from grounding.crf.forward_backward import Forward, backward, forward
from grounding.crf.potentials import Potentials, full_precision
from grounding.crf.target_pairs import target_pairs


def partition_less_score(chain: Potentials, targets: Tensor | None = None) -> Tensor:
    """[B] log Z − E_q[score], or log Z alone without targets.

    One node does both so that their gradients, p(y_{t-1}, y_t) and q_{t-1} ⊗ q_t, meet in a single buffer.
    """
    return _Partition.apply(chain.emissions, chain.transitions, chain.lengths, chain.label_mask, targets)


def _buffered_forward(chain: Potentials) -> tuple[Potentials, Tensor, Forward]:
    assert chain.transitions is not None
    buffer = chain.transitions.new_empty(chain.transitions.shape)
    return chain, buffer, forward(chain, buffer)


class _Partition(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        ctx.save_for_backward(*inputs)
        emissions, transitions, lengths, label_mask, targets = inputs
        if targets is not None:
            # This comes first, so that what it allocates is free again before the buffer is made.
            ctx.pairs = target_pairs(targets, transitions)
            # As in `expectation`, nansum makes 0 · ∞ count as zero.
            expected = (targets * emissions).nansum((1, 2)).add_(ctx.pairs.expectation(transitions))
        ctx.work = _, _, passed = _buffered_forward(Potentials(emissions, transitions, lengths, label_mask))
        if targets is None:
            return passed.log_partition.clone()
        # With every path forbidden both are -inf, and the clamp makes their difference +inf.
        return passed.log_partition.clamp_min(torch.finfo(expected.dtype).min).sub_(expected)

    @staticmethod
    @torch.autograd.function.once_differentiable
    @full_precision
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        *potentials, targets = ctx.saved_tensors
        # The buffer turns into the gradient in place, so a second backward call has to fill it again.
        chain, pairwise, passed = ctx.work or _buffered_forward(Potentials(*potentials))
        ctx.work = None
        # The pass is linear in where it starts, so one small product scales both gradients.
        unary = backward(chain, passed._replace(final=passed.final * upstream.unsqueeze(1)), overwrite=True)
        if targets is not None:
            unary.addcmul_(targets, upstream.view(-1, 1, 1), value=-1)
            ctx.pairs.subtract_from(pairwise, upstream)
        return unary, pairwise, None, None, None
