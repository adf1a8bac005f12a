import math

import pytest
import torch

from grounding.crf import ChainCRF, soft_label_loss


def problem(chains, shared=False):
    torch.manual_seed(chains)
    transitions = torch.randn((4, 4) if shared else (chains, 2, 4, 4))
    transitions[..., 0, 1] = -math.inf
    targets = torch.randn(chains, 3, 4).index_fill(2, torch.tensor([1]), -math.inf).softmax(2)
    return torch.randn(chains, 3, 4), transitions, targets, torch.arange(chains) % 4


def loss(emissions, transitions, targets, lengths):
    return soft_label_loss(ChainCRF(emissions, transitions, lengths=lengths), targets)


def loss_with_masks(emissions, transitions, targets, lengths):
    masks = {"mask": torch.arange(3) != lengths[:, None], "label_mask": targets[:, 0] > 0}
    return soft_label_loss(ChainCRF(emissions, transitions, **masks), targets)


@pytest.mark.parametrize(
    ("function", "shared", "backend"),
    [
        pytest.param(loss, False, "inductor", marks=pytest.mark.slow),
        (loss, True, "aot_eager"),
        (loss_with_masks, False, "aot_eager"),
    ],
)
def test_the_loss_compiles_whole_and_gives_eagers_results(function, shared, backend):
    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, backend=backend, dynamic=shared)
    for chains in (5, 7) if shared else (5,):
        emissions, transitions, *rest = problem(chains, shared)
        scores = emissions.requires_grad_(), transitions.requires_grad_()
        losses = [run(*scores, *rest) for run in (compiled, function)]
        torch.testing.assert_close(*losses)
        torch.testing.assert_close(*(torch.autograd.grad(one.sum(), scores) for one in losses))


class Decoder(torch.nn.Module):
    def forward(self, emissions, transitions, lengths):
        return ChainCRF(emissions, transitions, lengths=lengths).viterbi()


@pytest.mark.parametrize("shared", [False, True])
def test_viterbi_exports_for_any_batch_size(shared):
    def arguments(chains):
        emissions, transitions, _, lengths = problem(chains, shared)
        return emissions, transitions, lengths

    batch = {0: torch.export.Dim("batch")}
    exported = torch.export.export(Decoder(), arguments(5), dynamic_shapes=(batch, None if shared else batch, batch))
    for chains in (1, 4, 9):
        torch.testing.assert_close(exported.module()(*arguments(chains)), Decoder()(*arguments(chains)))
