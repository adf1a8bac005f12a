import itertools
import math
from collections import Counter
from unittest import mock

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from grounding.crf import ChainCRF, soft_label_loss, target_pairs
from tests.crf.problems import problems


@given(problems())
def test_log_partition(problem):
    result = problem.crf.log_partition()
    assert result.dtype == problem.emissions.dtype
    assert result.tolist() == problem.near([truth.log_z for truth in problem.truths])


@given(problems())
def test_marginals_and_entropy_without_autograd(problem):
    with torch.inference_mode():
        marginals, entropy = problem.crf.marginals(), problem.crf.entropy()
    assert marginals.shape == problem.emissions.shape
    places = itertools.product(*map(range, marginals.shape))
    assert marginals.flatten().tolist() == problem.near([problem.truths[b].probability(t, k) for b, t, k in places])
    assert entropy.tolist() == problem.near([truth.entropy() for truth in problem.truths])


@given(problems(), st.randoms())
def test_log_prob(problem, chance):
    paths = [chance.choice(list(truth.scores)) for truth in problem.truths]
    positions = problem.emissions.shape[1]
    padded = torch.tensor([[*path, *[-1] * (positions - len(path))] for path in paths], dtype=torch.long)
    expected = [truth.log_p.get(path, -math.inf) for truth, path in zip(problem.truths, paths, strict=True)]
    assert problem.crf.log_prob(padded).tolist() == problem.near(expected)


@given(problems())
def test_viterbi(problem):
    paths, scores = problem.crf.viterbi()
    for path, score, length, truth in zip(
        paths.tolist(), scores.tolist(), problem.lengths, problem.truths, strict=True
    ):
        assert score == problem.near(max(truth.scores.values()))
        assert set(path[length:]) <= {-1}
        if truth.allowed:
            assert truth.scores[tuple(path[:length])] == problem.near(score)


@given(problems(), st.integers(1, 7))
def test_top_k(problem, k):
    all_paths, all_scores = problem.crf.top_k(k)
    for paths, scores, length, truth in zip(all_paths, all_scores, problem.lengths, problem.truths, strict=True):
        best = sorted(truth.allowed.values(), reverse=True)[:k]
        assert scores.tolist() == problem.near(best + [-math.inf] * (k - len(best)))
        found = [tuple(path[:length].tolist()) for path in paths[: len(best)]]
        assert len(set(found)) == len(best)
        assert [truth.scores[path] for path in found] == problem.near(best)
        assert (paths[len(best) :] == -1).all() and (paths[:, length:] == -1).all()


@given(problems())
def test_samples_follow_the_distribution(problem):
    samples = problem.crf.sample(2000, generator=torch.Generator().manual_seed(0))
    for drawn, length, truth in zip(samples, problem.lengths, problem.truths, strict=True):
        assert (drawn[:, length:] == -1).all()
        if truth.allowed:
            counts = Counter(map(tuple, drawn[:, :length].tolist()))
            assert counts.keys() <= truth.allowed.keys()
            assert max(abs(counts[path] / 2000 - math.exp(value)) for path, value in truth.log_p.items()) < 0.05


@settings(max_examples=300)
@given(problems(), st.booleans())
def test_loss_is_the_kl_and_its_gradient_is_p_less_q(problem, sparse):
    with mock.patch.object(target_pairs, "_LARGE", 0 if sparse else math.inf):
        losses = soft_label_loss(problem.crf, problem.targets)
    targets = problem.targets.tolist()
    expected = [truth.kl_from(q) for truth, q in zip(problem.truths, targets, strict=True)]
    assert losses.tolist() == problem.near(expected)
    if problem.emissions.shape[1] == 0:
        return

    upstream = torch.arange(1, len(losses) + 1, dtype=losses.dtype) / len(losses)
    (losses * upstream).sum().backward()
    chains, positions, count = problem.emissions.shape
    unary = torch.zeros(chains, positions, count, dtype=torch.float64)
    pairwise = torch.zeros(chains, positions - 1, count, count, dtype=torch.float64)
    for b, (truth, q, length) in enumerate(zip(problem.truths, targets, problem.lengths, strict=True)):
        for t, i in itertools.product(range(length), range(count)):
            unary[b, t, i] = (b + 1) / chains * (truth.probability(t, i) - q[t][i])
        for t, i, j in itertools.product(range(length - 1), range(count), range(count)):
            pairwise[b, t, i, j] = (b + 1) / chains * (truth.probability(t, i, j) - q[t][i] * q[t + 1][j])
    assert problem.emissions.grad.flatten().tolist() == problem.near(unary.flatten().tolist())
    if problem.transitions is not None:
        wanted = pairwise.sum_to_size(problem.transitions.shape).flatten().tolist()
        assert problem.transitions.grad.flatten().tolist() == problem.near(wanted)


