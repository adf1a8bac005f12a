"""The soft-label loss KL(q ‖ p), with the closed-form gradient of the paper's supplement."""

import math

import torch
from torch import Tensor

from grounding.crf.chain import ChainCRF
from grounding.crf.forward_backward import finite
from grounding.crf.partition import partition_or_loss
from grounding.crf.potentials import full_precision, require_within
from grounding.crf.tree import TreeCRF

_SUM_TOLERANCE = 1e-4
_NOT_DISTRIBUTIONS = "each real row of targets must be non-negative and sum to one over the real labels"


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
    shape = crf.emissions.shape if isinstance(crf, TreeCRF) else crf.shape
    if targets.shape != shape:
        raise ValueError(f"targets must be {list(shape)} like the emissions, got {list(targets.shape)}")
    return _tree_loss(crf, targets) if isinstance(crf, TreeCRF) else _chain_loss(crf, targets)


def _chain_loss(crf: ChainCRF, targets: Tensor) -> Tensor:
    chain = crf.potentials
    if crf.shape[1] == 0:
        return crf.log_partition()
    targets = chain.zero_padding(targets if crf.holes is None else crf.holes.closed(targets))
    if chain.label_mask is not None:
        require_within(targets.detach() * ~chain.label_mask[:, None, :], 0, 0, _NOT_DISTRIBUTIONS)
    targets = _distributions(targets, chain.given.dtype, None if chain.lengths is None else chain.steps)
    if chain.transitions is not None and not targets.requires_grad and not torch.compiler.is_compiling():
        return partition_or_loss(chain, targets)

    # The formula as it stands, for autograd or a compiler to follow.
    terms = _node_terms(targets, chain.emissions).sum(1)
    if chain.transitions is not None:
        terms = terms + _edge_terms(targets[:, :-1], targets[:, 1:], chain.transitions).sum(1)
    return _plus_log_partition(terms, crf)


def _tree_loss(crf: TreeCRF, targets: Tensor) -> Tensor:
    forest = crf.forest
    targets = _distributions(targets, crf.emissions.dtype)
    of_edges = _edge_terms(targets[forest.parents], targets[forest.children], crf.transitions)
    return _plus_log_partition(forest.tree_sums(_node_terms(targets, crf.emissions), of_edges), crf).sum()


def _node_terms(targets: Tensor, emissions: Tensor) -> Tensor:
    """−q·ε − H(q). Where q is 0, a score of -inf must not count."""
    has_mass = targets > 0
    return (targets * (targets.where(has_mass, 1).log() - emissions.where(has_mass, 0))).sum(-1)


def _edge_terms(previous: Tensor, following: Tensor, transitions: Tensor) -> Tensor:
    """−qᵀ τ q."""
    pairs = previous[..., :, None] * following[..., None, :]
    return -(pairs * transitions.where(pairs > 0, 0)).sum((-2, -1))


def _plus_log_partition(terms: Tensor, crf: ChainCRF | TreeCRF) -> Tensor:
    # With every path forbidden log Z is -inf and the rest +inf, and the clamp makes their sum +inf.
    return terms + finite(crf.log_partition())


def _distributions(targets: Tensor, dtype: torch.dtype, is_real: Tensor | None = None) -> Tensor:
    """The targets, checked, in the CRF's dtype. A row that is not real must be all zero, and stays so."""
    tolerance = max(_SUM_TOLERANCE, torch.finfo(targets.dtype).eps if targets.is_floating_point() else 0)
    targets = targets.to(dtype)
    sums = targets.sum(-1, keepdim=True)
    if is_real is not None:
        sums = sums.where(is_real, 1)
    require_within(sums.detach(), 1 - tolerance, 1 + tolerance, _NOT_DISTRIBUTIONS)
    require_within(targets.detach(), 0, math.inf, _NOT_DISTRIBUTIONS)
    # A row that is off by a rounding error would otherwise shift the loss by that error times the scores.
    return targets / sums
