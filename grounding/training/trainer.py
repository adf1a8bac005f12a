"""Building Lightning's trainer, and starting its processes."""

import logging
import sys
from datetime import timedelta
from typing import Any

from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import TQDMProgressBar
from pytorch_lightning.strategies import DDPStrategy

from grounding.cache import ALONE, Team
from grounding.errors import GroundingError, first_line
from grounding.settings import Settings
from grounding.training.checkpointing import WholeCheckpointIO


def build_trainer(settings: Settings) -> Trainer:
    """A trainer with no logger yet, so that a bad option fails before anything is written."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    # `Budget` keeps the step limit.
    options: dict[str, Any] = settings.trainer.model_dump() | {"max_steps": -1}
    if options["strategy"] == "ddp":
        # One process may wait hours for another's extraction or import.
        options["strategy"] = DDPStrategy(timeout=timedelta(days=1))
    bar = options.get("enable_progress_bar", True) and sys.stdout.isatty()
    try:
        return Trainer(
            **{**options, "enable_progress_bar": bar},
            callbacks=[TQDMProgressBar(refresh_rate=10)] if bar else [],
            plugins=[WholeCheckpointIO()],
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            use_distributed_sampler=False,
        )
    except (TypeError, ValueError, MisconfigurationException) as error:
        raise GroundingError(f"The trainer settings are wrong: {first_line(error)}") from None


def start_processes(trainer: Trainer) -> Team:
    """Launch and connect DDP's processes now, ahead of `fit`, so that they share the preparation too."""
    strategy = trainer.strategy
    if strategy.launcher is None:
        return ALONE
    strategy.launcher.launch(lambda: None, trainer=trainer)
    strategy.setup_environment()
    if trainer.global_rank > 0:
        logging.getLogger("grounding").setLevel(logging.ERROR)
    return Team(trainer.global_rank, trainer.world_size, strategy.barrier)
