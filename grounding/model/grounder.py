"""The network: from a batch to ε and τ over each caption's candidates. It never sees a target."""

from typing import Protocol

import torch
from torch import Tensor, nn

from grounding.model.emissions import Emissions
from grounding.model.image import RegionEncoder
from grounding.model.instances import InstanceHead
from grounding.model.phrases import CONTEXT_PARTS, PhraseEncoder, context_spans
from grounding.model.presence import PresenceHead
from grounding.model.text import Bert
from grounding.model.transitions import Transitions
from grounding.regions.cues import LOGIT
from grounding.structures.batch import Batch, InputSizes, Scores


class Network(Protocol):
    """What `network._target_` names: an `nn.Module`.

    It may also have `presence`, called with a batch, for [P] logits that the photo shows each phrase.
    """

    def __call__(self, batch: Batch) -> Scores: ...


def offset_layer(size: int) -> nn.Linear:
    """Box regression, which starts by leaving each box where it is."""
    layer = nn.Linear(size, 4)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class ChainNetwork(nn.Module):
    """Runs the parts that a subclass gives it, in order.

    Args:
        context: the text that τ reads: "none", "m", "mlr" or "mlrg".
        bert: an encoder to fine-tune. Without it, the batch brings the frozen encoder's states.
    """

    phrases: nn.Module
    regions: nn.Module
    emissions: nn.Module
    offsets: nn.Module | None
    transitions: nn.Module | None
    instances: nn.Module | None

    def __init__(self, context: str, bert: Bert | None) -> None:
        super().__init__()
        self.context, self.bert = context, bert.train() if bert else None

    def forward(self, batch: Batch) -> Scores:
        states: Tensor = self.bert(batch.text.tokens, batch.text.counts) if self.bert else batch.text.states
        edges = batch.edges()
        phrases, contexts = self.phrases(states, batch, context_spans(batch, edges, self.context))
        emissions, fused = self.emissions(phrases, self.regions(batch), batch.candidates)
        emissions = emissions.masked_fill(~batch.candidates.mask, -torch.inf)
        return Scores(
            emissions,
            self.transitions(batch, fused, contexts, edges) if self.transitions else None,
            self.offsets(fused).float() if self.offsets else None,
            *(self.instances(phrases, fused, emissions, batch.candidates) if self.instances else ()),
        )


class Grounder(ChainNetwork):
    """The default network. configs/model/default.yaml explains the arguments.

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
        presence: bool = False,
        bert: Bert | None = None,
    ) -> None:
        super().__init__(context if chain else "none", bert)
        self.phrases = PhraseEncoder(bert.size if bert else sizes.text, sizes.queries, width, dropout, reads_caption)
        self.regions = RegionEncoder(sizes.features, width, dropout)
        self.emissions = emissions = Emissions(width, sizes.cues, attention_layers)
        self.offsets = offset_layer(emissions.size) if regression else None
        self.transitions = Transitions(emissions.size, CONTEXT_PARTS[self.context] * width, width) if chain else None
        self.instances = InstanceHead(width, emissions.size, regression) if instances else None
        self.presence = PresenceHead(sizes, dropout) if presence and (sizes.queries or sizes.text) else None


class ZeroShot(nn.Module):
    """The detector's logit alone."""

    trains = False

    def forward(self, batch: Batch) -> Scores:
        return Scores(batch.candidates.cues[:, :, LOGIT].masked_fill(~batch.candidates.mask, -torch.inf))
