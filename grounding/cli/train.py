"""Train a model and score its best checkpoint."""

import os
import sys
from pathlib import Path

import hydra
from omegaconf import DictConfig

from grounding.cli.configuration import (
    CONFIGS,
    in_sweep,
    job_number,
    named_keys,
    output_folder,
    overridden,
    settings_of,
)
from grounding.cli.console import console
from grounding.errors import GroundingError
from grounding.run_folder import RunFolder
from grounding.settings import Settings

# The checkpoint's optimiser and best score would silently outlast a change to these.
_FIXED_ON_RESUME = ("optimizer", "encoder.lr", "protocol", "output_dir")


def _resumed(run: RunFolder, config: DictConfig) -> Settings:
    saved, keys = run.read_settings(), named_keys()
    if run.read_training_settings():
        raise GroundingError(f"{run.path} holds an evaluation. Resume the run that trained its checkpoint.")
    for key in keys:
        if key.startswith(_FIXED_ON_RESUME):
            raise GroundingError(f"{key} cannot change when a run is resumed. Leave it out, or start a new run.")
    return overridden(saved, config, [*keys, *(["logger.mode"] if "WANDB_MODE" in os.environ else [])])


@hydra.main(CONFIGS, "train", version_base="1.3")
def main(config: DictConfig) -> None:
    with console(sys.stdout):
        if config.resume is not None:
            folder = Path(str(config.resume))
            settings = _resumed(RunFolder(folder), config)
        else:
            settings = settings_of(config)
            folder = output_folder(config, settings)
            if in_sweep():
                settings.logger.group = settings.logger.group or folder.parent.name
                settings.logger.id = settings.logger.id and f"{settings.logger.id}-{job_number()}"

        # Imported late, so that --help and a misspelt setting answer at once.
        from grounding.training.fitting import train

        train(settings, folder, resume=config.resume is not None)
