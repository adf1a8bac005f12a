"""Lightning and W&B. The names below are enough to train with a `Trainer` of your own."""

from grounding.runs.configuration import compose_settings
from grounding.training.datamodule import GroundingDataModule
from grounding.training.module import GroundingModule

__all__ = ["GroundingDataModule", "GroundingModule", "compose_settings"]
