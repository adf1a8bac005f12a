"""The contract that the chain and the tree share. Each is given the same single chain, of [T, K] scores."""

import math

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from grounding.crf import ChainCRF, TreeCRF, soft_label_loss
from tests.crf.enumerator import Enumerated


class AsChain:
    def __init__(self, emissions, transitions):
        each_edge = transitions is not None and transitions.dim() == 3
        self.crf = ChainCRF(emissions[None], transitions[None] if each_edge else transitions)

    def loss(self, targets):
        return soft_label_loss(self.crf, targets[None])[0]

    def ask(self, name):
        found = getattr(self.crf, name)()
        return (found[0][0], found[1][0]) if name == "viterbi" else found[0]


class AsTree:
    def __init__(self, emissions, transitions):
        self.crf = TreeCRF(emissions, transitions, range(-1, len(emissions) - 1))

    def loss(self, targets):
        return soft_label_loss(self.crf, targets)

    def ask(self, name):
        found = getattr(self.crf, name)()
        if name == "viterbi":
            return found[0], found[1].sum()
        return found.sum() if name == "log_partition" else found


QUERIES = ("log_partition", "marginals", "pair_marginals", "entropy", "viterbi")
pytestmark = pytest.mark.parametrize("kind", [AsChain, AsTree])


def problem(seed, length=4, forbidden=0.0, scale=3):
    torch.manual_seed(seed)
    scores = (scale * torch.randn(shape, dtype=torch.float64) for shape in ((length, 3), (length - 1, 3, 3)))
    emissions, transitions = (one.masked_fill(torch.rand(one.shape) < forbidden, -math.inf) for one in scores)
    weights = torch.rand(length, 3, dtype=torch.float64)
    weights = weights * (weights >= weights.amax(1, keepdim=True) - 0.2)
    return emissions.requires_grad_(), transitions.requires_grad_(), weights / weights.sum(1, keepdim=True)


@pytest.mark.parametrize("scale", [3, 500])
@pytest.mark.parametrize("seed", range(24))
def test_everything_agrees_with_enumeration_whatever_is_forbidden(kind, seed, scale):
    length = 1 + seed % 4
    emissions, transitions, targets = problem(seed, length, (0, 0.15, 0.5)[seed % 3], scale)
    crf, truth = kind(emissions, transitions), Enumerated(emissions.tolist(), transitions.tolist(), length, range(3))
    singles = [truth.probability(step, label) for step in range(length) for label in range(3)]
    pairs = [truth.probability(step, *divmod(pair, 3)) for step in range(length - 1) for pair in range(9)]
    assert crf.ask("log_partition").item() == pytest.approx(truth.log_z)
    assert crf.ask("marginals").flatten().tolist() == pytest.approx(singles, abs=1e-9)
    assert crf.ask("pair_marginals").flatten().tolist() == pytest.approx(pairs, abs=1e-9)
    assert crf.ask("entropy").item() == pytest.approx(truth.entropy(), abs=1e-9)
    path, score = crf.ask("viterbi")
    assert score.item() == pytest.approx(max(truth.scores.values())) == truth.scores[tuple(path.tolist())]

    loss = crf.loss(targets)
    assert loss.item() == pytest.approx(truth.kl_from(targets.tolist()))
    gradients = torch.autograd.grad(loss, (emissions, transitions), allow_unused=True, materialize_grads=True)
    assert (gradients[0] + targets).flatten().tolist() == pytest.approx(singles, abs=1e-9)
    target_pairs = targets[:-1, :, None] * targets[1:, None]
    assert (gradients[1] + target_pairs).flatten().tolist() == pytest.approx(pairs, abs=1e-9)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
@pytest.mark.parametrize("query", QUERIES)
def test_an_earlier_call_changes_no_gradient(kind, query, mode):
    emissions, transitions, targets = problem(0)
    crf = kind(emissions, transitions)
    with mode():
        crf.ask(query)
    for _ in range(2):
        (gradient,) = torch.autograd.grad(crf.loss(targets), emissions)
        assert_close(gradient, crf.ask("marginals") - targets)


@pytest.mark.parametrize("row", [[1.5, -0.5, 0], [0.5, 0.4, 0], [0, 0, 0], [math.nan, 0, 0]])
def test_targets_must_be_distributions(kind, row):
    emissions, transitions, targets = problem(0)
    targets[2] = torch.tensor(row)
    with pytest.raises(ValueError, match="sum to one"):
        kind(emissions, transitions).loss(targets)


def test_wrong_shapes_are_named(kind):
    emissions, transitions, targets = problem(0)
    for attempt, message in (
        (lambda: kind(emissions, transitions).loss(targets[:1]), "targets must be"),
        (lambda: kind(emissions, transitions[1:]), "transitions must be"),
        (lambda: kind(emissions[:, :0], None), "K >= 1"),
    ):
        with pytest.raises(ValueError, match=message):
            attempt()


def test_transitions_may_be_shared_or_left_out(kind):
    emissions, transitions, targets = problem(0)
    for short, full in ((transitions[0], transitions[0].repeat(3, 1, 1)), (None, 0 * transitions)):
        assert_close(kind(emissions, short).loss(targets), kind(emissions, full).loss(targets))


def test_nothing_has_no_loss(kind):
    assert kind(torch.zeros(0, 3), None).loss(torch.zeros(0, 3)) == 0


def test_half_precision_and_autocast_compute_in_float32(kind):
    emissions, transitions, _ = (one.detach().bfloat16() for one in problem(0))
    wanted = kind(emissions.float(), transitions.float())
    with torch.autocast("cpu", torch.bfloat16):
        found = [kind(emissions, transitions).ask(query) for query in QUERIES]
    assert_close(found, list(map(wanted.ask, QUERIES)))


def test_a_long_chain_keeps_its_digits(kind):
    emissions, transitions, _ = (one.detach().float() for one in problem(0, 1000))
    exact = kind(emissions.double(), transitions.double()).ask("marginals")
    assert_close(kind(emissions, transitions).ask("marginals").double(), exact, atol=1e-5, rtol=0)


class NumbersWritten(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **(options or {}))
        if isinstance(result, torch.Tensor) and not operation.is_view:
            self.count += result.numel()
        return result


def test_the_work_grows_with_the_length_and_no_faster(kind):
    def work(length):
        emissions, transitions, targets = problem(0, length)
        with NumbersWritten() as written:
            crf = kind(emissions, transitions)
            crf.loss(targets).backward()
            for query in QUERIES:
                crf.ask(query)
        return written.count

    assert work(200) < 4.4 * work(50)
