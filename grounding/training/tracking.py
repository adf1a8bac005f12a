"""The run in Weights & Biases."""

import glob
import logging
import os
import re
import shlex
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import wandb
from pytorch_lightning.loggers import CSVLogger, Logger, WandbLogger

from grounding.errors import GroundingError, first_line
from grounding.runs.folder import RunFolder
from grounding.runs.settings import Settings

log = logging.getLogger(__name__)

_ROWS_A_START = 10_000_000


def check_tracking(settings: Settings) -> None:
    """Fail before the slow work, and not after it, if W&B would refuse the run."""
    logger = settings.logger
    try:
        wandb.Settings(project=logger.project, run_id=logger.id, run_tags=tuple(logger.tags or ()))
    except (wandb.Error, ValueError) as error:
        raise GroundingError(f"W&B refuses the logger settings: {' '.join(str(error).split())[:300]}") from None
    if settings.logger.mode == "online":
        try:
            logged_in = wandb.login()
        except wandb.Error as error:
            raise _cannot_start(error) from None
        if not logged_in:
            raise _cannot_start(wandb.Error("You are not logged in."))


def _cannot_start(error: Exception) -> GroundingError:
    return GroundingError(f"W&B cannot start: {first_line(error)} Run `wandb login`, or set logger.mode=offline.")


def with_run_id(settings: Settings) -> Settings:
    settings = settings.model_copy(deep=True)
    settings.logger.id = settings.logger.id or uuid.uuid4().hex[:12]
    return settings


@contextmanager
def loggers_of(settings: Settings, folder: RunFolder, is_first: bool = True) -> Iterator[list[Logger]]:
    """The CSV log, and in the first process W&B."""
    table = CSVLogger(folder.path, name="logs")
    if not is_first or settings.logger.mode == "disabled":
        yield [table]
        return
    with tracked(settings, folder) as tracker:
        yield [table, tracker]


@contextmanager
def tracked(settings: Settings, folder: RunFolder) -> Iterator[WandbLogger]:
    """One W&B run, finished on the way out so that the jobs of a sweep stay apart."""
    logger, online = settings.logger, settings.logger.mode == "online"
    if not online:
        os.environ["WANDB_ERROR_REPORTING"] = "false"
    starts = folder.read_provenance()["starts"]
    home = Path(os.environ.get("WANDB_DIR", folder.path))
    try:
        run = wandb.init(
            **logger.model_dump(include={"mode", "project", "entity", "name", "group", "tags", "id"}),
            dir=home,
            # Offline too: the flag is stored, and tells the server at sync time to append a later start.
            resume="allow",
            config=settings.plain() | {"provenance": starts[-1]},
            allow_val_change=True,
            settings=wandb.Settings() if online else wandb.Settings(x_disable_stats=True, silent=True, console="off"),
        )
    except wandb.Error as error:
        raise _cannot_start(error) from None
    try:
        run.define_metric("*", step_metric="trainer/global_step", step_sync=True)
        if not online and len(starts) > 1:
            # Offline, W&B cannot learn where its own row count stood, and its server drops rows that go backwards.
            run.log({}, step=_ROWS_A_START * (len(starts) - 1), commit=False)
        yield WandbLogger(experiment=run)
        if logger.keep_checkpoint and online:
            run.log_artifact(
                str(folder.best), name=re.sub(r"[^\w.-]", "-", f"model-{run.id}", flags=re.ASCII), type="model"
            )
    except BaseException:
        run.finish(exit_code=1)
        raise
    run.finish()
    if not online:
        parts = sorted(
            path.parent for path in home.absolute().glob(f"wandb/offline-run-*/run-{glob.escape(run.id)}.wandb")
        )
        log.info("To upload it to W&B: %s", shlex.join(["wandb", "sync", *map(str, parts)]))
