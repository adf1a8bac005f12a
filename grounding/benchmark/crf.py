"""The CRF's speed, memory and growth."""

import importlib.util
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from grounding.benchmark import baselines
from grounding.benchmark.timing import peak_tensor_bytes, race
from grounding.crf import ChainCRF, soft_label_loss
from grounding.hub import best_device

Size = tuple[int, int, int]
Problem = tuple[Tensor, Tensor, Tensor]
SIZES = ((16, 4, 100), (64, 8, 100), (16, 8, 300))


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
    return f"{own:.2f} ms against {other:.1f}: {other / own:.1f} times"


def speed() -> Iterator[str]:
    for size in SIZES:
        problem = _problem(*size)
        ours, batched = (partial(_with_gradient, loss, problem) for loss in (_our_loss, baselines.batched_loss))
        yield f"{size} loss and gradient, batched logsumexp: {_versus(ours, batched, 100)}"
        lengths = torch.full(size[:1], size[1], device=problem[0].device)
        masked = partial(_with_gradient, partial(_our_loss, lengths=lengths), problem)
        yield f"{size} the same, with lengths to mask by: {_versus(masked, batched, 100)}"
        seconds = race({"ours": ours, "floor": problem[1].detach().exp}, 30)
        yield f"{size} distance to one exp over τ: {seconds['ours'] / seconds['floor']:.1f} times"
        peaks = [peak_tensor_bytes(work) / problem[1].nbytes for work in (ours, batched)]
        yield f"{size} peak memory, gradient included: {peaks[0]:.2f} times τ against {peaks[1]:.2f}"

    problem = _problem(*SIZES[0])
    ours, theirs = (partial(_with_gradient, loss, problem) for loss in (_our_loss, baselines.torch_struct_loss))
    installed = importlib.util.find_spec("torch_struct")
    yield f"{SIZES[0]} loss and gradient, torch-struct: {_versus(ours, theirs, 5) if installed else 'not installed'}"

    problem = _problem(*SIZES[1])
    for name, loss in (("indexing", baselines.looped_loss), ("splitting", baselines.unbound_loss)):
        verdict = _versus(partial(_with_gradient, _our_loss, problem), partial(_with_gradient, loss, problem), 5)
        yield f"{SIZES[1]} loss and gradient, a loop over captions by {name}: {verdict}"
    scores = problem[0].detach(), problem[1].detach()
    verdict = _versus(lambda: ChainCRF(*scores).viterbi()[0], partial(baselines.looped_viterbi, *scores), 20)
    yield f"{SIZES[1]} Viterbi, a loop over captions: {verdict}"
    verdict = _versus(lambda: ChainCRF(*scores).marginals(), partial(baselines.looped_marginals, *scores), 20)
    yield f"{SIZES[1]} marginals, a loop over captions: {verdict}"


def growth() -> Iterator[str]:
    """The slope of log time over log size: 1 is linear and 2 quadratic."""
    series = {"T": [(4, positions, 1000) for positions in (5, 10, 20, 40)]}
    series["K"] = [(4, 40, labels) for labels in (250, 500, 750, 1000)]
    for axis, (name, sizes) in enumerate(series.items(), 1):
        seconds = [race({"ours": partial(_with_gradient, _our_loss, _problem(*size))}, 7)["ours"] for size in sizes]
        slope = np.polyfit(np.log([size[axis] for size in sizes]), np.log(seconds), 1)[0]
        times = ", ".join(f"{size} {1e3 * time:.0f} ms" for size, time in zip(sizes, seconds, strict=True))
        yield f"Loss and gradient over {name}: {times}; slope {slope:.2f}"
