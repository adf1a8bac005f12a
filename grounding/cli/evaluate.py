"""Score a checkpoint on one split."""

import sys

import hydra
from omegaconf import DictConfig

from grounding.cli.console import console
from grounding.cli.hydra_job import in_sweep, output_folder, overridden_keys
from grounding.errors import GroundingError
from grounding.runs.aliases import CONFIGS
from grounding.runs.configuration import overridden


@hydra.main(str(CONFIGS), "evaluate", version_base="1.3")
def main(config: DictConfig) -> None:
    with console(sys.stdout):
        if config.checkpoint is None:
            raise GroundingError("Name the model to score: checkpoint=RUN/checkpoints/best.ckpt, or checkpoint=shipped")
        from grounding.runs.checkpoint import checkpoint_path, load_checkpoint

        checkpoint = load_checkpoint(checkpoint_path(str(config.checkpoint)), config.trust)
        # The trainer describes this machine, not the one that trained.
        settings = overridden(checkpoint.card.settings, config, ["trainer", *overridden_keys()])

        from grounding.training.evaluating import evaluate
        from grounding.training.labels import evaluate_labels, label_set

        split, card = str(config.split), checkpoint.card
        # As in prediction, a network that was trained on a user's labels answers them itself.
        if (
            not split.startswith(("composed_", *(f"{name}_" for name in settings.mix)))
            and (card.lessons or not card.chain_labels)
            and (labels := label_set(settings, split))
        ):
            evaluate_labels(checkpoint, settings, labels, split, output_folder(config))
        else:
            evaluate(checkpoint, settings, split, output_folder(config), in_sweep())
