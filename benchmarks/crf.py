"""The CRF's speed, memory and growth."""

import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks import baselines
from benchmarks.timing import peak_tensor_bytes, race
from grounding.crf import ChainCRF, soft_label_loss
from grounding.io.devices import best_device

Size = tuple[int, int, int]
Problem = tuple[Tensor, Tensor, Tensor]
SIZES = ((16, 4, 100), (64, 8, 100), (16, 8, 300))
TAGGER = (32, 128, 17)


def _problem(chains: int, positions: int, labels: int) -> Problem:
    """Random scores, and targets with five good candidates a phrase."""
    torch.manual_seed(0)
    with best_device():
        emissions = torch.randn(chains, positions, labels, requires_grad=True)
        transitions = torch.randn(chains, positions - 1, labels, labels, requires_grad=True)
        weights = torch.rand(chains, positions, labels)
    weights *= weights >= weights.topk(5).values[:, :, -1:]
    return emissions, transitions, weights / weights.sum(2, keepdim=True)


def _our_loss(emissions: Tensor, transitions: Tensor, targets: Tensor, lengths: Tensor | None = None) -> Tensor:
    return soft_label_loss(ChainCRF(emissions, transitions, lengths=lengths), targets)


def _with_gradient(loss: Callable[..., Tensor], problem: Problem) -> tuple[Tensor, ...]:
    values = loss(*problem)
    return values, *torch.autograd.grad(values.sum(), problem[:2])


def _versus(ours: Callable[[], object], theirs: Callable[[], object], rounds: int) -> str:
    torch.testing.assert_close(ours(), theirs(), atol=1e-3, rtol=1e-4)
    seconds = race({"ours": ours, "theirs": theirs}, rounds)
    own, other = 1e3 * seconds["ours"], 1e3 * seconds["theirs"]
    counts = f"{_operations(ours)} operations against {_operations(theirs)}"
    return f"{own:.2f} ms against {other:.1f}: {other / own:.2f} times, in {counts}"


def _operations(work: Callable[[], object]) -> int:
    """How many operations compute something, as each would launch a kernel on a GPU. Views do not count."""
    count = 0

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            nonlocal count
            count += not function.is_view and "empty" not in function.__name__
            return function(*args, **(kwargs or {}))

    with Counting():
        work()
    return count


def _lengths(size: Size) -> Tensor:
    """From half of T to all of it."""
    return torch.linspace(size[1], size[1] / 2, size[0]).round().long().to(best_device())


def _tagger() -> Iterator[str]:
    from torchcrf import CRF

    emissions, lengths = _problem(*TAGGER)[0], _lengths(TAGGER)
    theirs = CRF(TAGGER[2], batch_first=True).to(best_device())
    for ends in (theirs.start_transitions, theirs.end_transitions):
        torch.nn.init.zeros_(ends)
    tags, mask = emissions.detach().argmin(2), torch.arange(TAGGER[1], device=lengths.device) < lengths[:, None]
    problem = (emissions, theirs.transitions, torch.nn.functional.one_hot(tags, TAGGER[2]).float())
    ours = partial(_with_gradient, partial(_our_loss, lengths=lengths), problem)
    other = partial(_with_gradient, lambda *_: -theirs(emissions, tags, mask, reduction="none"), problem)
    yield f"{TAGGER} shared τ, loss and gradient, pytorch-crf: {_versus(ours, other, 20)}"

    def our_paths() -> list[list[int]]:
        paths = ChainCRF(emissions, theirs.transitions, lengths=lengths).viterbi()[0].tolist()
        return [path[:length] for path, length in zip(paths, lengths.tolist(), strict=True)]

    with torch.no_grad():
        verdict = _versus(our_paths, partial(theirs.decode, emissions, mask), 20)
    yield f"{TAGGER} shared τ, Viterbi, pytorch-crf: {verdict}"


def speed() -> Iterator[str]:
    """Both sides get the same ragged lengths."""
    for size in SIZES:
        problem, losses = _problem(*size), (_our_loss, baselines.batched_loss)
        ours, batched = (partial(_with_gradient, partial(loss, lengths=_lengths(size)), problem) for loss in losses)
        yield f"{size} loss and gradient, batched autograd: {_versus(ours, batched, 100)}"
        peaks = [peak_tensor_bytes(work) / problem[1].nbytes for work in (ours, batched)]
        yield f"{size} peak memory, gradient included: {peaks[0]:.2f} times τ against {peaks[1]:.2f}"

    problem = _problem(*SIZES[0])
    ours, theirs = (partial(_with_gradient, loss, problem) for loss in (_our_loss, baselines.torch_struct_loss))
    installed = importlib.util.find_spec("torch_struct")
    yield f"{SIZES[0]} loss and gradient, torch-struct: {_versus(ours, theirs, 5) if installed else 'not installed'}"
    yield from _tagger() if importlib.util.find_spec("torchcrf") else ["pytorch-crf is not installed"]


def growth() -> Iterator[str]:
    """The slope of log time over log size: 1 is linear and 2 quadratic."""
    series = {"T": [(4, positions, 1000) for positions in (5, 10, 20, 40)]}
    series["K"] = [(4, 40, labels) for labels in (250, 500, 750, 1000)]
    for axis, (name, sizes) in enumerate(series.items(), 1):
        seconds = [race({"ours": partial(_with_gradient, _our_loss, _problem(*size))}, 7)["ours"] for size in sizes]
        slope = np.polyfit(np.log([size[axis] for size in sizes]), np.log(seconds), 1)[0]
        times = ", ".join(f"{size} {1e3 * time:.0f} ms" for size, time in zip(sizes, seconds, strict=True))
        yield f"Loss and gradient over {name}: {times}; slope {slope:.2f}"
