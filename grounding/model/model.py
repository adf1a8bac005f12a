"""All that has weights: an image encoder if there is one, and then one network or several side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn

from grounding.model.extensions.presence import presence_logits
from grounding.model.image_encoder import ImageEncoder
from grounding.structures.batch import Batch, Scores


class Model(nn.Module):
    """Each of the `members` trains on its own loss. The mean of their ε and τ is again a CRF, so decoding stays exact.

    Args:
        null_label: whether the scores need the presence of each phrase.
    """

    def __init__(self, members: Sequence[nn.Module], image_encoder: ImageEncoder | None, null_label: bool) -> None:
        super().__init__()
        self.image_encoder = image_encoder
        self.members = nn.ModuleList(members)
        self.null_label = null_label

    def encoded(self, batch: Batch) -> Batch:
        """As the members read it. They share one pass of the image encoder."""
        return self.image_encoder(batch) if self.image_encoder else batch

    def forward(self, batch: Batch) -> Scores:
        batch = self.encoded(batch)
        scores = _mean([member(batch) for member in self.members])
        if self.null_label:
            scores = scores._replace(presence=_mean([presence_logits(member, batch) for member in self.members]))
        return scores


def _mean(values: Sequence[Any]) -> Any:
    """Of tensors, or of each tensor that some scores hold."""
    first = values[0]
    if first is None or len(values) == 1:
        return first
    if isinstance(first, Mapping):
        return {name: _mean([one[name] for one in values]) for name in first}
    if isinstance(first, tuple):
        return type(first)(*map(_mean, zip(*values, strict=True)))
    return sum(values[1:], first) / len(values)
