"""The best path, and the k best."""

import torch
from torch import Tensor

from grounding.crf.forward_backward import extend
from grounding.crf.potentials import Potentials


def column(matrices: Tensor, labels: Tensor) -> Tensor:
    """[B, N, K]: the columns of [B, K, K] that [B, N] labels choose. Indexing is quicker here than a gather."""
    return matrices[torch.arange(len(labels), device=labels.device)[:, None], :, labels]


@torch.no_grad()
def best_path(chain: Potentials) -> Tensor:
    """[B, T] labels; those in padding mean nothing."""
    if chain.transitions is None:
        return chain.emissions.argmax(2)
    best = [chain.emissions[:, 0]]
    scratch = None
    for position in range(1, chain.emissions.shape[1]):
        scratch, peak = extend(chain, position, best[-1], scratch)
        best.append(peak.add_(chain.emissions[:, position]))

    # An argmax over one column on the way back is far cheaper than back-pointers for every column.
    path = [best[-1].argmax(1, keepdim=True)]
    for edge in reversed(range(len(best) - 1)):
        onward = column(chain.transitions[:, edge], path[-1])[:, 0]
        if chain.padded:
            # With nothing onward, the choice starts afresh at each chain's last position.
            onward = onward.where(chain.labels & chain.active[:, edge + 1, None], 0)
        path.append((best[edge] + onward).argmax(1, keepdim=True))
    return torch.cat(path[::-1], 1)


@torch.no_grad()
def best_paths(chain: Potentials, k: int) -> tuple[Tensor, Tensor]:
    """[B, k, T] labels, best first, and [B, k] that is False where a chain has run out of paths."""
    chains, positions, count = chain.emissions.shape
    # A state is a label and a rank among the prefixes that end in it, flattened as label * k + rank.
    best = chain.emissions.new_full((chains, count, k), -torch.inf)
    best[:, :, 0] = chain.emissions[:, 0]
    pointers = []
    for position in range(1, positions):
        edge = best.new_zeros(()) if chain.transitions is None else chain.transitions[:, position - 1]
        edge = torch.where(chain.unused_pairs(position), -torch.inf, edge).expand(-1, -1, count)
        scores, pointer = (edge.mT[:, :, :, None] + best[:, None]).flatten(2).topk(k, 2)
        best = torch.where(chain.active[:, position, None, None], scores + chain.emissions[:, position, :, None], best)
        pointers.append(pointer.flatten(1))

    scores, state = best.flatten(1).topk(k, 1)
    states = [state]
    for position in reversed(range(1, positions)):
        state = torch.where(chain.active[:, position, None], pointers[position - 1].gather(1, state), state)
        states.append(state)
    exists = torch.where(chain.active[:, :1], scores > -torch.inf, torch.arange(k, device=scores.device) == 0)
    return torch.stack(states[::-1], 2) // k, exists
