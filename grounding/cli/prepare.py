"""Build the region store and the other caches, and print counts and ceilings."""

import sys

import hydra
from omegaconf import DictConfig

from grounding.cli.configuration import CONFIGS, settings_of
from grounding.cli.console import console


@hydra.main(CONFIGS, "train", version_base="1.3")
def main(config: DictConfig) -> None:
    with console(sys.stdout):
        settings = settings_of(config)

        from grounding import pipeline
        from grounding.training.trainer import build_trainer, start_processes

        trainer = build_trainer(settings)
        team = start_processes(trainer)
        prepared = pipeline.prepare(settings, settings.split_names, device=trainer.strategy.root_device, team=team)
        if team.rank == 0:
            for name, examples in prepared.splits.items():
                pipeline.report_ceiling(name, examples)
            print(f"Regions are in {prepared.splits['val'].store.folder}")
