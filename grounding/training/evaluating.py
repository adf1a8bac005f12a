"""Scoring a model on whole splits, and writing the results into a run folder."""

import logging
from collections.abc import Mapping
from pathlib import Path

from pytorch_lightning import Trainer
from torch import Tensor

from grounding import pipeline
from grounding.cache import Team
from grounding.checkpoint import Blueprint
from grounding.data.batching import reachable
from grounding.data.preparation import Examples
from grounding.evaluation import tables
from grounding.evaluation.analysis import analyse, outcomes
from grounding.evaluation.predictions import write_predictions
from grounding.evaluation.recall import PROTOCOLS, Results, boxed_phrases, score
from grounding.files import write_json
from grounding.run_folder import RunFolder
from grounding.settings import Settings
from grounding.training.loaders import evaluation_loader
from grounding.training.module import GroundingModule
from grounding.training.trainer import build_trainer, start_processes

log = logging.getLogger(__name__)


def evaluate(
    blueprint: Blueprint, weights: Mapping[str, Tensor], settings: Settings, split: str, output_dir: Path
) -> dict[str, Results]:
    """Score a trained model on one split, under `settings`, which may name other data than it was trained on."""
    blueprint.check_regions(settings.regions.kind)
    updated = blueprint._replace(settings=settings)
    module = GroundingModule(updated, updated.build(weights))
    folder, trainer = RunFolder(output_dir), build_trainer(settings)
    if trainer.is_global_zero:
        folder.check_unused()
    team = start_processes(trainer)
    prepared = pipeline.prepare(settings, [split], blueprint.head_words, trainer.strategy.root_device, team)
    blueprint.check_sizes(prepared.sizes)
    if team.rank == 0:
        folder.claim(settings, trained_with=blueprint.settings)
    return score_splits(trainer, module, prepared.splits, folder, team)


def score_splits(
    trainer: Trainer, module: GroundingModule, splits: Mapping[str, Examples], folder: RunFolder, team: Team
) -> dict[str, Results]:
    # A limit that shortened the validations during training must not shrink the final denominator.
    trainer.limit_val_batches = 1.0
    metrics, analyses = {}, {}
    for name, examples in splits.items():
        photos = examples.photos
        module.expect(photos)
        pinned = trainer.strategy.root_device.type == "cuda"
        trainer.validate(module, evaluation_loader(examples, module.settings, team, pinned), verbose=False)
        if team.rank > 0:
            continue
        ranked = [ranking.boxes for ranking in module.rankings]
        metrics[name] = score(boxed_phrases(photos), ranked, reachable(examples, PROTOCOLS))
        described = outcomes(photos, module.rankings)
        analyses[name] = analysis = analyse(described)
        write_predictions(folder.predictions(name), photos, ranked)
        write_json(folder.outcomes(name), described)
        shown = tables.all_of(metrics[name], analysis)
        log.info("\nResults on %s, in percent\n\n%s", name, "\n\n".join(map(tables.as_text, shown)))
    if team.rank == 0:
        write_json(folder.analysis, analyses, indent=1)
        write_json(folder.metrics, metrics, indent=1)
        log.info("\nSaved in %s", folder.path)
    return metrics
