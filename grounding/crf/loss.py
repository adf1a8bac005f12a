"""The soft-label loss KL(q ‖ p), with the closed-form gradient of the paper's supplement."""

import math

import torch
from torch import Tensor

from grounding.crf.chain import ChainCRF
from grounding.crf.partition import partition_or_loss
from grounding.crf.potentials import Potentials, full_precision, require_within
from grounding.crf.tree import TreeCRF

_SUM_TOLERANCE = 1e-4
_NOT_DISTRIBUTIONS = "each row of targets within lengths must be non-negative and sum to one over the real labels"


@full_precision
def soft_label_loss(crf: ChainCRF | TreeCRF, targets: Tensor) -> Tensor:
    """KL(q ‖ p) of each chain, where q(y) = Π_t q_t(y_t).

        L = log Z − Σ_t q_t·ε_t − Σ_{t>1} q_{t-1}ᵀ τ_t q_t − Σ_t H(q_t)

    Args:
        targets: [B, T, K]. At each real step a row sums to one over the real labels; the other rows are ignored.
            If they need a gradient they get one, at the entries that have mass.

    Returns:
        [B]. It is +inf where q has mass on something forbidden, and 0 for an empty chain.
        A `TreeCRF` takes [N, K] targets, and gives one loss for all its trees.
    """
    if isinstance(crf, TreeCRF):
        return crf.soft_label_loss(targets)
    chain = crf.potentials
    if targets.shape != crf.shape:
        raise ValueError(f"targets must be {list(crf.shape)} like the emissions, got {list(targets.shape)}")
    if crf.shape[1] == 0:
        return crf.log_partition()
    targets = _distributions(chain, targets if crf.holes is None else crf.holes.closed(targets))
    if chain.transitions is not None and not targets.requires_grad and not torch.compiler.is_compiling():
        return partition_or_loss(chain, targets)

    # The formula as it stands, for autograd or a compiler to follow. Where q is 0, a score of -inf must not count.
    has_mass = targets > 0
    loss = (targets * (targets.where(has_mass, 1).log() - chain.emissions.where(has_mass, 0))).sum((1, 2))
    if chain.transitions is not None:
        pairs = targets[:, :-1, :, None] * targets[:, 1:, None, :]
        loss = loss - (pairs * chain.transitions.where(pairs > 0, 0)).sum((1, 2, 3))
    # With every path forbidden log Z is -inf and the rest +inf, and the clamp makes their sum +inf.
    return loss + crf.log_partition().clamp_min(torch.finfo(loss.dtype).min)


def _distributions(chain: Potentials, targets: Tensor) -> Tensor:
    """The targets, checked, in the chain's dtype, and zero in padding."""
    tolerance = max(_SUM_TOLERANCE, torch.finfo(targets.dtype).eps if targets.is_floating_point() else 0)
    targets = chain.zero_padding(targets.to(chain.given.dtype))
    sums = targets.sum(2, keepdim=True)
    if chain.lengths is not None:
        sums = sums.where(chain.steps, 1)
    require_within(sums.detach(), 1 - tolerance, 1 + tolerance, _NOT_DISTRIBUTIONS)
    require_within(targets.detach(), 0, math.inf, _NOT_DISTRIBUTIONS)
    if chain.label_mask is not None:
        require_within(targets.detach() * ~chain.label_mask[:, None, :], 0, 0, _NOT_DISTRIBUTIONS)
    # A row that is off by a rounding error would otherwise shift the loss by that error times the scores.
    return targets / sums
