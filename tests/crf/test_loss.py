import math

import pytest
import torch
from torchcrf import CRF

from grounding.crf import ChainCRF, reference, soft_label_loss, target_pairs


@pytest.fixture
def problem():
    torch.manual_seed(0)
    emissions = torch.randn(2, 4, 3, dtype=torch.float64, requires_grad=True)
    transitions = torch.randn(2, 3, 3, 3, dtype=torch.float64, requires_grad=True)
    return emissions, transitions, torch.randn(2, 4, 3, dtype=torch.float64).softmax(2)


def supplement(*batched):
    return torch.stack(list(map(reference.soft_label_loss, *batched)))


def test_the_reference_agrees_on_marginals_and_viterbi(problem):
    crf = ChainCRF(*problem[:2])
    torch.testing.assert_close(crf.marginals(), torch.stack(list(map(reference.marginals, *problem[:2]))))
    assert crf.viterbi()[0].tolist() == list(map(reference.viterbi, *problem[:2]))


def test_targets_that_need_a_gradient_get_the_right_one(problem):
    emissions, transitions, q = problem
    logits = q.log().requires_grad_()
    assert torch.autograd.gradcheck(
        lambda e, t, x: soft_label_loss(ChainCRF(e, t, lengths=[4, 2]), x.softmax(2)), (emissions, transitions, logits)
    )
    crf = ChainCRF(emissions, transitions, lengths=[4, 2])
    torch.testing.assert_close(soft_label_loss(crf, logits.softmax(2)), soft_label_loss(crf, q))


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("scale", [1, 8])
def test_long_chains_agree_with_the_reference(shared, scale):
    torch.manual_seed(0)
    emissions, q, lengths = torch.randn(3, 40, 5) * scale, torch.randn(3, 40, 5).softmax(2), [40, 17, 1]
    transitions = (torch.randn(5, 5) if shared else torch.randn(3, 39, 5, 5)) * scale
    crf, each = ChainCRF(emissions, transitions, lengths=lengths), transitions.expand(3, 39, 5, 5).double()
    losses, marginals, paths = soft_label_loss(crf, q), crf.marginals(), crf.viterbi()[0]
    for b, length in enumerate(lengths):
        scores = emissions[b, :length].double(), each[b]
        assert losses[b].item() == pytest.approx(
            reference.soft_label_loss(*scores, q[b, :length].double()).item(), rel=1e-5
        )
        torch.testing.assert_close(marginals[b, :length], reference.marginals(*scores).float(), atol=1e-5, rtol=0)
        assert paths[b, :length].tolist() == reference.viterbi(*scores)


def test_first_theorem_the_recursion_gives_the_loss(problem):
    torch.testing.assert_close(soft_label_loss(ChainCRF(*problem[:2]), problem[2]), supplement(*problem))


def test_second_theorem_autograd_through_the_forward_pass_gives_p_less_q(problem):
    emissions, transitions, q = problem
    crf = ChainCRF(emissions, transitions)
    by_autograd = torch.autograd.grad(supplement(*problem).sum(), (emissions, transitions))
    torch.testing.assert_close(by_autograd[0], crf.marginals() - q)
    torch.testing.assert_close(
        by_autograd, torch.autograd.grad(soft_label_loss(crf, q).sum(), (emissions, transitions))
    )


def test_one_hot_targets_agree_with_pytorch_crf():
    torch.manual_seed(0)
    theirs = CRF(5, batch_first=True).double()
    torch.nn.init.zeros_(theirs.start_transitions)
    torch.nn.init.zeros_(theirs.end_transitions)
    torch.nn.init.normal_(theirs.transitions)
    emissions, tags, lengths = torch.randn(3, 6, 5).double(), torch.randint(5, (3, 6)), torch.tensor([6, 1, 4])
    mask = torch.arange(6) < lengths[:, None]
    crf = ChainCRF(emissions, theirs.transitions, lengths=lengths)
    loss = soft_label_loss(crf, torch.nn.functional.one_hot(tags, 5))
    torch.testing.assert_close(loss, -theirs(emissions, tags, mask, reduction="none"))
    assert [[tag for tag in path if tag >= 0] for path in crf.viterbi()[0].tolist()] == theirs.decode(emissions, mask)


@pytest.mark.parametrize("method", ["log_partition", "entropy", "marginals", "pair_marginals"])
def test_gradients_match_finite_differences(problem, method):
    assert torch.autograd.gradcheck(lambda *scores: getattr(ChainCRF(*scores, lengths=[4, 2]), method)(), problem[:2])


def test_backward_twice_gives_the_same_gradient(problem):
    loss = soft_label_loss(ChainCRF(*problem[:2]), problem[2]).sum()
    first = torch.autograd.grad(loss, problem[:2], retain_graph=True)
    torch.testing.assert_close(torch.autograd.grad(loss, problem[:2]), first)


def test_only_tau_and_one_buffer_are_kept_for_backward():
    emissions, transitions = torch.randn(2, 5, 40, requires_grad=True), torch.randn(2, 4, 40, 40, requires_grad=True)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor) or tensor, lambda tensor: tensor):
        crf = ChainCRF(emissions, transitions, lengths=[5, 3], label_mask=torch.ones(2, 40, dtype=torch.bool))
        soft_label_loss(crf, torch.full((2, 5, 40), 1 / 40))
    assert {tensor.data_ptr() for tensor in saved if tensor.numel() >= 40 * 40} == {transitions.data_ptr()}
    buffer, passed = crf.log_partition().grad_fn.work
    assert {weights.untyped_storage().data_ptr() for weights in passed.weights} == {buffer.data_ptr()}


