"""Several networks in one model. Each trains on its own loss, and they answer with their mean scores."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from grounding.model.ours.presence import presence_head
from grounding.structures.batch import Batch, Scores


def members_of(network: nn.Module) -> Sequence[nn.Module]:
    return list(network.members) if isinstance(network, Ensemble) else [network]


def _mean(values: Sequence[Tensor]) -> Tensor:
    return sum(values[1:], values[0]) / len(values)


class Ensemble(nn.Module):
    """The mean of ε and of τ is again a chain CRF, so decoding and pins stay exact."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, batch: Batch) -> Scores:
        parts = zip(*(member(batch) for member in self.members), strict=True)
        return Scores._make(None if own[0] is None else _mean(own) for own in parts)

    @property
    def presence(self) -> Callable[[Batch], Tensor] | None:
        heads = list(filter(None, map(presence_head, self.members)))
        return (lambda batch: _mean([head(batch) for head in heads])) if heads else None
