"""The soft-label loss KL(q ‖ p), with the closed-form gradient of the paper's supplement."""

import torch
from torch import Tensor

from grounding.crf.chain import ChainCRF
from grounding.crf.partition import partition_less_transitions
from grounding.crf.potentials import full_precision, require

_SUM_TOLERANCE = 1e-4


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
    rounding = torch.finfo(targets.dtype).eps if targets.is_floating_point() else 0.0
    targets = targets.detach().to(chain.emissions.dtype).masked_fill(~chain.active[:, :, None], 0)
    sums = targets.sum(2)
    require(
        (((sums - 1).abs() <= max(_SUM_TOLERANCE, rounding)) | ~chain.active)
        & (targets.amin(2) >= 0)
        & ((targets * ~chain.labels[:, None, :]).sum(2) == 0),
        "each row of targets within lengths must be non-negative and sum to one over the real labels",
    )
    # A row that is off by a rounding error would otherwise shift the loss by that error times the scores.
    targets = targets / sums.masked_fill(~chain.active, 1)[:, :, None]

    log_targets = targets.clamp_min(torch.finfo(targets.dtype).tiny).log()
    expected = (targets * (chain.emissions.masked_fill(targets == 0, 0) - log_targets)).sum((1, 2))
    loss = (crf.log_partition() if chain.transitions is None else partition_less_transitions(chain, targets)) - expected
    # With every path forbidden, log Z and the expectation are both -inf.
    return loss.masked_fill(expected.isneginf(), torch.inf)
