"""Score a checkpoint on one split."""

from omegaconf import DictConfig

from grounding.cli.hydra_job import hydra_command, in_sweep, job, output_folder, overridden_keys
from grounding.errors import GroundingError
from grounding.runs.configuration import overridden


@hydra_command("evaluate")
def main(config: DictConfig) -> None:
    with job():
        if config.checkpoint is None:
            raise GroundingError("Name the model to score: checkpoint=RUN/checkpoints/best.ckpt, or checkpoint=shipped")
        from grounding.runs.checkpoint import checkpoint_path, load_checkpoint

        checkpoint = load_checkpoint(checkpoint_path(str(config.checkpoint)), config.trust)
        # The trainer describes this machine, not the one that trained.
        settings = overridden(checkpoint.card.settings, config, ["trainer", *overridden_keys()])

        from grounding.runs.usage import check_used

        check_used(settings, overridden_keys(), checkpoint.card.settings, evaluating=True, in_sweep=in_sweep())
        if settings.task == "detection":
            from grounding.detection import runs

            runs.evaluate(checkpoint, settings, str(config.split), output_folder(config))
        else:
            from grounding.training.evaluating import evaluate

            evaluate(checkpoint, settings, str(config.split), output_folder(config), in_sweep())
