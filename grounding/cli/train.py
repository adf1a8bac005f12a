"""Train a model and score its best checkpoint."""

import sys
from pathlib import Path

import hydra
from omegaconf import DictConfig

from grounding.cli.configuration import CONFIGS, in_sweep, output_folder, overridden, settings_of
from grounding.cli.console import console
from grounding.run_folder import RunFolder


@hydra.main(CONFIGS, "train", version_base="1.3")
def main(config: DictConfig) -> None:
    with console(sys.stdout):
        if config.resume is not None:
            folder = Path(str(config.resume))
            settings = overridden(RunFolder(folder).read_settings(), config)
        else:
            settings = settings_of(config)
            folder = output_folder(config, settings)
            if in_sweep():
                settings.logger.group = settings.logger.group or folder.parent.name

        # Imported late, so that --help and a misspelt setting answer at once.
        from grounding.training.fitting import train

        train(settings, folder, resume=config.resume is not None)