def test_autocast_and_half_inputs_compute_in_float32(problem):
    halves = [scores.detach().bfloat16().requires_grad_() for scores in problem[:2]]
    exact = ChainCRF(*(scores.float() for scores in halves))
    with torch.autocast("cpu", torch.bfloat16):
        crf = ChainCRF(*halves)
        loss, marginals = soft_label_loss(crf, problem[2]), crf.marginals()
        gradients = torch.autograd.grad(loss.sum(), halves)
    expected = soft_label_loss(exact, problem[2])
    assert loss.dtype == torch.float32
    assert torch.equal(loss, expected) and torch.equal(marginals, exact.marginals())
    assert all(map(torch.equal, gradients, torch.autograd.grad(expected.sum(), halves)))


def test_nothing_reads_a_value_back_from_the_device():
    # Meta tensors have no values, so any host synchronisation raises.
    with torch.device("meta"):
        emissions, transitions = torch.randn(2, 3, 4, requires_grad=True), torch.randn(2, 2, 4, 4, requires_grad=True)
        masks = {"lengths": torch.ones(2, dtype=torch.long), "label_mask": torch.ones(2, 4, dtype=torch.bool)}
        crf = ChainCRF(emissions, transitions, **masks)
        soft_label_loss(crf, torch.rand(2, 3, 4)).sum().backward()
        assert transitions.grad.shape == transitions.shape
        assert crf.log_prob(crf.viterbi()[0]).shape == crf.entropy().shape == (2,)
        assert crf.top_k(3)[0].shape == crf.sample(3).shape == (2, 3, 3)


@pytest.mark.parametrize("size", [1e2, 1e4, 1e7])
def test_large_scores_that_cancel_cost_no_digits(size):
    made_up_for = ChainCRF(torch.tensor([[[0, -size], [0, 0]]]), torch.tensor([[0, 0], [size, size]]))
    assert made_up_for.marginals()[0, 0].tolist() == pytest.approx([0.5, 0.5])
    assert made_up_for.log_partition().item() == pytest.approx(math.log(4))
    both_raised = ChainCRF(torch.tensor([[[size, size + 1], [0, 0]]]), torch.zeros(2, 2))
    assert both_raised.marginals()[0, 0, 0].item() == pytest.approx(1 / (1 + math.e))


@pytest.mark.parametrize("good", [2, 12], ids=["sparse", "dense"])
def test_few_and_many_good_labels_agree_with_autograd(good, monkeypatch):
    monkeypatch.setattr(target_pairs, "_LARGE", 0)
    torch.manual_seed(0)
    scores = [torch.randn(*shape, dtype=torch.float64, requires_grad=True) for shape in ((2, 3, 12), (2, 2, 12, 12))]
    weights = torch.rand(2, 3, 12, dtype=torch.float64)
    weights *= weights >= weights.topk(good).values[:, :, -1:]
    q = weights / weights.sum(2, keepdim=True)
    losses = soft_label_loss(ChainCRF(*scores), q), supplement(*scores, q)
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss @ torch.tensor([1, 3]).double(), scores) for loss in losses))


@pytest.mark.parametrize("transitions", [None, torch.zeros(2, 2)])
@pytest.mark.parametrize(
    ("first", "gradient"), [([0, -math.inf], [[0.5, -0.5], [-0.5, 0.5]]), ([-math.inf] * 2, [[-0.5, -0.5], [-1, 0]])]
)
def test_mass_on_a_forbidden_label_costs_infinity_with_the_gradient_p_less_q(transitions, first, gradient):
    emissions = torch.tensor([[first, [0, 0]]], requires_grad=True)
    loss = soft_label_loss(ChainCRF(emissions, transitions), torch.tensor([[[0.5, 0.5], [1, 0]]]))
    assert loss.item() == math.inf
    torch.testing.assert_close(torch.autograd.grad(loss, emissions)[0], torch.tensor([gradient]))


def test_mass_on_a_forbidden_transition_costs_infinity():
    crf = ChainCRF(torch.zeros(2, 2, 2), torch.tensor([[0, -math.inf], [0, 0]]))
    targets = torch.tensor([[[1, 0], [1 - 1e-6, 1e-6]], [[1.0, 0], [1, 0]]])
    assert soft_label_loss(crf, targets).tolist() == pytest.approx([math.inf, math.log(3)])


@pytest.mark.parametrize("row", [[0.5, 0.4, 0], [0, 0, 0], [1.5, -0.5, 0], [0.5, 0, 0.5], [math.nan, 1, 0]])
def test_targets_that_are_not_distributions_are_refused(row):
    crf = ChainCRF(torch.zeros(1, 1, 3), label_mask=torch.tensor([[True, True, False]]))
    with pytest.raises(ValueError, match="sum to one"):
        soft_label_loss(crf, torch.tensor([[row]]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"transitions": torch.zeros(2, 3, 4, 4)}, r"\[2, 2, 4, 4\] or \[4, 4\].*got \[2, 3, 4, 4\]"),
        ({"lengths": [1, 4]}, "from 0 to T = 3"),
        ({"mask": torch.ones(2, 3)}, "mask must be boolean"),
        ({"mask": torch.ones(2, 3, dtype=torch.bool), "lengths": [1, 2]}, "not both"),
        ({"lengths": [1.0, 2.0]}, "integers"),
        ({"label_mask": torch.ones(2, 4)}, "boolean"),
        ({"label_mask": torch.zeros(2, 4, dtype=torch.bool)}, "real label"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        ChainCRF(torch.zeros(2, 3, 4), **arguments)
