"""The CRF as one would first write it."""

import torch
from torch import Tensor


def _expected_score(emissions: Tensor, transitions: Tensor, targets: Tensor) -> Tensor:
    pairs = (targets[:, :-1, None, :] @ transitions @ targets[:, 1:, :, None]).sum((1, 2, 3))
    return pairs + (targets * emissions - targets.xlogy(targets)).sum((1, 2))


def batched_loss(emissions: Tensor, transitions: Tensor, targets: Tensor) -> Tensor:
    alpha = emissions[:, 0]
    for edge, emission in zip(transitions.unbind(1), emissions.unbind(1)[1:], strict=True):
        alpha = (alpha[:, :, None] + edge).logsumexp(1) + emission
    return alpha.logsumexp(1) - _expected_score(emissions, transitions, targets)


def looped_loss(emissions: Tensor, transitions: Tensor, targets: Tensor) -> Tensor:
    """One caption at a time, indexed out of the batch as in the paper's code."""
    return torch.cat([batched_loss(emissions[[b]], transitions[[b]], targets[[b]]) for b in range(len(emissions))])


def unbound_loss(emissions: Tensor, transitions: Tensor, targets: Tensor) -> Tensor:
    """One caption at a time, split off so that the backward pass makes no batch-sized gradient for each."""
    return torch.cat(list(map(batched_loss, emissions.split(1), transitions.split(1), targets.split(1))))


def torch_struct_loss(emissions: Tensor, transitions: Tensor, targets: Tensor) -> Tensor:
    from torch_struct import LinearChain

    first = torch.nn.functional.pad(emissions[:, :1, :, None], (0, 0, 0, 0, 0, transitions.shape[1] - 1))
    edges = (transitions + emissions[:, 1:, None, :] + first).mT.contiguous()
    return LinearChain().sum(edges) - _expected_score(emissions, transitions, targets)


def looped_viterbi(emissions: Tensor, transitions: Tensor) -> Tensor:
    paths = []
    for unary, pairwise in zip(emissions, transitions, strict=True):
        best, pointers = unary[0], []
        for edge, emission in zip(pairwise, unary[1:], strict=True):
            best, pointer = (best[:, None] + edge).max(0)
            best = best + emission
            pointers.append(pointer)
        path = [best.argmax()]
        for pointer in reversed(pointers):
            path.append(pointer[path[-1]])
        paths.append(torch.stack(path[::-1]))
    return torch.stack(paths)


def looped_marginals(emissions: Tensor, transitions: Tensor) -> Tensor:
    marginals = []
    for unary, pairwise in zip(emissions, transitions, strict=True):
        alphas, betas = [unary[0]], [torch.zeros_like(unary[0])]
        for t in range(1, len(unary)):
            alphas.append((alphas[-1][:, None] + pairwise[t - 1]).logsumexp(0) + unary[t])
            betas.append((pairwise[-t] + (unary[-t] + betas[-1])).logsumexp(1))
        marginals.append((torch.stack(alphas) + torch.stack(betas[::-1])).softmax(1))
    return torch.stack(marginals)
