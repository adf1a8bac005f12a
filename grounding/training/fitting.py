"""One training run from start to finish."""

import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.loggers import CSVLogger, Logger

from grounding import pipeline
from grounding.cache import Team
from grounding.checkpoint import Blueprint, load_checkpoint, read_checkpoint
from grounding.data.batching import collate
from grounding.errors import GroundingError
from grounding.evaluation.recall import Results
from grounding.model.standardised import calibrate
from grounding.run_folder import RunFolder
from grounding.settings import Settings
from grounding.training.budget import Budget
from grounding.training.checkpointing import KeepBestAndLast
from grounding.training.evaluating import score_splits
from grounding.training.loaders import evaluation_loader, training_loader
from grounding.training.module import GroundingModule, headline
from grounding.training.stopwatch import Stopwatch
from grounding.training.tracking import LogExamples, check_tracking, tracked
from grounding.training.trainer import build_trainer, start_processes

log = logging.getLogger(__name__)

_CALIBRATION_IMAGES = 48
_CEILING_IMAGES = 250


def train(settings: Settings, output_dir: Path, resume: bool = False) -> dict[str, Results]:
    """Prepare the data, train, and score the checkpoint that was best on val."""
    trainer, folder = build_trainer(settings), RunFolder(output_dir)
    if trainer.is_global_zero:
        if not resume:
            folder.check_unused()
        check_tracking(settings)
    team = start_processes(trainer)
    if team.size > 1:
        # Each process reads the clock for itself, so they disagree about a default folder.
        folder = RunFolder(trainer.strategy.broadcast(str(folder.path)))

    earlier = load_checkpoint(folder.last) if resume and folder.last.is_file() else None
    head_words = earlier[0].head_words if earlier else None
    prepared = pipeline.prepare(settings, settings.split_names, head_words, trainer.strategy.root_device, team)
    pipeline.report_ceiling("val", prepared.splits["val"], _CEILING_IMAGES)
    if settings.logger.id is None:
        settings = settings.model_copy(deep=True)
        settings.logger.id = uuid.uuid4().hex[:12]
    if earlier:
        earlier[0].check_regions(settings.regions.kind)
        earlier[0].check_sizes(prepared.sizes)

    torch.manual_seed(settings.seed)
    blueprint = Blueprint(settings, prepared.sizes, prepared.head_words)
    module = GroundingModule(blueprint, blueprint.build(earlier[1] if earlier else None))
    if team.rank == 0:
        (folder.write_settings if resume else folder.claim)(settings)
        log.info("Run folder: %s", folder.path)
    with _loggers(settings, folder, team) as loggers:
        trainer.loggers = loggers
        if settings.trains:
            _fit(trainer, module, prepared, folder, team, resume=earlier is not None)
            module.model.load_state_dict(load_checkpoint(folder.best)[1])
        else:
            trainer.strategy.connect(module)
            for path in (folder.best, folder.last):
                trainer.save_checkpoint(path, weights_only=True)
        trainer.loggers = []
        scored = {name: examples for name, examples in prepared.splits.items() if name != "train"}
        metrics = score_splits(trainer, module, scored, folder, team)
        for logger in loggers:
            for name, results in metrics.items():
                logger.log_metrics(headline(results, f"best/{name}"), trainer.global_step)
            logger.save()
    return metrics


@contextmanager
def _loggers(settings: Settings, folder: RunFolder, team: Team) -> Iterator[list[Logger]]:
    table = CSVLogger(folder.path, name="logs")
    if team.rank > 0 or settings.logger.mode == "disabled":
        yield [table]
        return
    with tracked(settings, folder) as tracker:
        yield [table, tracker]


@contextmanager
def _noting_a_stop(folder: RunFolder) -> Iterator[None]:
    """Lightning turns SIGTERM and Ctrl-C into silent exits, the first with status 0."""
    try:
        yield
    except SystemExit:
        raise GroundingError(f"Training was stopped. Go on with it: resume={folder.path}") from None


def _fit(
    trainer: Trainer, module: GroundingModule, prepared: pipeline.Prepared, folder: RunFolder, team: Team, resume: bool
) -> None:
    settings, splits = module.settings, prepared.splits
    budget, epoch = Budget(settings.trainer), 0
    if resume:
        last = read_checkpoint(folder.last)
        if budget.is_spent(last["global_step"], epoch := last["epoch"] + 1):
            return
    else:
        spaced = range(0, len(splits["train"]), max(len(splits["train"]) // _CALIBRATION_IMAGES, 1))
        calibrate(module.model, collate([splits["train"][index] for index in spaced[:_CALIBRATION_IMAGES]]))
    pinned = trainer.strategy.root_device.type == "cuda"
    trainer.callbacks += [  # type: ignore[attr-defined]
        budget,
        Stopwatch(),
        LogExamples(prepared.corpus.images, settings.logger.examples),
        KeepBestAndLast(folder, settings.protocol),
    ]
    module.expect(splits["val"].photos)
    with _noting_a_stop(folder):
        trainer.fit(
            module,
            training_loader(splits["train"], settings, team, pinned, epoch),
            evaluation_loader(splits["val"], settings, team, pinned),
            ckpt_path=folder.last if resume else None,
            weights_only=True,
        )
