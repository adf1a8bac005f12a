"""Writing best.ckpt and last.ckpt so that a run can be killed at any moment."""

import io
import logging
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from grounding.checkpoint import read_checkpoint
from grounding.files import write_whole
from grounding.run_folder import RunFolder
from grounding.training.module import GroundingModule

log = logging.getLogger(__name__)


class WholeCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer goes through the temporary folder, and a move between disks is not atomic."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()
        torch.save(checkpoint, content)
        write_whole(Path(path), content.getbuffer())

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))


class KeepBestAndLast(Checkpoint):
    """Unlike ModelCheckpoint it stores no path, so the best score survives when the run folder moves."""

    def __init__(self, folder: RunFolder, protocol: str) -> None:
        self.folder, self.protocol = folder, protocol
        self.best = -1.0

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best = state["best"]

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, GroundingModule)
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        recall = {name: module.results[name]["recall@1"]["all"] for name in ("merged", "any")}
        improved = recall[self.protocol] > self.best
        log.info(
            "Epoch %d, step %d: val Recall@1 %.2f merged-box, %.2f any-box%s",
            *(trainer.current_epoch + 1, trainer.global_step, 100 * recall["merged"], 100 * recall["any"]),
            " (best so far)" if improved else "",
        )
        if improved:
            self.best = recall[self.protocol]
            trainer.save_checkpoint(self.folder.best, weights_only=True)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.best < 0:
            # Until a validation has run, the latest weights are the best that is known.
            trainer.save_checkpoint(self.folder.best, weights_only=True)
        for logger in trainer.loggers:
            logger.save()
        trainer.save_checkpoint(self.folder.last, weights_only=False)
