"""Score a checkpoint on one split."""

import sys
from pathlib import Path

import hydra
from omegaconf import DictConfig

from grounding.cli.configuration import CONFIGS, named_keys, output_folder, overridden
from grounding.cli.console import console
from grounding.errors import GroundingError


@hydra.main(CONFIGS, "evaluate", version_base="1.3")
def main(config: DictConfig) -> None:
    with console(sys.stdout):
        if config.checkpoint is None:
            raise GroundingError("Name the model to score: checkpoint=RUN/checkpoints/best.ckpt")
        from grounding.checkpoint import load_checkpoint

        blueprint, weights = load_checkpoint(Path(str(config.checkpoint)).expanduser())
        # The trainer describes this machine, not the one that trained.
        settings = overridden(blueprint.settings, config, ["trainer", *named_keys()])

        from grounding.training.evaluating import evaluate

        evaluate(blueprint, weights, settings, str(config.split), output_folder(config, settings))
