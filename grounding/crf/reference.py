"""One chain, computed as the paper's supplement writes it. Read this first; the rest of the package is its fast form.

ε is [T, K], τ is [T-1, K, K] as [previous, next], and q is [T, K]. Scores are finite, and T is at least 1.
"""

import torch
from torch import Tensor


def forward_scores(emissions: Tensor, transitions: Tensor) -> Tensor:
    """[T, K] log α: of all the paths that end in each label."""
    alphas = [emissions[0]]
    for t in range(1, len(emissions)):
        alphas.append((alphas[-1][:, None] + transitions[t - 1]).logsumexp(0) + emissions[t])
    return torch.stack(alphas)


def backward_scores(emissions: Tensor, transitions: Tensor) -> Tensor:
    """[T, K] log β: of all the ways to go on from each label."""
    betas = [torch.zeros_like(emissions[0])]
    for t in range(len(emissions) - 1, 0, -1):
        betas.insert(0, (transitions[t - 1] + emissions[t] + betas[0]).logsumexp(1))
    return torch.stack(betas)


def log_partition(emissions: Tensor, transitions: Tensor) -> Tensor:
    return forward_scores(emissions, transitions)[-1].logsumexp(0)


def marginals(emissions: Tensor, transitions: Tensor) -> Tensor:
    return (forward_scores(emissions, transitions) + backward_scores(emissions, transitions)).softmax(1)


def soft_label_loss(emissions: Tensor, transitions: Tensor, q: Tensor) -> Tensor:
    """Algorithm 1: log Z − G. It prints ε − log q inside the sum over the previous label; its proof has it outside."""
    # 0 · log 0 is 0.
    log_q = q.where(q > 0, 1).log()
    g = emissions[0] - log_q[0]
    for t in range(1, len(emissions)):
        g = q[t - 1] @ (g[:, None] + transitions[t - 1]) + emissions[t] - log_q[t]
    return log_partition(emissions, transitions) - g @ q[-1]


def viterbi(emissions: Tensor, transitions: Tensor) -> list[int]:
    best, pointers = emissions[0], []
    for t in range(1, len(emissions)):
        best, previous = (best[:, None] + transitions[t - 1]).max(0)
        best = best + emissions[t]
        pointers.append(previous)
    path = [int(best.argmax())]
    for previous in reversed(pointers):
        path.insert(0, int(previous[path[0]]))
    return path
