"""SLURM's warning that a job is about to lose its machine."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer

from grounding.errors import StoppedError
from grounding.runs.writing import Progress
from grounding.training.callbacks.checkpoints import KeepBestAndLast


class RequeuedError(StoppedError):
    pass


def _requeue() -> str:
    variables = os.environ
    in_array = "SLURM_ARRAY_JOB_ID" in variables and "SLURM_ARRAY_TASK_ID" in variables
    job = (
        f"{variables['SLURM_ARRAY_JOB_ID']}_{variables['SLURM_ARRAY_TASK_ID']}"
        if in_array
        else variables["SLURM_JOB_ID"]
    )
    try:
        subprocess.run(["scontrol", "requeue", job], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        return f"Job {job} could not be requeued ({error})."
    return f"Job {job} is requeued, and goes on if its output_dir is the same."


@contextmanager
def requeueing_on_signal() -> Iterator["Preemption | None"]:
    """Under SLURM, SIGUSR1 requeues the job: at once while the cache is being filled, since that loses nothing."""
    if "SLURM_JOB_ID" not in os.environ or not hasattr(signal, "SIGUSR1"):
        yield None
        return
    preemption = Preemption()
    earlier = signal.signal(signal.SIGUSR1, preemption.warn)
    try:
        yield preemption
    finally:
        signal.signal(signal.SIGUSR1, earlier)


class Preemption(Callback):
    """During training, saves last.ckpt after the step in hand and then requeues.

    Lightning's own handler saves in the middle of a step, into the working folder, where any later run would load it.
    """

    def __init__(self) -> None:
        self.warned = self.training = False
        self.checkpoints: KeepBestAndLast | None = None

    def warn(self, *_: Any) -> None:
        self.warned = True
        if not self.training:
            self._leave()

    def _leave(self) -> None:
        first = os.environ.get("SLURM_PROCID", "0") == "0"
        raise RequeuedError(f"Stopped by SIGUSR1. {_requeue() if first else ''}")

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.training = True

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.training = False
        self.on_train_epoch_start(trainer, module)

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.strategy.reduce_boolean_decision(self.warned, all=False):
            self._leave()

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        # The end of an epoch saves by itself, and half of an accumulated gradient cannot be saved.
        if trainer.is_last_batch or trainer.should_stop or (index + 1) % trainer.accumulate_grad_batches:
            return
        if trainer.strategy.reduce_boolean_decision(self.warned, all=False):
            assert self.checkpoints is not None
            self.checkpoints.save_last(trainer, Progress(trainer.global_step, trainer.current_epoch, index + 1, False))
            self._leave()
