"""One training run from start to finish."""

import logging
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer

from grounding.errors import StoppedError
from grounding.evaluation.recall import Results
from grounding.evaluation.results import headline
from grounding.runs import parts
from grounding.runs.checkpoint import Checkpoint, load_checkpoint, read_checkpoint, unpack_checkpoint
from grounding.runs.folder import RunFolder
from grounding.runs.settings import Settings
from grounding.runs.writing import (
    Progress,
    RunWriter,
    changed_keys,
    check_resumable,
    check_unused,
    progress_of,
    was_requeued,
    writing,
)
from grounding.training.callbacks.budget import Budget
from grounding.training.callbacks.checkpoints import KeepBestAndLast
from grounding.training.callbacks.preemption import Preemption, requeueing_on_signal
from grounding.training.callbacks.stopwatch import Stopwatch
from grounding.training.callbacks.wandb_examples import LogExamples
from grounding.training.datamodule import GroundingDataModule
from grounding.training.evaluating import score_splits
from grounding.training.module import GroundingModule
from grounding.training.tracking import check_tracking, loggers_of, with_run_id
from grounding.training.trainer import build_trainer, check_one_process, start_processes, stopping_together

log = logging.getLogger(__name__)

_CEILING_IMAGES = 250
_FEWEST_TO_TELL = 30


def train(
    settings: Settings, output_dir: Path, resume: bool = False, in_sweep: bool = False, start: Checkpoint | None = None
) -> dict[str, Results]:
    """Prepare the data, train, and score the checkpoint that was best on val. `start` is the checkpoint of `init`."""
    parts.check_parts(settings)
    folder = RunFolder(output_dir)
    trainer = build_trainer(settings, folder.path)
    if in_sweep:
        check_one_process(trainer)
    with stopping_together(), ExitStack() as held:
        preemption = held.enter_context(requeueing_on_signal())
        writer = last = None
        if trainer.is_global_zero:
            settings = settings.model_copy(deep=True)
            if not resume and was_requeued(folder, settings):
                log.info("SLURM has started this command again, so %s goes on.", folder.path)
                stored, resume = folder.read_settings().logger, True
                settings.logger.id, settings.logger.group = stored.id, stored.group
            check_tracking(settings)
            if resume:
                writer, last = held.enter_context(writing(folder)), _read_last(folder)
                check_resumable(folder, settings, last)
            else:
                check_unused(folder, ["val", *["test"] * settings.test])
            settings = with_run_id(settings)
        processes = start_processes(trainer)
        # Each process reads the clock for itself, so they disagree about a default folder.
        folder, settings, resume = trainer.strategy.broadcast((folder, settings, resume))

        progress = None
        if resume and (last := last or _read_last(folder)):
            start = unpack_checkpoint(last, folder.last)
            progress = _progress(last, start.card.settings, settings)
        data = GroundingDataModule(settings, start=start)
        module = GroundingModule.for_data(data, partial(data.prepare, trainer.strategy.root_device, processes))
        data.report_ceiling("val", _CEILING_IMAGES)

        if trainer.is_global_zero:
            writer = writer or held.enter_context(writing(folder))
            writer.begin(settings, data.inputs, resume)
            log.info("Run folder: %s", folder.path)
        writer = writer or RunWriter(folder)
        writer.best_score = trainer.strategy.broadcast(writer.best_score)

        with loggers_of(settings, folder, trainer.is_global_zero) as loggers:
            trainer.loggers = loggers
            _fit(trainer, module, data, writer, progress, preemption)
            trainer.loggers = []
            module.model.load_state_dict(load_checkpoint(folder.best, trust=True).weights)
            metrics = score_splits(trainer, module, data, [name for name in data.names if name != "train"], writer)
            for logger in loggers:
                for name, results in metrics.items():
                    logger.log_metrics(
                        headline(results, f"best/{name}"), max(trainer.global_step, progress.steps if progress else 0)
                    )
                logger.save()
    return metrics


def _read_last(folder: RunFolder) -> dict[str, Any] | None:
    return read_checkpoint(folder.last) if folder.last.is_file() else None


def _progress(last: dict[str, Any], earlier: Settings, settings: Settings) -> Progress:
    """A run that a callback ended stays ended, unless its budget or its callbacks have changed."""
    progress, changes = progress_of(last), changed_keys(earlier, settings)
    reopened = any(key.startswith(("trainer.max_", "callbacks.")) for key in changes)
    return progress._replace(ended=progress.ended and not reopened)


def _is_whole(start: Checkpoint | None, module: GroundingModule) -> bool:
    """A start that lacks a part of the model cannot be its best checkpoint: val might not see that part's guesses."""
    return start is not None and module.model.state_dict().keys() <= start.weights.keys()


def _offer_the_start(
    trainer: Trainer, module: GroundingModule, data: GroundingDataModule, keeper: KeepBestAndLast
) -> None:
    """Fine-tuning has to beat the weights that it began with, so the best checkpoint is never worse on val."""
    # A user's callbacks, such as early stopping, are not to see a validation that is no part of the training.
    callbacks, trainer.callbacks = trainer.callbacks, []  # type: ignore[has-type,attr-defined]
    trainer.validate(module, data, verbose=False)
    trainer.callbacks = callbacks  # type: ignore[attr-defined]
    count, recall = module.results["phrases"], 100 * (module.val_score or 0)
    log.info("Before training: val Recall@1 %.2f %s-box", recall, module.settings.protocol)
    if count < _FEWEST_TO_TELL:
        log.warning("Warning: val has %d phrases, which is too few to tell whether training helps.", count)
    keeper.offer_as_best(trainer, module.val_score)


def _fit(
    trainer: Trainer,
    module: GroundingModule,
    data: GroundingDataModule,
    writer: RunWriter,
    progress: Progress | None,
    preemption: Preemption | None,
) -> None:
    settings, folder = module.settings, writer.folder
    budget, checkpoints = Budget(settings.trainer.max_steps, settings.trainer.max_epochs), KeepBestAndLast(writer)
    if not parts.trains(settings) or (
        progress and (progress.ended or budget.is_spent(progress.steps, progress.epochs))
    ):
        trainer.strategy.connect(module)
        checkpoints.offer_as_best(trainer, None)
        if progress is None:
            trainer.save_checkpoint(folder.last, weights_only=True)
        return
    if progress:
        data.position = (progress.epochs, progress.batches)
    examples = LogExamples(Path(data.reader.images), settings.logger.examples)
    trainer.callbacks += [budget, Stopwatch(), examples, checkpoints]  # type: ignore[attr-defined]
    if preemption:
        preemption.checkpoints = checkpoints
        trainer.callbacks.append(preemption)  # type: ignore[attr-defined]
    try:
        if progress is None and _is_whole(data.start, module) and settings.trainer.limit_val_batches:
            _offer_the_start(trainer, module, data, checkpoints)
        trainer.fit(module, data, ckpt_path=folder.last if progress else None, weights_only=True)
    except SystemExit:
        # Lightning turns SIGTERM and Ctrl-C into silent exits, the first with status 0.
        raise StoppedError(f"Training was stopped. Go on with it: resume={folder.path}") from None
