"""The Lightning module: one training step, and predictions for a whole split."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from grounding import checkpoint
from grounding.data.batching import EvaluationBatch, TrainingBatch
from grounding.data.records import Photo
from grounding.errors import GroundingError, listed
from grounding.evaluation.recall import PROTOCOLS, Results, boxed_phrases, score
from grounding.model.decoding import Ranking, decode
from grounding.model.objective import Objective
from grounding.training.budget import Budget

_WARM_UP = 0.05


class GroundingModule(LightningModule):
    """After each validation, `photos`, `rankings` and `results` describe the images that it covered."""

    def __init__(self, blueprint: checkpoint.Blueprint, model: nn.Module) -> None:
        super().__init__()
        self.blueprint, self.model = blueprint, model
        self.settings = settings = blueprint.settings
        self.objective = Objective(
            settings.model.labels, settings.model.regression_weight, settings.model.regression_beta
        )
        self.photos: list[Photo] = []
        self.rankings: list[Ranking] = []
        self.results: Results = {}
        self._known: dict[str, Photo] = {}
        self._predicted: dict[str, list[Ranking]] = {}

    def on_save_checkpoint(self, content: dict[str, Any]) -> None:
        content[checkpoint.KEY] = self.blueprint.plain()

    def configure_optimizers(self) -> Any:
        settings = self.settings.optimizer
        named = list(self.model.named_parameters())
        groups: list[dict[str, Any]] = [
            {"params": [value for name, value in named if not name.startswith("bert.")]},
            {"params": [value for name, value in named if name.startswith("bert.")], "lr": self.settings.encoder.lr},
        ]
        # Lightning refuses to clip the gradients of a fused optimiser under mixed precision.
        fused = not (self.trainer.gradient_clip_val and "mixed" in self.trainer.precision)
        optimizer = torch.optim.AdamW(
            groups, settings.lr, settings.betas, weight_decay=settings.weight_decay, fused=fused
        )
        if settings.schedule == "constant":
            return optimizer
        steps = Budget(self.settings.trainer).total_steps(self.trainer)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: max(min((step + 1) / (_WARM_UP * steps), 1 - step / steps), 0)
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        # Lightning would walk the whole batch only to leave it where it is.
        return batch if device.type == "cpu" else super().transfer_batch_to_device(batch, device, dataloader_idx)

    def on_train_epoch_start(self) -> None:
        # Dropout then depends on the epoch, and not on whether the run was interrupted before it.
        sequence = np.random.SeedSequence([self.settings.seed, self.current_epoch, self.global_rank])
        torch.manual_seed(int(sequence.generate_state(1)[0]))

    def training_step(self, item: TrainingBatch, index: int) -> Tensor:
        batch, gold, image_ids = item
        if len(batch.captions) == 0:
            # DDP needs a gradient for every parameter from every process.
            return torch.stack([parameter.sum() * 0 for parameter in self.parameters()]).sum()
        losses = self.objective(batch, self.model(batch), gold)
        if not losses.total.isfinite():
            raise GroundingError(
                f"The loss is {losses.total.item()} in epoch {self.current_epoch + 1}, batch {index + 1} (images "
                f"{listed(image_ids, 64)}). Start a run with a lower optimizer.lr, or check those images' features."
            )
        if (self.global_step + 1) % self.trainer.log_every_n_steps == 0 or self.trainer.is_last_batch:  # type: ignore[attr-defined]
            self.write_logs({f"train/loss_{name}": value.item() for name, value in losses._asdict().items()})
        return losses.total

    def write_logs(self, values: dict[str, float]) -> None:
        for logger in self.loggers:
            logger.log_metrics({**values, "epoch": self.current_epoch}, self.global_step)

    def expect(self, photos: Sequence[Photo]) -> None:
        """Name the photos that the next validations cover, in the order of their results."""
        self._known = {photo.id: photo for photo in photos}

    def validation_step(self, item: EvaluationBatch) -> None:
        batch, image_ids = item
        remaining = iter(decode(batch, self.model(batch), self.settings.model.decoder, self.settings.model.voting))
        for photo in (self._known[name] for name in image_ids):
            pairs = [(phrase, next(remaining)) for caption in photo.captions for phrase in caption.phrases]
            self._predicted[photo.id] = [
                one.in_pixels(photo.width, photo.height) for phrase, one in pairs if phrase.boxes
            ]

    def on_validation_epoch_end(self) -> None:
        shares = [self._predicted] * self.trainer.world_size
        if len(shares) > 1:
            torch.distributed.all_gather_object(shares, self._predicted)
        predicted = {name: rankings for share in shares for name, rankings in share.items()}
        self._predicted = {}
        self.photos = [photo for name, photo in self._known.items() if name in predicted]
        self.rankings = [ranking for photo in self.photos for ranking in predicted[photo.id]]
        self.results = score(boxed_phrases(self.photos), [ranking.boxes for ranking in self.rankings])
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            self.write_logs(headline(self.results, "val"))


def headline(results: Results, prefix: str) -> dict[str, float]:
    return {
        f"{prefix}/{protocol}_{measure}": by_type["all"]
        for protocol in PROTOCOLS
        for measure, by_type in results[protocol].items()
    }
