"""The tree CRF against an enumeration of all labellings, and against the chain."""

import itertools

import pytest
import torch
from torch.testing import assert_close

from grounding.crf import ChainCRF, TreeCRF, soft_label_loss

LABELS = 3


def forest(seed):
    """Its nodes are in any order, and some labels are forbidden."""
    torch.manual_seed(seed)
    nodes = 1 + seed % 5
    order, parents = torch.randperm(nodes), torch.full((nodes,), -1)
    for place in range(1, nodes):
        if (parent := int(torch.randint(-1, place, ()))) >= 0:
            parents[order[place]] = order[parent]
    emissions = 3 * torch.randn(nodes, LABELS, dtype=torch.float64)
    emissions[:, 1:] = emissions[:, 1:].masked_fill(torch.rand(nodes, LABELS - 1) < 0.2, -torch.inf)
    transitions = 3 * torch.randn(int((parents >= 0).sum()), LABELS, LABELS, dtype=torch.float64)
    return emissions.requires_grad_(), transitions.requires_grad_(), parents


def enumerated(emissions, transitions, parents):
    """Every labelling that is allowed, and its score."""
    edges = [(parent, child) for child, parent in enumerate(parents.tolist()) if parent >= 0]
    labellings = list(itertools.product(*(row.isfinite().nonzero()[:, 0].tolist() for row in emissions)))
    scores = [
        sum(emissions[node, label] for node, label in enumerate(y))
        + sum(transitions[edge, y[parent], y[child]] for edge, (parent, child) in enumerate(edges))
        for y in labellings
    ]
    return torch.tensor(labellings), torch.stack(scores), edges


@pytest.mark.parametrize("seed", range(20))
def test_inference_and_the_loss_agree_with_enumeration(seed):
    emissions, transitions, parents = problem = forest(seed)
    crf, (labellings, scores, edges) = TreeCRF(*problem), enumerated(*problem)
    p, picks = scores.softmax(0), torch.nn.functional.one_hot(labellings, LABELS).double()
    assert_close(crf.log_partition().sum(), scores.logsumexp(0))
    assert_close(crf.marginals(), torch.einsum("y,ynk->nk", p, picks))
    for pairs, (parent, child) in zip(crf.pair_marginals(), edges, strict=True):
        assert_close(pairs, torch.einsum("y,yj,yk->jk", p, picks[:, parent], picks[:, child]))
    assert_close(crf.entropy(), -(p * p.log()).sum())
    labels, best = crf.viterbi()
    assert labels.tolist() == labellings[scores.argmax()].tolist()
    assert_close(best.sum(), scores.max())

    targets = (torch.randn(len(parents), LABELS) + emissions.detach().clamp_max(0)).softmax(1)
    q = (picks * targets).sum(2).prod(1)
    loss, wanted = soft_label_loss(crf, targets), (q * (q.log() - scores.log_softmax(0))).sum()
    assert_close(loss, wanted)
    inputs = (emissions, transitions) if edges else (emissions,)
    assert_close(torch.autograd.grad(loss, inputs), torch.autograd.grad(wanted, inputs))


def test_a_chain_is_a_tree():
    torch.manual_seed(0)
    emissions, transitions, targets = torch.randn(6, 4), torch.randn(5, 4, 4), torch.randn(6, 4).softmax(1)
    tree, chain = TreeCRF(emissions, transitions, torch.arange(6) - 1), ChainCRF(emissions[None], transitions[None])
    assert_close(soft_label_loss(tree, targets), soft_label_loss(chain, targets[None])[0])
    assert_close(tree.viterbi()[0], chain.viterbi()[0][0])


@pytest.mark.parametrize(
    ("parents", "edges", "message"),
    [
        ([1, 0], 2, "cycle"),
        ([0, -1], 1, "cycle"),
        ([-1, 0], 2, r"got \[2, 3, 3\]"),
        ([-1, 2], 1, "from 0 to 1, got 2"),
        ([-2, 0], 1, "got -2"),
        ([-1.0, 0.0], 1, "integers"),
        ([-1], 0, r"parents must be \[2\]"),
    ],
)
def test_what_is_no_forest_is_refused(parents, edges, message):
    with pytest.raises(ValueError, match=message):
        TreeCRF(torch.zeros(2, 3), torch.zeros(edges, 3, 3), parents)


def test_one_forbidden_tree_leaves_the_others_alone():
    emissions = torch.tensor([[0.0, 0], [-torch.inf, -torch.inf], [-torch.inf, -torch.inf]], requires_grad=True)
    crf = TreeCRF(emissions, None, [-1, -1, -1])
    loss = soft_label_loss(crf, torch.tensor([[1.0, 0]] * 3))
    loss.backward()
    assert loss == torch.inf and emissions.grad[0].tolist() == [-0.5, 0.5]
    assert crf.marginals().tolist() == [[0.5, 0.5], [0, 0], [0, 0]]
