"""The default network. It is the paper's chain with other parts, which also read what the detector thinks."""

import torch
from torch import nn

from grounding.model.network import ChainNetwork, offset_layer
from grounding.model.ours.counting import Counting
from grounding.model.ours.emissions import Emissions
from grounding.model.ours.instances import InstanceHead
from grounding.model.ours.phrases import PhraseEncoder
from grounding.model.ours.presence import PresenceHead
from grounding.model.ours.regions import RegionEncoder
from grounding.model.ours.roles import RoleHead
from grounding.model.ours.transitions import Transitions
from grounding.model.spans import CONTEXT_PARTS
from grounding.model.text import Bert
from grounding.regions.cues import LOGIT
from grounding.structures.batch import Batch, InputSizes, Scores


class Grounder(ChainNetwork):
    """configs/model/default.yaml explains the arguments.

    Args:
        presence: whether to learn presence, which takes absent phrases among the training data.
    """

    def __init__(
        self,
        sizes: InputSizes,
        *,
        width: int,
        dropout: float,
        attention_layers: int,
        chain: bool,
        context: str,
        regression: bool,
        reads_caption: bool = False,
        instances: bool = False,
        reasons: bool = False,
        presence: bool = False,
        bert: Bert | None = None,
    ) -> None:
        super().__init__(context if chain else "none", bert)
        text_size = bert.size if bert else sizes.text
        self.phrases = PhraseEncoder(text_size, sizes.queries, width, dropout, reads_caption)
        self.regions = RegionEncoder(sizes.features, width, dropout)
        self.emissions = emissions = Emissions(width, sizes.cues, attention_layers)
        self.offsets = offset_layer(emissions.size) if regression else None
        self.transitions = Transitions(emissions.size, CONTEXT_PARTS[self.context] * width, width) if chain else None
        self.instances = InstanceHead(width, emissions.size, regression) if instances else None
        self.presence = PresenceHead(sizes, dropout) if presence and (sizes.queries or sizes.text) else None
        self.counting = Counting(width, emissions.size) if reasons else None
        self.roles = RoleHead(text_size, width) if reasons else None

    def forward(self, batch: Batch) -> Scores:
        scores, phrases, fused = self.scores_and_vectors(batch, states := self.states(batch))
        if self.counting:
            scores = self.counting(scores, phrases, fused, batch.candidates)
        if self.instances:
            instances, offsets, several = self.instances(phrases, fused, scores.emissions, batch.candidates)
            scores = scores._replace(instances=instances, instance_offsets=offsets, several=several)
        return self.roles(scores, phrases, states, batch) if self.roles else scores


class ZeroShot(nn.Module):
    """The detector's logit alone. It has nothing to train."""

    def forward(self, batch: Batch) -> Scores:
        return Scores(batch.candidates.cues[:, :, LOGIT].masked_fill(~batch.candidates.mask, -torch.inf))
