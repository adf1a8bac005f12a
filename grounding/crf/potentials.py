"""The checked form of a batch of chains, which every algorithm here reads."""

import functools
from collections.abc import Callable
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
        labels: [B, K], True at real labels.
    """

    emissions: Tensor
    transitions: Tensor | None
    active: Tensor
    labels: Tensor

    def unused_pairs(self, position: int) -> Tensor:
        """[B, K, K], True at the entries of τ into `position` that are padding."""
        return ~((self.labels & self.active[:, position, None])[:, :, None] & self.labels[:, None, :])


def possibly(condition: Tensor) -> bool:
    """Whether to take a careful branch. Asking an accelerator would stall it, so there the answer is always yes."""
    return condition.device.type != "cpu" or bool(condition.any())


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

    active = torch.ones(chains, positions, dtype=torch.bool, device=device)
    if lengths is not None:
        if lengths.is_floating_point() or lengths.dtype == torch.bool:
            raise ValueError(f"lengths must be integers, got {lengths.dtype}")
        require((lengths >= 0) & (lengths <= positions), f"lengths must be from 0 to T = {positions}")
        active = torch.arange(positions, device=device) < lengths.to(device)[:, None]
        emissions = emissions.masked_fill(~active[:, :, None], 0)
    if positions == 0:
        # One padded position spares every algorithm a special case.
        emissions = torch.nn.functional.pad(emissions, (0, 0, 0, 1))
        active = active.new_zeros(chains, 1)

    if labels is None:
        return Potentials(emissions, transitions, active, active.new_ones(chains, count))
    if labels.dtype != torch.bool:
        raise ValueError(f"label_mask must be boolean, got {labels.dtype}")
    labels = labels.to(device)
    require(labels.any(1) | ~active[:, 0], "label_mask must leave a real label in each chain that is not empty")
    return Potentials(emissions.masked_fill(~labels[:, None, :], -torch.inf), transitions, active, labels)
