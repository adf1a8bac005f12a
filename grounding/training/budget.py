"""When training ends."""

import math
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer

from grounding import settings


class Budget(Callback):
    """Stops at `max_steps` or after `max_epochs`, always with a validation of the final weights.

    Lightning's own step limit skips that validation, and resumes with an empty epoch that shifts the data order.
    """

    def __init__(self, limits: settings.Trainer) -> None:
        self.steps, self.epochs = (math.inf if limit < 0 else limit for limit in (limits.max_steps, limits.max_epochs))

    def is_spent(self, steps: int, epochs: int) -> bool:
        return steps >= self.steps or epochs >= self.epochs

    def total_steps(self, trainer: Trainer) -> float:
        return self.steps if self.epochs == math.inf else min(self.steps, trainer.estimated_stepping_batches)

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        if self.is_spent(trainer.global_step, trainer.current_epoch + (index + 1 == trainer.num_training_batches)):
            trainer.should_stop, trainer.check_val_every_n_epoch = True, 1
