"""Chains with holes. Each chain's real steps are moved to its front, and the results are moved back."""

from torch import Tensor


def _along(values: Tensor, steps: Tensor) -> Tensor:
    """The [B, S] steps of [B, T, ...] values."""
    return values.gather(1, steps.view(*steps.shape, *[1] * (values.dim() - 2)).expand(-1, -1, *values.shape[2:]))


def _filled(values: Tensor, real: Tensor, fill: float) -> Tensor:
    return values.where(real.view(*real.shape, *[1] * (values.dim() - 2)), fill)


class Holes:
    """Where a [B, T] mask is False. τ at edge t-1 leads into step t, from the real step before it."""

    def __init__(self, mask: Tensor) -> None:
        self.mask, self.lengths = mask, mask.sum(1)
        self.sources = (~mask).byte().argsort(dim=1, stable=True)
        self.places = mask.cumsum(1) - 1

    def closed(self, values: Tensor) -> Tensor:
        """[B, T, ...] by step."""
        return _along(values, self.sources)

    def closed_edges(self, values: Tensor) -> Tensor:
        """[B, T-1, ...] by edge."""
        return _along(values, (self.sources[:, 1:] - 1).clamp_min(0))

    def opened(self, values: Tensor, fill: float) -> Tensor:
        return _filled(_along(values, self.places.clamp_min(0)), self.mask, fill)

    def opened_edges(self, values: Tensor) -> Tensor:
        edges = self.places[:, 1:] - 1
        return _filled(_along(values, edges.clamp_min(0)), self.mask[:, 1:] & (edges >= 0), 0)
