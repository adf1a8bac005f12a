"""The shape of a `TreeCRF`: its nodes in layers by depth, so that one step passes all the messages of a layer."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from grounding.crf.potentials import moved


class Forest:
    """Built on the host, in linear time. The roots are layer 0, and each later layer has the edges into its nodes.

    Attributes:
        roots: [trees] ascending.
        children, parents: [E], the two ends of each edge, in the order of the children.
        trees: [N], the number of each node's tree.
        parent_places: for each layer below the roots, the place of each node's parent in the layer above.
    """

    def __init__(self, parents: Sequence[int], device: torch.device) -> None:
        def tensor(numbers: Sequence[int]) -> Tensor:
            return moved(torch.tensor(numbers, dtype=torch.long), device)

        layers = _layers(parents)
        order = list(itertools.chain(*layers))
        children = [node for node, parent in enumerate(parents) if parent >= 0]
        edge_into = {child: edge for edge, child in enumerate(children)}
        place_in_layer = {node: place for layer in layers for place, node in enumerate(layer)}
        trees: dict[int, int] = {}
        for node in order:
            trees[node] = trees.get(parents[node], place_in_layer[node])

        self.roots = tensor(layers[0])
        self.children = tensor(children)
        self.parents = tensor([parents[child] for child in children])
        self.trees = tensor([trees[node] for node in range(len(parents))])
        self._sizes = list(map(len, layers))
        below_roots = order[len(self.roots) :]
        self._node_order = tensor(order)
        self._edge_order = tensor([edge_into[node] for node in below_roots])
        self.parent_places = tensor([place_in_layer[parents[node]] for node in below_roots]).split(self._sizes[1:])

    def node_layers(self, values: Tensor) -> Sequence[Tensor]:
        return values.index_select(0, self._node_order).split(self._sizes)

    def edge_layers(self, values: Tensor) -> Sequence[Tensor]:
        return values.index_select(0, self._edge_order).split(self._sizes[1:])

    def by_node(self, layers: Sequence[Tensor]) -> Tensor:
        """The inverse of `node_layers`."""
        joined = torch.cat(list(layers))
        return torch.empty_like(joined).index_copy(0, self._node_order, joined)

    def tree_sums(self, of_nodes: Tensor, of_edges: Tensor | None = None) -> Tensor:
        """[trees] sums of [N] values, and of any [E] ones."""
        if of_edges is not None:
            of_nodes = of_nodes.index_add(0, self.children, of_edges)
        return of_nodes.new_zeros(len(self.roots)).index_add(0, self.trees, of_nodes)


def _layers(parents: Sequence[int]) -> list[list[int]]:
    children: dict[int, list[int]] = {node: [] for node in range(-1, len(parents))}
    for node, parent in enumerate(parents):
        if parent not in children:
            raise ValueError(f"parents must be -1 or a node from 0 to {len(parents) - 1}, got {parent}")
        children[parent].append(node)
    layers = [children[-1]]
    while below := [child for node in layers[-1] for child in children[node]]:
        layers.append(below)
    if sum(map(len, layers)) < len(parents):
        raise ValueError("parents must not form a cycle")
    return layers
