"""The checked form of a batch of chains, which every algorithm here reads."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass
class Potentials:
    """ε and τ in log space, for B chains of at least one position.

    Attributes:
        given: [B, T, K] ε, with anything in padding.
        transitions: [B, T-1, K, K] as [previous, next], or None. Padding in it may hold anything, even NaN,
            since cleaning it would cost a copy of the largest tensor.
        lengths: [B], or None if all are known to be T.
        label_mask: [B, K], or None if every label is real.
        shared: the [K, K] that `transitions` repeats, if it does.
        may_be_empty: False if it is known that no length is 0.
        steps: [B, T, 1], True within each chain's length.
        ends: [B, T, 1] or [T, 1], True at each chain's last position.
    """

    given: Tensor
    transitions: Tensor | None
    lengths: Tensor | None
    label_mask: Tensor | None
    shared: Tensor | None = None
    may_be_empty: bool = True

    def __post_init__(self) -> None:
        chains, positions, _ = self.given.shape
        self._unused_rows: tuple[Tensor, ...] = ()
        counts = torch.arange(1, positions + 1, device=self.given.device).unsqueeze(1)
        if self.lengths is None:
            self.steps, self.ends = self.given.new_ones(chains, positions, 1, dtype=torch.bool), counts == positions
        else:
            lengths = self.lengths.view(-1, 1, 1)
            self.steps, self.ends = counts <= lengths, counts == lengths

    @property
    def padded(self) -> bool:
        return self.lengths is not None or self.label_mask is not None

    @property
    def is_quick_to_read(self) -> bool:
        return is_quick_to_read(self.given)

    @property
    def emissions(self) -> Tensor:
        """With -inf at masked labels, and 0 at the real labels of padded positions."""
        emissions = self.zero_padding(self.given)
        return emissions if self.label_mask is None else emissions.where(self.label_mask[:, None, :], -torch.inf)

    @property
    def active(self) -> Tensor:
        """[B, T], True within each chain's length."""
        return self.steps[:, :, 0]

    @property
    def real(self) -> Tensor:
        """[B, T, K] or [B, T, 1], True at the real labels within each chain's length."""
        return self.steps if self.label_mask is None else self.steps & self.label_mask[:, None, :]

    def zero_padding(self, values: Tensor) -> Tensor:
        """[B, T] or [B, T, K] values, with zeros past each chain's length."""
        return values if self.lengths is None else values.where(self.active if values.dim() == 2 else self.steps, 0)

    def unused_pairs(self, position: int) -> Tensor:
        """[B, K, K] or [B, 1, 1], True at the entries of τ into `position` that are padding."""
        self._unused_rows = self._unused_rows or (~self.real).unsqueeze(3).unbind(1)
        rows = self._unused_rows[position]
        return rows if self.label_mask is None else rows | rows.mT


def is_quick_to_read(values: Tensor) -> bool:
    """Whether Python may branch on values. That would stall an accelerator, and cannot be compiled or exported."""
    return values.is_cpu and not torch.compiler.is_compiling()


def require_within(values: Tensor, low: float, high: float, message: str) -> None:
    """Check values: a ValueError on a CPU, and an assertion that does not stall on CUDA or in a compiled graph."""
    if values.is_cuda or values.is_meta or torch.compiler.is_compiling():
        torch._assert_async(((values >= low) & (values <= high)).all(), message)
    elif values.numel():
        smallest, largest = values.aminmax()
        if not low <= smallest.item() <= largest.item() <= high:
            raise ValueError(message)


def require_integers(values: Tensor, name: str) -> None:
    if values.numel() and (values.is_floating_point() or values.dtype == torch.bool):
        raise ValueError(f"{name} must be integers, got {values.dtype}")


def working_dtype(emissions: Tensor, transitions: Tensor | None) -> torch.dtype:
    is_double = any(scores is not None and scores.dtype == torch.float64 for scores in (emissions, transitions))
    return torch.float64 if is_double else torch.float32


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


def check_shapes(emissions: Tensor, **others: Tensor | None) -> None:
    if emissions.dim() != 3 or emissions.shape[2] == 0:
        raise ValueError(f"emissions must be [B, T, K] with K >= 1, got {list(emissions.shape)}")
    chains, positions, count = emissions.shape
    allowed: dict[str, list[tuple[int, ...]]] = {
        "transitions": [(chains, max(positions - 1, 0), count, count), (count, count)],
        "lengths": [(chains,)],
        "label_mask": [(chains, count)],
        "mask": [(chains, positions)],
    }
    for name, tensor in others.items():
        if tensor is None:
            continue
        if not any(tensor.dim() == len(shape) and tensor.shape == shape for shape in allowed[name]):
            wanted = " or ".join(str(list(shape)) for shape in allowed[name])
            raise ValueError(f"{name} must be {wanted} for emissions {list(emissions.shape)}, got {list(tensor.shape)}")
        if name.endswith("mask") and tensor.dtype != torch.bool:
            raise ValueError(f"{name} must be boolean, got {tensor.dtype}")


def checked(emissions: Tensor, transitions: Tensor | None, lengths: Tensor | None, labels: Tensor | None) -> Potentials:
    """Validate the values of arguments whose shapes are right, and bring them to one dtype and one layout."""
    chains, positions, count = emissions.shape
    dtype, device = working_dtype(emissions, transitions), emissions.device
    emissions, shared, may_be_empty = emissions.to(dtype), None, positions == 0
    if transitions is not None:
        transitions = transitions.to(dtype)
        if transitions.dim() == 2:
            shared, transitions = transitions, transitions.expand(chains, max(positions - 1, 0), count, count)
    if lengths is not None:
        require_integers(lengths, "lengths")
        known = lengths.tolist() if is_quick_to_read(lengths) else None
        if not (known and 0 <= min(known) <= max(known) <= positions):
            require_within(lengths, 0, positions, f"lengths must be from 0 to T = {positions}")
        may_be_empty = not known or min(known) == 0
        lengths = None if known and min(known) == positions else moved(lengths.long(), device)
    if positions == 0:
        # One padded position spares every algorithm a special case.
        emissions, lengths = functional.pad(emissions, (0, 0, 0, 1)), emissions.new_zeros(chains, dtype=torch.long)

    labels = None if labels is None else moved(labels, device)
    chain = Potentials(emissions, transitions, lengths, labels, shared, may_be_empty)
    if chain.label_mask is not None:
        choices = chain.label_mask.sum(1).where(chain.active[:, 0], 1)
        require_within(choices, 1, count, "label_mask must leave a real label in each chain that is not empty")
    return chain


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    # A copy from the host need not wait for CUDA. A copy to the host must.
    return tensor.to(device, non_blocking=device.type == "cuda")
