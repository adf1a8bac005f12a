"""The paper's network: from a batch to ε, τ and box offsets. It never sees a target."""

from typing import Protocol

import torch
from torch import Tensor, nn

from grounding.model.emissions import Emissions
from grounding.model.encoders import PhraseEncoder, RegionEncoder
from grounding.model.spans import CONTEXT_PARTS, context_spans
from grounding.model.text import Bert
from grounding.model.transitions import Transitions
from grounding.structures.batch import Batch, InputSizes, Scores


class Network(Protocol):
    """What `network._target_` names: an `nn.Module`."""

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

    def __init__(self, context: str, bert: Bert | None) -> None:
        super().__init__()
        self.context, self.bert = context, bert.train() if bert else None

    def forward(self, batch: Batch) -> Scores:
        return self.scores_and_vectors(batch, self.states(batch))[0]

    def states(self, batch: Batch) -> Tensor:
        return self.bert(batch.text.tokens, batch.text.counts) if self.bert else batch.text.states

    def scores_and_vectors(self, batch: Batch, states: Tensor) -> tuple[Scores, Tensor, Tensor]:
        """The scores, with the phrases' vectors and the fused vectors that they came from."""
        edges = batch.edges()
        phrases, contexts = self.phrases(states, batch, context_spans(batch, edges, self.context))
        emissions, fused = self.emissions(phrases, self.regions(batch), batch.candidates)
        scores = Scores(
            emissions.masked_fill(~batch.candidates.mask, -torch.inf),
            self.transitions(batch, fused, contexts, edges) if self.transitions else None,
            self.offsets(fused).float() if self.offsets else None,
        )
        return scores, phrases, fused


class PaperGrounder(ChainNetwork):
    """The authors' architecture. configs/model/default.yaml explains the arguments."""

    def __init__(
        self,
        sizes: InputSizes,
        *,
        width: int,
        dropout: float,
        chain: bool,
        context: str,
        regression: bool,
        bert: Bert | None = None,
    ) -> None:
        super().__init__(context if chain else "none", bert)
        self.phrases = phrases = PhraseEncoder(bert.size if bert else sizes.text, width, dropout)
        self.regions = RegionEncoder(sizes.features, width)
        self.emissions = Emissions(phrases.size, width, dropout)
        self.offsets = offset_layer(width) if regression else None
        self.transitions = Transitions(sizes.features, CONTEXT_PARTS[context] * phrases.size) if chain else None