@given(problems())
def test_entropy_has_finite_gradients(problem):
    entropy = problem.crf.entropy().sum()
    assert torch.autograd.grad(entropy, problem.emissions)[0].isfinite().all()


@given(problems())
def test_pair_marginals(problem):
    with torch.inference_mode():
        pairs = problem.crf.pair_marginals()
    chains, positions, count = problem.emissions.shape
    assert pairs.shape == (chains, max(positions - 1, 0), count, count)
    places = itertools.product(*map(range, pairs.shape))
    assert pairs.flatten().tolist() == problem.near([problem.truths[b].probability(t, i, j) for b, t, i, j in places])


@settings(max_examples=150)
@given(problems(), st.randoms())
def test_a_chain_with_holes_is_the_chain_of_its_real_steps(problem, chance):
    """The enumerated chain's steps are spread over two more positions, with NaN in the holes."""
    chains, positions, count = problem.emissions.shape
    steps = [sorted(chance.sample(range(positions + 2), length)) for length in problem.lengths]
    mask = torch.tensor([[t in own for t in range(positions + 2)] for own in steps])

    def spread(values, edges=0):
        holed = values.new_full((chains, positions + 2 - edges, *values.shape[2:]), math.nan)
        for b, own in enumerate(steps):
            holed[b, [t - edges for t in own[edges:]]] = values[b, : len(own[edges:])]
        return holed

    shared = problem.transitions is None or problem.transitions.dim() == 2
    transitions = problem.transitions if shared else spread(problem.transitions, 1)
    crf = ChainCRF(spread(problem.emissions), transitions, mask=mask, label_mask=problem.masks.get("label_mask"))
    marginals, pairs, (paths, scores) = crf.marginals(), crf.pair_marginals(), crf.viterbi()
    losses = soft_label_loss(crf, spread(problem.targets))
    assert (marginals[~mask] == 0).all() and (paths[~mask] == -1).all()
    assert (crf.sample(2).mT[~mask] == -1).all() and (crf.top_k(2)[0].mT[~mask] == -1).all()
    for b, (own, truth) in enumerate(zip(steps, problem.truths, strict=True)):
        assert crf.log_partition()[b].item() == problem.near(truth.log_z)
        assert crf.entropy()[b].item() == problem.near(truth.entropy())
        assert losses[b].item() == problem.near(truth.kl_from(problem.targets[b].tolist()))
        assert scores[b].item() == problem.near(max(truth.scores.values()))
        if truth.allowed:
            assert crf.log_prob(paths)[b].item() == problem.near(truth.log_p[tuple(paths[b, own].tolist())])
        assert marginals[b, own].flatten().tolist() == problem.near(
            [truth.probability(t, k) for t in range(len(own)) for k in range(count)]
        )
        for t, pair in itertools.product(range(1, positions + 2), itertools.product(range(count), repeat=2)):
            expected = truth.probability(own.index(t) - 1, *pair) if t in own[1:] else 0
            assert pairs[b, t - 1][pair].item() == problem.near(expected)
    if positions and losses.isfinite().all():
        gradients = (
            torch.autograd.grad(loss.sum(), problem.emissions)[0]
            for loss in (losses, soft_label_loss(problem.crf, problem.targets))
        )
        torch.testing.assert_close(*gradients)
