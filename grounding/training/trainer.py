"""Building Lightning's trainer, and starting its processes."""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from lightning_fabric.plugins.environments import LightningEnvironment, SLURMEnvironment, TorchElasticEnvironment
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint, ModelSummary, ProgressBar, TQDMProgressBar
from pytorch_lightning.strategies import DDPStrategy

from grounding.errors import GroundingError, first_line
from grounding.io.cache import ONE_PROCESS, Processes
from grounding.runs.parts import instantiated
from grounding.runs.settings import Settings
from grounding.training.callbacks.checkpoints import WholeCheckpointIO
from grounding.training.callbacks.preemption import RequeuedError

log = logging.getLogger(__name__)


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else [value]


def _callbacks(settings: Settings) -> list[Any]:
    built = [instantiated(config, f"callbacks.{name}") for name, config in settings.callbacks.items() if config]
    for stray in (callback for callback in built if not isinstance(callback, Callback)):
        raise GroundingError(f"{stray!r} is not a Lightning callback. Name one with +callbacks.NAME._target_=CLASS.")
    return built


def build_trainer(settings: Settings, folder: Path, with_callbacks: bool = True) -> Trainer:
    """A trainer with no logger yet, so that a bad option fails before anything is written."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    # A profiler and a model summary report through these.
    for name in ("profilers", "callbacks.model_summary", "callbacks.early_stopping"):
        logging.getLogger(f"pytorch_lightning.{name}").setLevel(logging.INFO)
    # `Budget` keeps the step limit. Under SLURM, Lightning loads any hpc_ckpt that it finds in the root folder.
    options = instantiated(settings.trainer.model_dump(), "trainer") | {"max_steps": -1, "default_root_dir": folder}
    if options.get("accelerator", "auto") == "auto" and torch.backends.mps.is_available():
        options["accelerator"] = "cpu"
    # To Lightning, "gpu" is also Apple's MPS, which is untested and must be asked for by name.
    if options["accelerator"] == "gpu":
        options["accelerator"] = "cuda"
    if options["strategy"] == "ddp":
        # One process may wait hours for another's extraction or import.
        options["strategy"] = DDPStrategy(timeout=timedelta(days=1))
    callbacks = _callbacks(settings) if with_callbacks else []
    own_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    bar = own_bar or (options.get("enable_progress_bar", True) and sys.stdout.isatty())
    summary = options.get("enable_model_summary", False) or any(isinstance(one, ModelSummary) for one in callbacks)
    try:
        trainer = Trainer(
            **options
            | {
                "callbacks": callbacks + [TQDMProgressBar(refresh_rate=10)] * (bar and not own_bar),
                "plugins": [WholeCheckpointIO(), *_cluster(), *_as_list(options.get("plugins") or [])],
                "enable_progress_bar": bar,
                "enable_model_summary": summary,
                "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
                "logger": False,
                "use_distributed_sampler": False,
            }
        )
    except (TypeError, ValueError, RuntimeError, MisconfigurationException) as error:
        raise GroundingError(f"The trainer settings are wrong: {first_line(error)}") from None
    if options["strategy"] == "auto" and isinstance(trainer.strategy, DDPStrategy):
        # Lightning has chosen DDP, with its own timeout.
        as_ddp = settings.model_copy(update={"trainer": settings.trainer.model_copy(update={"strategy": "ddp"})})
        return build_trainer(as_ddp, folder, with_callbacks)
    _check_tasks(trainer)
    return trainer


def _started_by_srun() -> bool:
    """Whether SLURM itself starts several processes. Lightning takes these two job names as an interactive shell."""
    many = int(os.environ.get("SLURM_NTASKS", 1)) > 1 and os.environ.get("SLURM_JOB_NAME") not in (
        "bash",
        "interactive",
    )
    return many and not TorchElasticEnvironment.detect()


def _cluster() -> list[Any]:
    """Where SLURM started one process, Lightning starts the others, as it does on any machine."""
    if "SLURM_NTASKS" not in os.environ or TorchElasticEnvironment.detect():
        return []
    if not _started_by_srun():
        return [LightningEnvironment()]
    if "SLURM_NTASKS_PER_NODE" not in os.environ:
        raise GroundingError(
            f"SLURM has --ntasks={os.environ['SLURM_NTASKS']}, which does not say how they are spread. "
            "Use --ntasks-per-node, equal to trainer.devices."
        )
    return [SLURMEnvironment(auto_requeue=False)]


def _check_tasks(trainer: Trainer) -> None:
    wanted = trainer.num_devices * trainer.num_nodes
    started = int(os.environ["SLURM_NTASKS"]) if _started_by_srun() else None
    alone_on_many = (
        trainer.num_nodes > 1 and os.environ.get("SLURM_NTASKS") == "1" and not TorchElasticEnvironment.detect()
    )
    if started not in (None, wanted) or alone_on_many:
        raise GroundingError(
            f"SLURM has {os.environ['SLURM_NTASKS']} tasks, and the trainer wants {wanted} processes. Set "
            "--ntasks-per-node to trainer.devices and --nodes to trainer.num_nodes, and use trainer=ddp for several."
        )


def check_one_process(trainer: Trainer) -> None:
    if trainer.strategy.launcher is not None and not _started_by_srun():
        raise GroundingError(
            "DDP starts each process with the whole command line, so it cannot run a sweep. Loop in the shell."
        )


@contextmanager
def stopping_together() -> Iterator[None]:
    """srun lets the other tasks run on when one fails, and they would wait for it until DDP's timeout."""
    try:
        yield
    except Exception as error:
        if _started_by_srun() and "SLURM_STEP_ID" in os.environ and not isinstance(error, RequeuedError):
            log.error("Task %s has failed, so all stop: %s", os.environ.get("SLURM_PROCID"), error)
            with suppress(OSError):
                subprocess.run(["scancel", f"{os.environ['SLURM_JOB_ID']}.{os.environ['SLURM_STEP_ID']}"], check=False)
        raise


def start_processes(trainer: Trainer) -> Processes:
    """Launch and connect DDP's processes now, ahead of `fit`, so that they share the preparation too."""
    strategy = trainer.strategy
    if strategy.launcher is None:
        return ONE_PROCESS
    strategy.launcher.launch(lambda: None, trainer=trainer)
    strategy.setup_environment()
    if trainer.global_rank > 0:
        logging.getLogger("grounding").setLevel(logging.ERROR)
    return Processes(trainer.global_rank, trainer.world_size, strategy.barrier)
