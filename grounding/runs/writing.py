"""The one way into a run folder, which keeps its rule.

- One process writes it at a time.
- Its results belong to the settings and the weights beside them: they are removed before either changes.
- Its best checkpoint is never replaced by a worse one.
"""

import logging
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from grounding.errors import GroundingError
from grounding.io.files import exclusively, write_json, write_whole
from grounding.runs.checkpoint import KEY, ModelCard, read_checkpoint
from grounding.runs.folder import RunFolder
from grounding.runs.migrations import FORMAT_VERSION, best_score_of_version_1
from grounding.runs.provenance import this_start
from grounding.runs.settings import Settings
from grounding.runs.trust import outside_classes

log = logging.getLogger(__name__)

# Where a checkpoint keeps the val Recall@1 of its own weights, if they were validated.
SCORE = "val_score"
PROGRESS = "progress"
# Where and for how long a run goes on, and what it reports. Anything else would make it another experiment.
_MAY_CHANGE = re.compile(
    r"(logger|callbacks)\..*|(data|mix\.[^.]+)\.(root|images|splits|workers)|regions\.source|cache_dir|test"
    r"|trainer\.(?!gradient_clip|accumulate_grad|limit_train|limit_val|overfit).*"
)
_OTHER_MODEL = 0.25
_MODEL_NAMES = ("encoder.name", "image_encoder.name", "regions.model")


class Progress(NamedTuple):
    """How far a last checkpoint had come: optimiser steps, whole epochs, and batches of the next epoch.

    Attributes:
        ended: the budget or a callback had asked to stop.
    """

    steps: int
    epochs: int
    batches: int
    ended: bool


def progress_of(last: Mapping[str, Any]) -> Progress:
    """A run that trains nothing saves no progress."""
    return Progress(**last[PROGRESS]) if PROGRESS in last else Progress(0, 0, 0, True)


class Inputs(NamedTuple):
    """Digests of each split's annotations and of its photos, and `EncodedPhoto.signature` of the first val photo."""

    data: Mapping[str, str]
    photos: Mapping[str, str]
    signature: Sequence[float]

    def check_against(self, earlier: Mapping[str, Any], folder: Path) -> None:
        """Paths may change when a run is resumed. What they lead to may not."""
        for split in (name for name in self.data if name.rpartition("_")[2] in ("train", "val")):
            if earlier.get("data", {}).get(split, self.data[split]) != self.data[split]:
                raise GroundingError(f"The {split} data is not what {folder} began with. Restore it, or start anew.")
            if earlier.get("photos", {}).get(split, self.photos[split]) != self.photos[split]:
                raise GroundingError(f"A {split} photo has changed since {folder} began. Restore it, or start anew.")
        before = earlier.get("signature", self.signature)
        if len(before) != len(self.signature) or math.dist(before, self.signature) > _OTHER_MODEL:
            raise GroundingError(f"The encoder or the regions are not those that {folder} began with. Restore them.")


def changed_keys(saved: Settings, settings: Settings) -> list[str]:
    before, now = saved.flat(), settings.flat()
    # A run records its revisions as it starts, so only one that both sides have can differ.
    keys = (key for key in before | now if not key.startswith("revisions.") or (key in before and key in now))
    return [key for key in keys if before.get(key) != now.get(key)]


def _fixed_changes(saved: Settings, settings: Settings) -> list[str]:
    def moved(key: str) -> bool:
        return key in _MODEL_NAMES and any(Path(one.flat()[key] or "").is_absolute() for one in (saved, settings))

    return [key for key in changed_keys(saved, settings) if not _MAY_CHANGE.fullmatch(key) and not moved(key)]


def was_requeued(folder: RunFolder, settings: Settings) -> bool:
    """Whether SLURM has started the command that made this folder once more."""
    job, starts = os.environ.get("SLURM_JOB_ID"), folder.read_provenance().get("starts", [])
    # Within one allocation, the same command may also be typed again after the code has been edited.
    code = this_start(outside_classes(settings))["code"]
    again = os.environ.get("SLURM_RESTART_COUNT", "0") != "0" or any(
        (job, code) == (one["slurm_job"], one["code"]) for one in starts
    )
    if not (job and again and folder.config.is_file()) or folder.read_training_settings():
        return False
    return set(changed_keys(folder.read_settings(), settings)) <= {"logger.id", "logger.group"}


def check_unused(folder: RunFolder, splits: Sequence[str]) -> None:
    """`splits` are those that the run will score."""
    if folder.holds_a_run():
        advice = "" if folder.metrics.exists() else f" An unfinished training goes on with resume={folder.path}"
        raise GroundingError(f"{folder.path} already holds a run. Choose another output_dir.{advice}")
    for path in (folder.provenance, folder.analysis, *folder.results_of(splits)):
        if path.exists():
            raise GroundingError(f"{path} is not this run's, and would be replaced. Choose another output_dir.")


