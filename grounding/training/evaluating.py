"""Scoring a model on whole splits, and writing the results into a run folder."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer

from grounding.evaluation import tables
from grounding.evaluation.analysis import analyse, outcomes, with_claims
from grounding.evaluation.predictions import write_predictions
from grounding.evaluation.recall import PROTOCOLS, Results
from grounding.evaluation.results import AnsweredPhoto, boxed_answers
from grounding.io.files import write_json
from grounding.runs.checkpoint import Checkpoint
from grounding.runs.folder import RunFolder
from grounding.runs.settings import Settings
from grounding.runs.writing import RunWriter, check_unused, writing
from grounding.training.datamodule import GroundingDataModule
from grounding.training.module import GroundingModule
from grounding.training.trainer import build_trainer, check_one_process, start_processes, stopping_together

log = logging.getLogger(__name__)


def evaluate(
    checkpoint: Checkpoint, settings: Settings, split: str, output_dir: Path, in_sweep: bool = False
) -> dict[str, Results]:
    """Score a trained model on one split, under `settings`, which may name other data than it was trained on."""
    folder = RunFolder(output_dir)
    trainer = build_trainer(settings, folder.path, with_callbacks=False)
    data = GroundingDataModule(settings, [split], checkpoint.card)
    checkpoint.card.check_encoders(settings)
    card = checkpoint.card._replace(settings=settings)
    module = GroundingModule(card, card.build(checkpoint.weights))
    if in_sweep:
        check_one_process(trainer)
    with stopping_together():
        if trainer.is_global_zero:
            check_unused(folder, [split])
        data.prepare(trainer.strategy.root_device, start_processes(trainer))
        with writing(folder) if trainer.is_global_zero else nullcontext(RunWriter(folder)) as writer:
            if trainer.is_global_zero:
                writer.begin(settings, data.inputs, resume=False, scored=checkpoint.card)
            return score_splits(trainer, module, data, [split], writer)


def score_splits(
    trainer: Trainer, module: GroundingModule, data: GroundingDataModule, splits: Sequence[str], writer: RunWriter
) -> dict[str, Results]:
    # No limit may shrink the final denominator.
    trainer.limit_test_batches, data.trainer = 1.0, trainer
    metrics, analyses, folder = {}, {}, writer.folder
    for name in splits:
        trainer.test(module, data.evaluation_loader(name), verbose=False)
        if not trainer.is_global_zero:
            continue
        metrics[name], analyses[name] = module.results, write_results(folder, name, module.answered, module.results)
    if trainer.is_global_zero:
        writer.finish(metrics, analyses)
        log.info("\nSaved in %s", folder.path)
    return metrics


def write_results(folder: RunFolder, split: str, answered: Sequence[AnsweredPhoto], results: Results) -> dict[str, Any]:
    """Write a split's outcomes and predictions, print its tables, and give its analysis."""
    photos, answers = [one.photo for one in answered], boxed_answers(answered)
    analysis = analyse(described := outcomes(photos, answers))
    write_json(folder.outcomes(split), with_claims(described, answered))
    for protocol in PROTOCOLS:
        ranked = [answer.ranking.ranked(protocol) for answer in answers]
        write_predictions(folder.predictions(split, protocol), photos, ranked)
    shown = tables.all_of(results, analysis)
    log.info("\nResults on %s, in percent\n\n%s", split, "\n\n".join(map(tables.as_text, shown)))
    return analysis
