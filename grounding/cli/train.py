"""Train a model and score its best checkpoint."""

import logging
import os

from omegaconf import DictConfig

from grounding.cli.hydra_job import hydra_command, in_sweep, job, job_number, output_folder, overridden_keys
from grounding.errors import GroundingError
from grounding.runs.configuration import overridden, settings_of
from grounding.runs.folder import RunFolder
from grounding.runs.settings import PARTS, Settings
from grounding.runs.trust import LIGHTNING, admitted

log = logging.getLogger(__name__)


def _resumed(run: RunFolder, config: DictConfig) -> Settings:
    saved = admitted(run.read_settings(), config.trust, f"The run {run.path}", PARTS + LIGHTNING)
    keys = overridden_keys()
    if "output_dir" in keys:
        raise GroundingError("output_dir cannot change when a run is resumed. Leave it out, or start a new run.")
    return overridden(saved, config, [*keys, *(["logger.mode"] if "WANDB_MODE" in os.environ else [])])


@hydra_command("train")
def main(config: DictConfig) -> float | None:
    """Gives the val score, which Hydra's sweepers optimise."""
    with job():
        if config.resume is not None:
            run = RunFolder(str(config.resume))
            folder, saved, start = run.path, run.read_settings(), None
            settings = _resumed(run, config)
        else:
            folder, saved, (settings, start) = output_folder(config), None, settings_of(config, overridden_keys())
            if "SLURM_JOB_ID" in os.environ and not in_sweep() and "output_dir" not in overridden_keys():
                log.warning("Warning: a requeued job would start afresh, unless output_dir=outputs/$SLURM_JOB_ID.")
            if in_sweep():
                settings.logger.group = settings.logger.group or folder.parent.name
                settings.logger.id = settings.logger.id and f"{settings.logger.id}-{job_number()}"

        # Imported late, so that --help and a misspelt setting answer at once.
        from grounding.runs.checkpoint import checkpoint_path, load_checkpoint
        from grounding.runs.usage import check_used

        check_used(settings, overridden_keys(), saved, in_sweep=in_sweep())
        resume = config.resume is not None
        if settings.task == "detection":
            from grounding.detection import runs

            start = start or load_checkpoint(checkpoint_path(str(settings.init)), config.trust)
            val = runs.train(start, settings, folder, resume).get("val")
            return val["detection"]["ap"] if val else None
        from grounding.training.fitting import train

        val = train(settings, folder, resume, in_sweep(), start).get("val")
        return val[settings.protocol]["recall@1"]["all"] if val else None
