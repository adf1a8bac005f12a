"""The soft-label loss KL(q ‖ p), with the closed-form gradient of the paper's supplement."""

import math

import torch
from torch import Tensor

from grounding.crf.chain import ChainCRF
from grounding.crf.partition import partition_less_score
from grounding.crf.potentials import Potentials, full_precision, require_within

_SUM_TOLERANCE = 1e-4
_NOT_DISTRIBUTIONS = "each row of targets within lengths must be non-negative and sum to one over the real labels"


@full_precision
def soft_label_loss(crf: ChainCRF, targets: Tensor) -> Tensor:
    """KL(q ‖ p) of each chain, where q(y) = Π_t q_t(y_t).

        L = log Z − Σ_t q_t·ε_t − Σ_{t>1} q_{t-1}ᵀ τ_t q_t − Σ_t H(q_t)

    Args:
        targets: [B, T, K], a constant. Within a chain's length each row sums to one over the real labels; the
            rows beyond are ignored.

    Returns:
        [B]. It is +inf where q has mass on something forbidden, and 0 for an empty chain.
    """
    chain = crf.potentials
    if targets.shape != crf.shape:
        raise ValueError(f"targets must be {list(crf.shape)} like the emissions, got {list(targets.shape)}")
    if crf.shape[1] == 0:
        return crf.log_partition()
    targets = _distributions(chain, targets)
    negative_entropy = targets.clamp_min(torch.finfo(targets.dtype).tiny).log_().mul_(targets).sum((1, 2))
    if chain.transitions is not None:
        return partition_less_score(chain, targets) + negative_entropy
    expected = (targets * chain.emissions.masked_fill(targets == 0, 0)).sum((1, 2))
    # With every path forbidden both are -inf, and the clamp makes their difference +inf.
    return crf.log_partition().clamp_min(torch.finfo(expected.dtype).min) - expected + negative_entropy


def _distributions(chain: Potentials, targets: Tensor) -> Tensor:
    """The targets, checked, in the chain's dtype, and zero in padding."""
    tolerance = max(_SUM_TOLERANCE, torch.finfo(targets.dtype).eps if targets.is_floating_point() else 0)
    targets = chain.zero_padding(targets.detach().to(chain.emissions.dtype))
    sums = targets.sum(2, keepdim=True)
    if chain.lengths is not None:
        sums = sums.where(chain.active[:, :, None], 1)
    require_within(sums, 1 - tolerance, 1 + tolerance, _NOT_DISTRIBUTIONS)
    require_within(targets, 0, math.inf, _NOT_DISTRIBUTIONS)
    if chain.label_mask is not None:
        require_within(targets * ~chain.label_mask[:, None, :], 0, 0, _NOT_DISTRIBUTIONS)
    # A row that is off by a rounding error would otherwise shift the loss by that error times the scores.
    return targets / sums
