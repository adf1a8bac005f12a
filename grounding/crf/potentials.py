"""The checked form of a batch of chains, which every algorithm here reads."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, ParamSpec, TypeVar

import torch
from torch import Tensor

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Potentials(NamedTuple):
    """ε and τ in log space, for B chains of at least one position.

    Attributes:
        emissions: [B, T, K], with -inf at masked labels and 0 at the real labels of padded positions.
        transitions: [B, T-1, K, K] as [previous, next], or None. Padding in it may hold anything, even NaN,
            since cleaning it would cost a copy of the largest tensor.
        active: [B, T], True within each chain's length.
        last: [B, T], True at each chain's final position.
        labels: [B, K], True at real labels.
        padded: False if `active` and `labels` are known to be True throughout, so that masking can be skipped.
    """

    emissions: Tensor
    transitions: Tensor | None
    active: Tensor
    last: Tensor
    labels: Tensor
    padded: bool

    def zero_padding(self, values: Tensor) -> Tensor:
        """[B, T, ...] values with zeros past each chain's length."""
        return (
            values.where(self.active.view(self.active.shape + (1,) * (values.dim() - 2)), 0) if self.padded else values
        )

    def at_last(self, values: Sequence[Tensor]) -> Tensor:
        """Of a [B, K] for each position, each chain's last. An empty chain gets zeros."""
        return torch.stack(list(values), 1).where(self.last[:, :, None], 0).sum(1) if self.padded else values[-1]

    def unused_pairs(self, position: int) -> Tensor:
        """[B, K, K], True at the entries of τ into `position` that are padding."""
        return ~((self.labels & self.active[:, position, None])[:, :, None] & self.labels[:, None, :])


def require(condition: Tensor, message: str) -> None:
    """Check values: a ValueError on a CPU, and an assertion that does not stall on an accelerator."""
    if condition.device.type in ("cuda", "meta"):
        torch._assert_async(condition.all(), message)
    elif not condition.all():
        raise ValueError(message)


def full_precision(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run with autocast off, which would otherwise do the matrix products in half precision."""

    @functools.wraps(function)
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
    emissions = emissions.to(torch.float64 if double else torch.float32)
    if transitions is not None:
        transitions = transitions.to(emissions.dtype).expand(edges)
    device = emissions.device

    padded = lengths is not None or labels is not None or positions == 0
    if positions == 0:
        # One padded position spares every algorithm a special case.
        emissions = torch.nn.functional.pad(emissions, (0, 0, 0, 1))
    if lengths is None:
        ends = torch.full((chains, 1), positions, device=device)
    elif lengths.is_floating_point() or lengths.dtype == torch.bool:
        raise ValueError(f"lengths must be integers, got {lengths.dtype}")
    else:
        require((lengths >= 0) & (lengths <= positions), f"lengths must be from 0 to T = {positions}")
        ends = _moved(lengths, device)[:, None]
    counted = torch.arange(1, emissions.shape[1] + 1, device=device)
    active, last = counted <= ends, counted == ends
    if lengths is not None:
        emissions = emissions.where(active[:, :, None], 0)

    if labels is None:
        return Potentials(emissions, transitions, active, last, active.new_ones(chains, count), padded)
    if labels.dtype != torch.bool:
        raise ValueError(f"label_mask must be boolean, got {labels.dtype}")
    labels = _moved(labels, device)
    require(labels.any(1) | ~active[:, 0], "label_mask must leave a real label in each chain that is not empty")
    return Potentials(emissions.where(labels[:, None, :], -torch.inf), transitions, active, last, labels, padded)


def _moved(tensor: Tensor, device: torch.device) -> Tensor:
    # A copy from the host need not wait for CUDA. A copy to the host must.
    return tensor.to(device, non_blocking=device.type == "cuda")
