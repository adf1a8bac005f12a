"""q_{t-1} ⊗ q_t, the target's mass on each pair of labels, kept in a form far smaller than τ.

Zero mass on -inf, or on padding, gives NaN, which nansum leaves out. A NaN among the real scores still shows in log Z.
"""

from typing import NamedTuple

from torch import Tensor

_FEW_LABELS = 8
# A τ with fewer entries stays in the processor's cache, where a pass over it costs less than finding its rows.
_LARGE = 2**19


class DensePairs(NamedTuple):
    """[B, T-1, K, 1] and [B, T-1, 1, K] factors."""

    previous: Tensor
    following: Tensor

    def expectation(self, transitions: Tensor) -> Tensor:
        """[B] Σ_t q_{t-1}ᵀ τ_t q_t."""
        return ((transitions * self.previous).nansum(2, keepdim=True) * self.following).nansum((1, 2, 3))

    def subtract_from(self, gradient: Tensor, scales: Tensor) -> None:
        gradient.addcmul_(self.previous * scales.view(-1, 1, 1, 1), self.following, value=-1)


class SparsePairs(NamedTuple):
    """The N rows of τ, seen as [B·(T-1)·K, K], that have any mass: their [N] places and chains, and the [N, K] mass."""

    rows: Tensor
    chains: Tensor
    mass: Tensor

    def expectation(self, transitions: Tensor) -> Tensor:
        by_row = transitions.flatten(0, 2).index_select(0, self.rows).mul_(self.mass).nansum(1)
        return by_row.new_zeros(transitions.shape[0]).index_add_(0, self.chains, by_row)

    def subtract_from(self, gradient: Tensor, scales: Tensor) -> None:
        flat, scales = gradient.flatten(0, 2), scales.index_select(0, self.chains).unsqueeze(1)
        flat.index_copy_(0, self.rows, flat.index_select(0, self.rows).addcmul_(self.mass, scales, value=-1))


def target_pairs(targets: Tensor, transitions: Tensor) -> DensePairs | SparsePairs:
    """Sparse where that saves passes over τ. Finding the rows would stall an accelerator."""
    previous, following = targets[:, :-1], targets[:, 1:]
    chains, edges, count = previous.shape
    if targets.is_cpu and transitions.numel() >= _LARGE and transitions.is_contiguous():
        flat = previous.flatten()
        (rows,) = flat.nonzero(as_tuple=True)
        if 0 < rows.shape[0] <= _FEW_LABELS * chains * edges:
            mass = following.flatten(0, 1).index_select(0, rows // count).mul_(flat.index_select(0, rows).unsqueeze(1))
            return SparsePairs(rows, rows // (edges * count), mass)
    return DensePairs(previous.unsqueeze(3), following.unsqueeze(2))
