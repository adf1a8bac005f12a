"""Several networks in one model. Each trains on its own loss, and they answer with their mean scores."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from grounding.model.extensions.presence import presence_head
from grounding.structures.batch import Batch, Scores


def _mean(values: Sequence[Any]) -> Any:
    """Of tensors, or of each tensor that some scores hold."""
    first = values[0]
    if isinstance(first, Mapping):
        return {name: _mean([one[name] for one in values]) for name in first}
    if isinstance(first, tuple):
        return type(first)(*map(_mean, zip(*values, strict=True)))
    return None if first is None else sum(values[1:], first) / len(values)


class Ensemble(nn.Module):
    """The mean of ε and of τ is again a chain CRF, so decoding and pins stay exact."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, batch: Batch) -> Scores:
        return _mean([member(batch) for member in self.members])

    @property
    def presence(self) -> Callable[[Batch], Tensor] | None:
        heads = list(filter(None, map(presence_head, self.members)))
        return (lambda batch: _mean([head(batch) for head in heads])) if heads else None
