"""Build the region store and the other caches, and print counts and ceilings."""

from omegaconf import DictConfig

from grounding.cli.hydra_job import hydra_command, in_sweep, job, output_folder, overridden_keys
from grounding.errors import GroundingError
from grounding.runs.configuration import settings_of


@hydra_command("train")
def main(config: DictConfig) -> None:
    with job():
        if config.resume is not None:
            raise GroundingError("Settings: resume is for train.py, which also prepares whatever the run lacks.")
        settings, start = settings_of(config, overridden_keys())

        from grounding.runs.usage import check_used
        from grounding.training import GroundingDataModule
        from grounding.training.trainer import build_trainer, start_processes, stopping_together

        check_used(settings, overridden_keys(), in_sweep=in_sweep())
        if start and settings.task == "detection":
            from grounding.detection import runs

            return runs.prepare(start, settings, output_folder(config))
        data, trainer = GroundingDataModule(settings, start=start), build_trainer(settings, output_folder(config))
        with stopping_together():
            data.prepare(trainer.strategy.root_device, start_processes(trainer))
        if trainer.is_global_zero:
            for name in data.splits:
                data.report_ceiling(name)
            print(f"Regions are in {data.splits['val'].preparer.regions.store.folder}")
