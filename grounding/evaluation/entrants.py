"""What is compared: our runs and other systems' prediction files, grouped into rows of repeats."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from grounding.errors import GroundingError
from grounding.evaluation.intervals import Tally, tally_of
from grounding.evaluation.predictions import protocol_note, read_predictions
from grounding.evaluation.recall import PROTOCOLS
from grounding.io.files import digest, read_json
from grounding.runs.folder import RunFolder
from grounding.runs.settings import TARGET_RULES
from grounding.structures.records import Caption, Photo, Phrase

# Runs that differ only in these are repeats of one setting.
_INCIDENTAL = re.compile(
    r"package|seed|test|cache_dir|logger\..*|data\.workers|trainer\.(accelerator|enable_progress_bar|log_every_n_steps|profiler.*)"
)


class Entrant(NamedTuple):
    """`settings` is empty for a prediction file. `data` and `training_data` are digests of the annotations."""

    path: Path
    settings: dict[str, str]
    data: str
    tally: Tally
    training_data: str | None = None


def find_entrants(paths: Sequence[Path]) -> list[Path]:
    """Each path's run or file, or the jobs of a sweep's folder in their order."""
    found = []
    for path in paths:
        jobs = [] if RunFolder(path).config.is_file() else [config.parent for config in path.glob("*/config.yaml")]
        found += sorted(jobs, key=lambda job: (len(job.name), job.name)) or [path]
    return list({path.resolve(): path for path in found}.values())


def _identity(photos: Sequence[Photo]) -> str:
    gold = {
        photo.id: [(one.span, np.array(one.boxes, float).tolist()) for one in photo.phrases if one.boxes]
        for photo in photos
    }
    return digest({name: own for name, own in gold.items() if own})


def _photos_of(run: RunFolder, split: str) -> list[Photo]:
    """The annotations, as the run recorded them."""
    outcomes, numbers = (
        run.read_outcomes(split),
        (record["sentence_id"] for record in read_json(run.predictions(split))),
    )

    def caption(fields: dict) -> Caption:
        phrases = (Phrase(tuple(one["span"]), tuple(map(tuple, one["gold"]))) for one in fields["phrases"])
        return Caption(next(numbers), fields["text"], tuple(phrases))

    return [
        Photo(one["id"], one["file"], one["size"][0], one["size"][1], tuple(map(caption, one["captions"])))
        for one in outcomes
    ]


def _described(run: RunFolder) -> dict[str, str]:
    """A run's settings and code. Where an evaluation changed a setting, the value in training stands before it."""
    used = run.read_settings()
    now, then = (settings.flat() for settings in (used, run.read_training_settings() or used))
    described = {
        key: str(value) if then.get(key) == value else f"{then.get(key)}->{value}" for key, value in now.items()
    }
    starts = run.read_provenance().get("starts", [])
    codes = (
        code or "unrecorded" for start in starts for code in (start.get("trained_by", start["code"]), start["code"])
    )
    package = "+".join(dict.fromkeys(start.get("package", start["code"]) for start in starts))
    return described | {"code": "+".join(dict.fromkeys(codes)) or "unrecorded", "package": package}


def _from_run(run: RunFolder, split: str) -> Entrant:
    settings, photos = _described(run), sorted(run.read_outcomes(split), key=lambda photo: photo["id"])
    by_image = [[phrase for caption in photo["captions"] for phrase in caption["phrases"]] for photo in photos]
    hits = [[sum(phrase[protocol] == "hit" for phrase in own) for own in by_image] for protocol in PROTOCOLS]
    gold = {
        photo["id"]: [(one["span"], np.array(one["gold"], float).tolist()) for one in own]
        for photo, own in zip(photos, by_image, strict=True)
    }
    tally = Tally(np.array(list(map(len, by_image))), np.array(hits))
    return Entrant(run.path, settings, digest(gold), tally, run.read_provenance().get("data", {}).get("train"))


def read_entrants(paths: Sequence[Path], split: str, photos: Sequence[Photo] | None = None) -> list[Entrant]:
    """Prediction files are scored against `photos`, or else against the annotations that the first run recorded."""
    runs = {path: _from_run(RunFolder(path), split) for path in paths if not path.is_file()}
    if photos is None and len(runs) < len(paths):
        if not runs:
            raise GroundingError(
                "Prediction files need annotations to be scored by. Add one of our runs, or --root DIR."
            )
        photos = _photos_of(RunFolder(next(iter(runs))), split)
    known = photos or []
    entrants = [
        runs.get(path) or Entrant(path, {}, _identity(known), tally_of(known, read_predictions(path, known)))
        for path in paths
    ]
    for other in entrants:
        if other.data != entrants[0].data:
            raise GroundingError(
                f"{entrants[0].path} and {other.path} have different {split} data, so they cannot be paired."
            )
    return entrants


def varying_keys(entrants: Sequence[Entrant]) -> list[str]:
    described = [entrant.settings for entrant in entrants if entrant.settings]
    keys = dict.fromkeys(key for own in described for key in own if not _INCIDENTAL.fullmatch(key))
    varying = [key for key in keys if len({own.get(key) for own in described}) > 1]
    # `model.labels` is the short name of our two target rules, and says nothing of a user's.
    rules = {own.get("targets._target_") for own in described}
    varying = [
        key for key in varying if key != ("targets._target_" if rules <= {*TARGET_RULES.values()} else "model.labels")
    ]
    # The code of a run includes its user's classes, so it differs wherever those do.
    classes = [key for key in varying if key.endswith("._target_")]
    if (
        len({tuple(own.get(key) for key in (*classes, "code")) for own in described})
        == len({tuple(own.get(key) for key in classes) for own in described})
        and len({own["package"] for own in described}) <= 1
    ):
        varying = [key for key in varying if key != "code"]
    return varying


def _trained_on_other_data(first: Entrant, second: Entrant) -> bool:
    return len({first.training_data, second.training_data} - {None}) == 2


def in_rows(entrants: Sequence[Entrant]) -> tuple[dict[str, list[Entrant]], list[str]]:
    """By the settings in which they differ, with notes on whatever was not pooled."""
    keys, rows = varying_keys(entrants), dict[str, list[Entrant]]()
    notes = ["The runs were made by different code, so those are not pooled."] if "code" in keys else []
    for entrant in entrants:
        differences = " ".join(f"{key}={entrant.settings.get(key)}" for key in keys)
        name = (differences or "all runs") if entrant.settings else str(entrant.path)
        if other := next((one for one in rows.get(name, []) if _trained_on_other_data(entrant, one)), None):
            notes.append(f"{entrant.path} was trained on other data than {other.path}, so they are not pooled.")
            name = f"{differences} training data={entrant.training_data!s:.8}".strip()
        twin = next((one for one in rows.get(name, []) if one.settings["seed"] == entrant.settings["seed"]), None)
        if twin and np.array_equal(twin.tally.hits, entrant.tally.hits):
            notes.append(f"{entrant.path} is a copy of {twin.path}, or repeats it exactly, so it is not pooled.")
            continue
        if twin:
            notes.append(f"{entrant.path} has the settings and seed of {twin.path}, so they are not pooled.")
            name = str(entrant.path)
        if not entrant.settings and (note := protocol_note(entrant.path)):
            notes.append(note)
        rows.setdefault(name, []).append(entrant)
    return rows, notes
