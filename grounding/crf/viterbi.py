"""The best path, and the k best."""

import torch
from torch import Tensor

from grounding.crf.forward_backward import extend
from grounding.crf.potentials import Potentials

# With fewer labels than this, a row is too short for the processor's vector instructions.
_FEW_LABELS = 32


def column(matrices: Tensor, labels: Tensor) -> Tensor:
    """[B, N, K]: the columns of [B, K, K] that [B, N] labels choose. Indexing is quicker here than a gather."""
    return matrices[torch.arange(labels.shape[0], device=labels.device)[:, None], :, labels]


def _best_scores(chain: Potentials) -> list[Tensor]:
    """For each position, the [B, K] score of the best path to each label. Those in padding may be anything."""
    assert chain.transitions is not None
    if chain.shared is not None and chain.label_mask is None and chain.shared.shape[0] < _FEW_LABELS:
        # The chains lie along the last axis here, where there are more of them than of labels.
        first, *later = chain.emissions.permute(1, 2, 0).contiguous().unbind(0)
        best, shared = [first], chain.shared.unsqueeze(2)
        for emissions in later:
            best.append((best[-1].unsqueeze(1) + shared).amax(0).add_(emissions))
        return list(torch.stack(best).mT.contiguous().unbind(0))
    first, *later = chain.emissions.unbind(1)
    best, scratch = [first], None
    for position, emissions in enumerate(later, 1):
        scratch, peak = extend(chain, position, best[-1], scratch, clean=chain.label_mask is not None)
        best.append(peak.add_(emissions))
    return best


@torch.no_grad()
def best_path(chain: Potentials) -> Tensor:
    """[B, T] labels; those in padding mean nothing."""
    if chain.transitions is None:
        return chain.emissions.argmax(2)
    best = _best_scores(chain)
    # An argmax over one column on the way back is far cheaper than back-pointers for every column.
    rows, into = torch.arange(best[0].shape[0], device=best[0].device), chain.transitions.mT.unbind(1)
    shared = None if chain.shared is None else chain.shared.T.contiguous()
    linked = chain.real.unbind(1) if chain.padded else None
    path, nothing = [best[-1].argmax(1)], best[0].new_zeros(())
    for edge in reversed(range(len(best) - 1)):
        onward = into[edge][rows, path[-1]] if shared is None else shared.index_select(0, path[-1])
        if linked is not None:
            # With nothing onward, the choice starts afresh at each chain's last position.
            onward = onward.where(linked[edge + 1], nothing)
        path.append(onward.add_(best[edge]).argmax(1))
    return torch.stack(path[::-1], 1)


@torch.no_grad()
def best_paths(chain: Potentials, k: int) -> tuple[Tensor, Tensor]:
    """[B, k, T] labels, best first, and [B, k] that is False where a chain has run out of paths."""
    emissions = chain.emissions
    chains, positions, count = emissions.shape
    # A state is a label and a rank among the prefixes that end in it, flattened as label * k + rank.
    best = emissions.new_full((chains, count, k), -torch.inf)
    best[:, :, 0] = emissions[:, 0]
    pointers = []
    for position in range(1, positions):
        edge = best.new_zeros(()) if chain.transitions is None else chain.transitions[:, position - 1]
        edge = torch.where(chain.unused_pairs(position), -torch.inf, edge).expand(-1, count, count)
        scores, pointer = (edge.mT[:, :, :, None] + best[:, None]).flatten(2).topk(k, 2)
        best = torch.where(chain.active[:, position, None, None], scores + emissions[:, position, :, None], best)
        pointers.append(pointer.flatten(1))

    scores, state = best.flatten(1).topk(k, 1)
    states = [state]
    for position in reversed(range(1, positions)):
        state = torch.where(chain.active[:, position, None], pointers[position - 1].gather(1, state), state)
        states.append(state)
    exists = torch.where(chain.active[:, :1], scores > -torch.inf, torch.arange(k, device=scores.device) == 0)
    return torch.stack(states[::-1], 2) // k, exists