def check_same_experiment(folder: RunFolder, stored: Settings, settings: Settings) -> None:
    budget = [key for key in changed_keys(stored, settings) if key.startswith("trainer.max_")]
    if changes := _fixed_changes(stored, settings) + budget:
        raise GroundingError(f"{folder.path} was run with another {', '.join(changes)}. Choose another folder.")


def check_resumable(folder: RunFolder, settings: Settings, last: Mapping[str, Any] | None) -> None:
    """`last` is the content of last.ckpt. It is the judge of what was trained, since config.yaml can be edited."""
    if folder.read_training_settings():
        raise GroundingError(f"{folder.path} holds an evaluation. Resume the run that trained its checkpoint.")
    trained = ModelCard.from_plain(last[KEY], folder.last).settings if last else folder.read_settings()
    if fixed := _fixed_changes(trained, settings):
        raise GroundingError(
            f"{', '.join(fixed)} cannot change when a run is resumed. Leave that as it was, start a new run from this "
            f"one with init={folder.best}, or decode it another way with evaluate.py."
        )
    if last:
        done, budget = progress_of(last), settings.trainer
        if 0 <= budget.max_steps < done.steps or 0 <= budget.max_epochs < done.epochs:
            raise GroundingError(
                f"{folder.path} has already trained for {done.epochs} epochs and {done.steps} steps, "
                "so its budget cannot be lower than that."
            )
        return
    # A run that is killed in its first epoch has a best and no last, and loses little by starting again.
    best = read_checkpoint(folder.best) if folder.best.is_file() else None
    if folder.metrics.exists() or (best and (best["epoch"] > 0 or SCORE not in best)):
        raise GroundingError(
            f"{folder.last} is gone, so this run cannot go on. Restore it, or start a new run with init={folder.best}"
        )


class RunWriter:
    """A run folder that this process has to itself."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.best_score = -math.inf

    def begin(self, settings: Settings, inputs: Inputs, resume: bool, scored: ModelCard | None = None) -> None:
        """Record what is about to run. With `resume`, `check_resumable` must have passed.

        Args:
            scored: in an evaluation, the card of its checkpoint.
        """
        folder = self.folder
        if not resume:
            check_unused(folder, [split for split in inputs.data if scored or split != "train"])
        earlier = folder.read_provenance() if resume else {}
        inputs.check_against(earlier, folder.path)
        if resume and folder.best.is_file():
            self.best_score = self._stored_best_score()
        elif resume and folder.last.is_file():
            log.warning("%s is gone, so the best is chosen among the weights from here on.", folder.best)
        if resume:
            self._remove_results(earlier)

        content = {"format_version": FORMAT_VERSION, **settings.plain()}
        if scored:
            content["trained_with"] = scored.settings.plain()
        start = this_start(outside_classes(settings))
        starts = [*earlier.get("starts", []), start | ({"trained_by": scored.code} if scored else {})]
        write_whole(folder.config, yaml.safe_dump(content, sort_keys=False))
        write_json(folder.provenance, inputs._asdict() | {"starts": starts}, indent=1)

    def _stored_best_score(self) -> float:
        best = read_checkpoint(self.folder.best)
        if SCORE not in best:
            return best_score_of_version_1(read_checkpoint(self.folder.last))
        return -math.inf if best[SCORE] is None else best[SCORE]

    def _remove_results(self, provenance: Mapping[str, Any]) -> None:
        folder = self.folder
        # Format version 1 has no provenance. Only names that the folder itself lists are removed.
        splits = [split for split in provenance.get("data", ["val", "test"]) if split != "train"]
        results = (folder.metrics, folder.analysis, *folder.results_of(splits), *[folder.report] * folder.has_report())
        if gone := [path for path in results if path in set(folder.path.iterdir())]:
            log.info("Removing the results so far: %s", ", ".join(path.name for path in gone))
        for path in gone:
            path.unlink()

    def improves(self, score: float | None) -> bool:
        """Weights with no score stand in only until some have one."""
        return self.best_score == -math.inf if score is None else score > self.best_score

    def offer_as_best(self, score: float | None, save: Callable[[Path], None]) -> None:
        if self.improves(score):
            save(self.folder.best)
            self.best_score = -math.inf if score is None else score

    def finish(self, metrics: Mapping[str, Any], analyses: Mapping[str, Any]) -> None:
        write_json(self.folder.analysis, analyses, indent=1)
        write_json(self.folder.metrics, metrics, indent=1)


@contextmanager
def writing(folder: RunFolder) -> Iterator[RunWriter]:
    with exclusively(folder.path):
        yield RunWriter(folder)
