"""Build the region store and the other caches, and print counts and ceilings."""

import sys

import hydra
from omegaconf import DictConfig

from grounding.cli.console import console
from grounding.cli.hydra_job import output_folder, overridden_keys
from grounding.runs.aliases import CONFIGS
from grounding.runs.configuration import settings_of


@hydra.main(str(CONFIGS), "train", version_base="1.3")
def main(config: DictConfig) -> None:
    with console(sys.stdout):
        settings, start = settings_of(config, overridden_keys())

        from grounding.training import GroundingDataModule
        from grounding.training.labels import label_set, prepare_labels
        from grounding.training.trainer import build_trainer, start_processes, stopping_together

        if start and (labels := label_set(settings, "train")):
            prepare_labels(start, settings, labels, output_folder(config))
            return
        data, trainer = GroundingDataModule(settings, start=start), build_trainer(settings, output_folder(config))
        with stopping_together():
            data.prepare(trainer.strategy.root_device, start_processes(trainer))
        if trainer.is_global_zero:
            for name in data.splits:
                data.report_ceiling(name)
            print(f"Regions are in {data.splits['val'].preparer.regions.store.folder}")
