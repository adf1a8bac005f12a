"""How fast each epoch ran, and how much of it went on waiting for data."""

from time import perf_counter
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer


class Stopwatch(Callback):
    """Counts all the time between two steps as waiting, except validation."""

    def __init__(self) -> None:
        self._reset()

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._reset()

    def _reset(self) -> None:
        self.captions, self.waiting, self.working = 0, 0.0, 0.0
        self.mark = perf_counter()

    def _lap(self) -> float:
        earlier, self.mark = self.mark, perf_counter()
        return self.mark - earlier

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, batch: Any, index: int) -> None:
        self.waiting += self._lap()
        self.captions += len(batch.batch.text.counts)

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        self.working += self._lap()

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.mark = perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if seconds := self.waiting + self.working:
            speed = self.captions * trainer.world_size / seconds
            module.log_dict({"speed/captions_per_second": speed, "speed/data_wait": self.waiting / seconds})
