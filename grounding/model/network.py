"""Putting a `Grounder` together from the `model.*` settings, and what any other network must offer."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import nn

from grounding.model.extensions.counting import CountingHead
from grounding.model.extensions.instances import InstanceHead
from grounding.model.extensions.negation import RoleHead
from grounding.model.extensions.numbers import NumberHead
from grounding.model.extensions.presence import PresenceHead
from grounding.model.extensions.relations import RelationHead
from grounding.model.grounder import Grounder
from grounding.model.regions import GroupRegions, LinearRegions
from grounding.model.regression import offset_layer
from grounding.model.text import BiLstmPhrases, PooledPhrases
from grounding.regions.cues import LOGIT
from grounding.structures.batch import Batch, InputSizes, Scores
from grounding.text.encoder import Bert
from grounding.text.spans import CONTEXT_PARTS

# Each reads what those before it have added.
_HEADS = ("counting", "instances", "numbers", "relations", "roles")


class Network(Protocol):
    """What `network._target_` builds: an `nn.Module`."""

    def __call__(self, batch: Batch) -> Scores: ...


def build_grounder(
    sizes: InputSizes,
    emissions: Callable[[], nn.Module],
    transitions: Callable[..., nn.Module],
    *,
    encoders: str,
    width: int,
    dropout: float,
    chain: bool,
    context: str,
    regression: bool,
    reads_caption: bool = False,
    instances: bool = False,
    reasons: bool = False,
    relations: bool = False,
    presence: bool = False,
    bert: Bert | None = None,
) -> Grounder:
    """The arguments that are not listed here are `model.*` settings.

    Args:
        emissions, transitions: build ε and τ. The second is told `fused_size` and `context_size`.
        presence: whether to learn presence, which takes absent phrases among the training data. The paper's
            encoders never do.
    """
    text_size = bert.size if bert else sizes.text
    phrases: nn.Module
    regions: nn.Module
    if encoders == "paper":
        phrases, regions = BiLstmPhrases(text_size, width, dropout), LinearRegions(sizes.features, width)
    else:
        phrases = PooledPhrases(text_size, sizes.queries, width, dropout, reads_caption)
        regions = GroupRegions(sizes.features, width, dropout)
    epsilon = emissions()
    fused_size = getattr(epsilon, "size", width)
    offsets = offset_layer(fused_size) if regression else None
    context_size = CONTEXT_PARTS[context] * width
    tau = transitions(fused_size=fused_size, context_size=context_size) if chain else None
    grounder = Grounder(phrases, regions, epsilon, offsets, tau, context, bert)
    if instances:
        grounder.instances = InstanceHead(width, fused_size, regression)
    if presence and encoders != "paper" and (sizes.queries or sizes.text):
        grounder.presence = PresenceHead(sizes, dropout)
    if reasons:
        grounder.counting, grounder.roles = CountingHead(width, fused_size), RoleHead(text_size, width)
    if relations:
        grounder.numbers = NumberHead(width)
    if relations and chain:
        grounder.relations = RelationHead(context_size, width)
    grounder.heads = [name for name in _HEADS if hasattr(grounder, name)]
    return grounder


class ZeroShot(nn.Module):
    """The detector's logit alone. It has nothing to train."""

    def forward(self, batch: Batch) -> Scores:
        return Scores(batch.candidates.cues[:, :, LOGIT].masked_fill(~batch.candidates.mask, -torch.inf))
