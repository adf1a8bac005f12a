"""The checked form of a batch of chains, which every algorithm here reads."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass
class Potentials:
    """ε and τ in log space, for B chains of at least one position. Masks are made on first use.

    Attributes:
        emissions: [B, T, K], with -inf at masked labels and 0 at the real labels of padded positions.
        transitions: [B, T-1, K, K] as [previous, next], or None. Padding in it may hold anything, even NaN,
            since cleaning it would cost a copy of the largest tensor.
        lengths: [B], or None if all are T.
        label_mask: [B, K], or None if every label is real.
    """

    emissions: Tensor
    transitions: Tensor | None
    lengths: Tensor | None
    label_mask: Tensor | None

    @property
    def padded(self) -> bool:
        return self.lengths is not None or self.label_mask is not None

    @cached_property
    def active(self) -> Tensor:
        """[B, T], True within each chain's length."""
        chains, positions, _ = self.emissions.shape
        if self.lengths is None:
            return self.emissions.new_ones(chains, positions, dtype=torch.bool)
        return torch.arange(positions, device=self.lengths.device) < self.lengths[:, None]

    @cached_property
    def last(self) -> Tensor:
        """[B, T], True at each chain's final position."""
        return self.active & ~functional.pad(self.active[:, 1:], (0, 1))

    @cached_property
    def labels(self) -> Tensor:
        """[B, K], True at real labels."""
        return torch.ones_like(self.emissions[:, 0], dtype=torch.bool) if self.label_mask is None else self.label_mask

    def zero_padding(self, values: Tensor) -> Tensor:
        """[B, T] or [B, T, K] values, with zeros past each chain's length."""
        if self.lengths is None:
            return values
        return values.where(self.active if values.dim() == 2 else self.active[:, :, None], 0)

    def at_last(self, values: list[Tensor]) -> Tensor:
        """Of a [B, K] for each position, each chain's last. An empty chain gets zeros."""
        return values[-1] if self.lengths is None else torch.stack(values, 1).where(self.last[:, :, None], 0).sum(1)

    @cached_property
    def _unused_rows(self) -> tuple[Tensor, ...]:
        return (~(self.active[:, :, None] & self.labels[:, None, :])).unsqueeze(3).unbind(1)

    def unused_pairs(self, position: int) -> Tensor:
        """[B, K, K] or [B, K, 1], True at the entries of τ into `position` that are padding."""
        rows = self._unused_rows[position]
        return rows if self.label_mask is None else rows | rows.mT


def require_within(values: Tensor, low: float, high: float, message: str) -> None:
    """Check values: a ValueError on a CPU, and an assertion that does not stall on an accelerator."""
    if values.numel() == 0:
        return
    smallest, largest = values.aminmax()
    if values.is_cuda or values.is_meta:
        torch._assert_async((smallest >= low) & (largest <= high), message)
    elif not low <= smallest.item() <= largest.item() <= high:
        raise ValueError(message)


def full_precision(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run with autocast off, which would otherwise do the matrix products in half precision."""

    @wraps(function)
    def wrapped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        autocast = [device for device in ("cpu", "cuda", "mps") if torch.is_autocast_enabled(device)]
        if not autocast:
            return function(*args, **kwargs)
        with torch.autocast(autocast[0], enabled=False):
            return wrapped(*args, **kwargs)

    return wrapped


def checked(emissions: Tensor, transitions: Tensor | None, lengths: Tensor | None, labels: Tensor | None) -> Potentials:
    """Validate the arguments of `ChainCRF`, and bring them to one dtype and one layout."""
    if emissions.dim() != 3 or emissions.shape[2] == 0:
        raise ValueError(f"emissions must be [B, T, K] with K >= 1, got {list(emissions.shape)}")
    chains, positions, count = emissions.shape
    edges = (chains, max(positions - 1, 0), count, count)
    expected: list[tuple[str, Tensor | None, list[tuple[int, ...]]]] = [
        ("transitions", transitions, [edges, (count, count)]),
        ("lengths", lengths, [(chains,)]),
        ("label_mask", labels, [(chains, count)]),
    ]
    for name, tensor, shapes in expected:
        if tensor is not None and tuple(tensor.shape) not in shapes:
            wanted = " or ".join(str(list(shape)) for shape in shapes)
            raise ValueError(f"{name} must be {wanted} for emissions {list(emissions.shape)}, got {list(tensor.shape)}")

    double = emissions.dtype == torch.float64 or (transitions is not None and transitions.dtype == torch.float64)
    dtype, device = torch.float64 if double else torch.float32, emissions.device
    emissions = emissions.to(dtype)
    if transitions is not None:
        transitions = transitions.to(dtype) if transitions.dim() == 4 else transitions.to(dtype).expand(edges)
    if lengths is not None:
        if lengths.is_floating_point() or lengths.dtype == torch.bool:
            raise ValueError(f"lengths must be integers, got {lengths.dtype}")
        require_within(lengths, 0, positions, f"lengths must be from 0 to T = {positions}")
        lengths = _moved(lengths, device)
    if positions == 0:
        # One padded position spares every algorithm a special case.
        emissions, lengths = functional.pad(emissions, (0, 0, 0, 1)), emissions.new_zeros(chains, dtype=torch.long)

    chain = Potentials(emissions, transitions, lengths, None if labels is None else _moved(labels, device))
    chain.emissions = chain.zero_padding(emissions)
    if labels is not None:
        if labels.dtype != torch.bool:
            raise ValueError(f"label_mask must be boolean, got {labels.dtype}")
        choices = chain.labels.sum(1).where(chain.active[:, 0], 1)
        require_within(choices, 1, count, "label_mask must leave a real label in each chain that is not empty")
        chain.emissions = chain.emissions.where(chain.labels[:, None, :], -torch.inf)
    return chain


def _moved(tensor: Tensor, device: torch.device) -> Tensor:
    # A copy from the host need not wait for CUDA. A copy to the host must.
    return tensor.to(device, non_blocking=device.type == "cuda")
