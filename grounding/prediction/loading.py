"""A checkpoint that is ready for new photos. The grounder and the class detector share one."""

from pathlib import Path
from typing import NamedTuple

import torch

from grounding.errors import GroundingError
from grounding.io.devices import best_device
from grounding.io.files import user_path
from grounding.prediction.photos import Photos
from grounding.regions.proposing import Proposer
from grounding.regions.protocols import Importer
from grounding.runs import parts
from grounding.runs.checkpoint import Checkpoint, checkpoint_path, load_checkpoint
from grounding.runs.settings import Settings


class LoadedModel(NamedTuple):
    """`settings` are the checkpoint's, with any local folders in place of its models' names."""

    checkpoint: Checkpoint
    settings: Settings
    device: torch.device
    proposer: Proposer
    photos: Photos

    def afresh(self) -> "LoadedModel":
        """With the same weights and no memory of photos, for another thread."""
        return self._replace(photos=Photos(self.proposer, self.photos.cache_dir))


def load_model(
    path: str | Path | None,
    encoder: str | None,
    detector: str | None,
    device: str | torch.device | None,
    trust: bool,
    cache_dir: str | Path | None,
    image_encoder: str | None = None,
) -> LoadedModel:
    """The arguments are those of `Predictor`."""
    checkpoint = load_checkpoint(checkpoint_path(path or "shipped"), trust)
    settings, device = checkpoint.card.settings.model_copy(deep=True), torch.device(device or best_device())
    settings.regions.model = detector or settings.regions.model
    settings.encoder.name = encoder or settings.encoder.name
    if image_encoder:
        if not settings.image_encoder.name:
            raise GroundingError("This model was trained with no image encoder, so leave that out.")
        settings.image_encoder.name = image_encoder
    source = parts.build_regions(settings, device, checkpoint.card.anchors)
    if isinstance(source, Importer):
        raise GroundingError(
            f"{path} was trained on imported features, which cannot be computed for a new photo. "
            "Use a checkpoint that was trained with regions=owlvit."
        )
    proposer = Proposer(source, parts.candidate_rule(settings), checkpoint.card.head_words)
    return LoadedModel(
        checkpoint, settings, device, proposer, Photos(proposer, user_path(cache_dir) if cache_dir else None)
    )
