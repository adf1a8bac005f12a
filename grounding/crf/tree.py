"""The same distribution over a forest. A chain is the case in which each node's parent is the one before it."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property

import torch
from torch import Tensor

from grounding.crf.potentials import full_precision


class TreeCRF:
    """p(y) ∝ exp(Σ_n ε_n(y_n) + Σ_n τ_n(y_parent(n), y_n)) over N nodes with K labels each, in any number of trees.

    Each method takes O(N·K²), and passes the messages of one depth together. Gradients come from autograd.

    Args:
        emissions: [N, K], ε. -inf forbids a label, and each node must keep one.
        transitions: [E, K, K], a finite τ as [parent, child] for each node that has a parent, in the nodes' order.
        parents: [N], with -1 for a root.
    """

    def __init__(self, emissions: Tensor, transitions: Tensor, parents: Tensor) -> None:
        self.children, self.roots = (parents >= 0).nonzero()[:, 0], (parents < 0).nonzero()[:, 0]
        wanted = [len(self.children), *emissions.shape[1:] * 2]
        if emissions.dim() != 2 or parents.shape != emissions.shape[:1] or list(transitions.shape) != wanted:
            shapes = [list(one.shape) for one in (emissions, transitions, parents)]
            raise ValueError(f"emissions, transitions and parents must be [N, K], [E, K, K] and [N], got {shapes}")
        dtype = torch.promote_types(torch.promote_types(emissions.dtype, transitions.dtype), torch.float32)
        self.emissions, self.transitions = emissions.to(dtype), transitions.to(dtype)
        self.parents = parents[self.children]
        # The edges at each depth, from the roots down.
        self.levels: list[Tensor] = []
        reached = parents < 0
        while len(level := (reached[self.parents] & ~reached[self.children]).nonzero()[:, 0]):
            self.levels.append(level)
            reached[self.children[level]] = True
        if not reached.all():
            raise ValueError("parents must not form a cycle")

    def _inside(self, reduce: Callable[[Tensor, int], Tensor]) -> Tensor:
        """[N, K] score of each label, with all that hangs from its node summed or maximised out."""
        inside = self.emissions
        for level in reversed(self.levels):
            messages = reduce(self.transitions.index_select(0, level) + inside[self.children[level], None], 2)
            inside = inside.index_add(0, self.parents[level], messages)
        return inside

    @cached_property
    def _summed(self) -> Tensor:
        return self._inside(torch.logsumexp)

    def log_partition(self) -> Tensor:
        """[trees] log Z, in the order of the roots."""
        return self._summed[self.roots].logsumexp(1)

    def messages(self) -> Tensor:
        """[N, K] log evidence for each label from all that hangs below its node."""
        each = (self.transitions + self._summed[self.children, None]).logsumexp(2)
        return torch.zeros_like(self.emissions).index_add(0, self.parents, each)

    def conditionals(self) -> Tensor:
        """[E, K, K] p(the child's label | the parent's)."""
        return (self.transitions + self._summed[self.children, None]).softmax(2)

    @full_precision
    def marginals(self) -> Tensor:
        """[N, K] p(y_n = k)."""
        marginals, steps = self._summed.softmax(1), self.conditionals()
        for level in self.levels:
            below = (marginals[self.parents[level], None] @ steps[level])[:, 0]
            marginals = marginals.index_copy(0, self.children[level], below)
        return marginals

    def pair_marginals(self) -> Tensor:
        """[E, K, K] as [parent, child]."""
        return self.marginals()[self.parents, :, None] * self.conditionals()

    def entropy(self) -> Tensor:
        """In nats, of all the trees together."""
        marginals = self.marginals()
        given_parents = _entropy(self.conditionals()) * marginals[self.parents]
        return _entropy(marginals[self.roots]).sum() + given_parents.sum()

    @torch.no_grad()
    def viterbi(self) -> tuple[Tensor, Tensor]:
        """The [N] best labels, and each tree's unnormalised score."""
        best = self._inside(torch.amax)
        scores, labels = best.max(1)
        for level in self.levels:
            children = self.children[level]
            labels[children] = (self.transitions[level, labels[self.parents[level]]] + best[children]).argmax(1)
        return labels, scores[self.roots]

    @full_precision
    def soft_label_loss(self, targets: Tensor) -> Tensor:
        """KL(q ‖ p) of all the trees together, for [N, K] q. It is the chain's formula, summed over these edges."""
        q = targets.to(self.emissions.dtype)
        pairs = q[self.parents, None] @ self.transitions @ q[self.children, :, None]
        expected = (q * self.emissions.where(q > 0, 0)).sum() + pairs.sum()
        return self.log_partition().sum() - expected - _entropy(q).sum()


def spanning_forest(weights: Mapping[tuple[int, int], float], nodes: int) -> list[int]:
    """The parents in the forest whose edges weigh most, by Prim's algorithm."""
    neighbours = defaultdict(list)
    for (one, other), weight in weights.items():
        neighbours[one].append((-weight, one, other))
        neighbours[other].append((-weight, other, one))
    parents: dict[int, int] = {}
    for root in range(nodes):
        waiting = [(0.0, -1, root)]
        while waiting:
            _, parent, node = heapq.heappop(waiting)
            if node not in parents:
                parents[node] = parent
                for edge in neighbours[node]:
                    heapq.heappush(waiting, edge)
    return [parents[node] for node in range(nodes)]


def _entropy(probabilities: Tensor) -> Tensor:
    return -(probabilities * probabilities.clamp_min(torch.finfo(probabilities.dtype).tiny).log()).sum(-1)
