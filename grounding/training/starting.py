"""The network that a run starts from: a new one that has measured its inputs, or the one of a checkpoint."""

from collections.abc import Callable

import torch

from grounding.errors import GroundingError
from grounding.model.model import Model
from grounding.model.standardised import calibrate
from grounding.runs.checkpoint import ModelCard, take_weights
from grounding.training.datamodule import GroundingDataModule


def first_network(data: GroundingDataModule, prepare: Callable[[], None]) -> tuple[ModelCard, Model]:
    """`prepare` does the data's slow work."""
    settings, start = data.settings, data.start
    if start and (members := start.card.settings.model.members) != settings.model.members:
        raise GroundingError(f"The checkpoint of init has {members} networks, so leave model.members alone.")
    if start:
        card = start.card._replace(settings=settings, presence=data.has_absent_phrases or start.card.presence)
    else:
        prepare()
        card = ModelCard(settings, data.sizes, data.head_words, data.has_absent_phrases, anchors=data.anchors)
    card = card._replace(
        chain_labels=card.chain_labels or (settings.data.is_own and data.has_lone_phrases),
        whole_expressions=data.has_whole_expressions,
    )
    torch.manual_seed(settings.seed)
    network = card.build()
    if start:
        # Weights that do not fit must fail before the slow work.
        take_weights(network, start.weights)
        prepare()
    if "train" in data.splits:
        calibrate(network, data.sample())
    if start:
        # Only the parts that are new keep what they have just measured.
        take_weights(network, start.weights, quiet=True)
    return card, network
