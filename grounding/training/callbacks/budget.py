"""When training ends."""

import math
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer


class Budget(Callback):
    """Stops at `max_steps` or after `max_epochs`, always with a validation of the final weights. -1 is no limit.

    Lightning's own step limit skips that validation, and resumes with an empty epoch that shifts the data order.
    """

    def __init__(self, max_steps: int, max_epochs: int) -> None:
        self.steps, self.epochs = (math.inf if limit < 0 else limit for limit in (max_steps, max_epochs))

    def is_spent(self, steps: int, epochs: int) -> bool:
        return steps >= self.steps or epochs >= self.epochs

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        if self.is_spent(trainer.global_step, trainer.current_epoch + (index + 1 == trainer.num_training_batches)):
            trainer.should_stop, trainer.check_val_every_n_epoch = True, 1


def total_steps(trainer: Trainer) -> float:
    """The optimiser steps that the trainer and any budget of it allow."""
    budgets = [callback.steps for callback in trainer.callbacks if isinstance(callback, Budget)]  # type: ignore[attr-defined]
    estimated = trainer.estimated_stepping_batches
    return min([*budgets, estimated if estimated > 0 else math.inf])
