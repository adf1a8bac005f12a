"""Writing best.ckpt and last.ckpt so that a run can be killed at any moment.

Lightning's ModelCheckpoint cannot promise that. It forgets its best score when the run folder moves, and its writer
goes through the temporary folder, from which a move to another disk is not atomic.
"""

import io
import logging
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from grounding.io.files import write_whole
from grounding.runs.checkpoint import read_checkpoint
from grounding.runs.writing import PROGRESS, Progress, RunWriter
from grounding.training.module import GroundingModule

log = logging.getLogger(__name__)


class WholeCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()
        torch.save(checkpoint, content)
        write_whole(Path(path), content.getvalue())

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))


class KeepBestAndLast(Checkpoint):
    def __init__(self, writer: RunWriter) -> None:
        self.writer = writer
        self.progress = Progress(0, 0, 0, False)

    def on_save_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint[PROGRESS] = self.progress._asdict()

    def on_load_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        # EarlyStopping would restore its old patience over the one that the settings now give.
        for callback in trainer.early_stopping_callbacks:
            checkpoint.get("callbacks", {}).get(callback.state_key, {})["patience"] = callback.patience

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, GroundingModule)
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        recall = {name: module.results[name]["recall@1"].get("all", 0) for name in ("merged", "any")}
        log.info(
            "Epoch %d, step %d: val Recall@1 %.2f merged-box, %.2f any-box%s",
            *(trainer.current_epoch + 1, trainer.global_step, 100 * recall["merged"], 100 * recall["any"]),
            " (best so far)" if self.writer.improves(module.val_score) else "",
        )
        self.offer_as_best(trainer, module.val_score)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        # Until a validation has run, the latest weights are the best that is known.
        self.offer_as_best(trainer, None)
        self.save_last(trainer, Progress(trainer.global_step, trainer.current_epoch + 1, 0, trainer.should_stop))

    def offer_as_best(self, trainer: Trainer, score: float | None) -> None:
        self.writer.offer_as_best(score, partial(trainer.save_checkpoint, weights_only=True))

    def save_last(self, trainer: Trainer, progress: Progress) -> None:
        for logger in trainer.loggers:
            logger.save()
        self.progress = progress
        trainer.save_checkpoint(self.writer.folder.last, weights_only=False)
