"""The same distribution over a forest. A chain is the case in which each node's parent is the one before it."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from grounding.crf.forest import Forest
from grounding.crf.forward_backward import entropy_of, finite, normalise
from grounding.crf.potentials import full_precision, require_integers, working_dtype


class TreeCRF:
    """p(y) ∝ exp(Σ_n ε_n(y_n) + Σ_n τ_n(y_parent(n), y_n)) over N nodes with K labels each, in any number of trees.

    As in `ChainCRF`, -inf forbids a label or a pair, and no call affects a later one. Each takes O(N·K²).

    Args:
        emissions: [N, K], ε.
        transitions: τ as [E, K, K] for each node that has a parent, in the nodes' order, or a shared [K, K]. It is
            indexed [parent, child]. With None, the nodes are independent.
        parents: [N], with -1 for a root. They are read on the host, so keep them there to spare a GPU the wait.
    """

    def __init__(self, emissions: Tensor, transitions: Tensor | None, parents: Tensor | Sequence[int]) -> None:
        parents = torch.as_tensor(parents)
        if emissions.dim() != 2 or emissions.shape[1] == 0:
            raise ValueError(f"emissions must be [N, K] with K >= 1, got {list(emissions.shape)}")
        nodes, labels = emissions.shape
        if parents.shape != (nodes,):
            raise ValueError(f"parents must be {[nodes]} for emissions {[nodes, labels]}, got {list(parents.shape)}")
        require_integers(parents, "parents")
        self.forest = Forest(parents.tolist(), emissions.device)

        shape = [len(self.forest.children), labels, labels]
        if transitions is None:
            transitions = emissions.new_zeros(labels, labels)
        if list(transitions.shape) not in (shape, shape[1:]):
            raise ValueError(f"transitions must be {shape} or {shape[1:]}, got {list(transitions.shape)}")
        dtype = working_dtype(emissions, transitions)
        self.emissions = emissions.to(dtype)
        self.transitions = transitions.to(dtype).expand(shape)

    def _inside(self, reduce: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """The [N, K] score of each label with all below its node reduced, less an [N] level that keeps its digits."""
        emissions = self.forest.node_layers(self.emissions)
        transitions = self.forest.edge_layers(self.transitions)
        scores, inside, levels = emissions[-1], [], []
        for depth in reversed(range(len(emissions))):
            levels.append(scores.detach().amax(1))
            inside.append(scores - finite(levels[-1])[:, None])
            if depth > 0:
                messages = reduce(transitions[depth - 1] + inside[-1][:, None])
                scores = emissions[depth - 1].index_add(0, self.forest.parent_places[depth - 1], messages)
        return self.forest.by_node(inside[::-1]), self.forest.by_node(levels[::-1])

    def _summed(self) -> tuple[Tensor, Tensor]:
        return self._inside(lambda scores: normalise(scores)[1])

    @full_precision
    def log_partition(self) -> Tensor:
        """[trees] log Z, in the order of the roots. It is -inf where every labelling is forbidden."""
        inside, levels = self._summed()
        return normalise(inside[self.forest.roots])[1] + self.forest.tree_sums(levels)

    @full_precision
    def marginals_and_conditionals(self) -> tuple[Tensor, Tensor]:
        """Both, for the price of one."""
        inside, _ = self._summed()
        conditionals, _ = normalise(self.transitions + inside[self.forest.children, None])
        layers = [normalise(inside[self.forest.roots])[0]]
        for places, steps in zip(self.forest.parent_places, self.forest.edge_layers(conditionals), strict=True):
            layers.append((layers[-1][places, None] @ steps)[:, 0])
        return self.forest.by_node(layers), conditionals

    def marginals(self) -> Tensor:
        """[N, K] p(y_n = k)."""
        return self.marginals_and_conditionals()[0]

    def conditionals(self) -> Tensor:
        """[E, K, K] p(the child's label | the parent's)."""
        return self.marginals_and_conditionals()[1]

    def pair_marginals(self) -> Tensor:
        """[E, K, K] as [parent, child]."""
        marginals, conditionals = self.marginals_and_conditionals()
        return marginals[self.forest.parents, :, None] * conditionals

    @full_precision
    def messages(self) -> Tensor:
        """[N, K] log evidence for each label from all that hangs below its node, up to a constant for each node."""
        inside, _ = self._summed()
        _, messages = normalise(self.transitions + inside[self.forest.children, None])
        return torch.zeros_like(inside).index_add(0, self.forest.parents, messages)

    def entropy(self) -> Tensor:
        """In nats, of all the trees together."""
        marginals, conditionals = self.marginals_and_conditionals()
        given_parents = entropy_of(conditionals, 2) * marginals[self.forest.parents]
        return entropy_of(marginals[self.forest.roots], 1).sum() + given_parents.sum()

    def viterbi(self) -> tuple[Tensor, Tensor]:
        """The [N] best labels, and each tree's unnormalised score."""
        labels, forest = self._best_labels(), self.forest
        edges = torch.arange(len(forest.children), device=labels.device)
        of_nodes = self.emissions.gather(1, labels[:, None])[:, 0]
        of_edges = self.transitions[edges, labels[forest.parents], labels[forest.children]]
        return labels, forest.tree_sums(of_nodes, of_edges)

    @torch.no_grad()
    def _best_labels(self) -> Tensor:
        best, _ = self._inside(lambda scores: scores.amax(2))
        given_parents = (self.transitions + best[self.forest.children, None]).argmax(2)
        layers = [best[self.forest.roots].argmax(1)]
        for places, choices in zip(self.forest.parent_places, self.forest.edge_layers(given_parents), strict=True):
            layers.append(choices.gather(1, layers[-1][places, None])[:, 0])
        return self.forest.by_node(layers)
