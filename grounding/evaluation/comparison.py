"""Which differences between runs are real: means over seeds, and paired bootstrap intervals over images."""

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from grounding.errors import GroundingError
from grounding.evaluation.recall import PROTOCOLS
from grounding.files import digest
from grounding.run_folder import RunFolder

_RESAMPLES = 10_000
# Runs that differ only in these are repeats of one setting.
_INCIDENTAL = re.compile(
    r"seed|test|cache_dir|logger\..*|data\.workers|trainer\.(accelerator|enable_progress_bar|log_every_n_steps)"
)


def find_runs(paths: Sequence[Path]) -> list[RunFolder]:
    """Each path's run, or the jobs of a sweep's folder in their order."""
    found = []
    for path in paths:
        jobs = [] if RunFolder(path).config.is_file() else [config.parent for config in path.glob("*/config.yaml")]
        found += sorted(jobs, key=lambda job: (len(job.name), job.name)) or [path]
    return [RunFolder(path) for path in {path.resolve(): path for path in found}.values()]


def compare(runs: Sequence[RunFolder], split: str) -> dict[str, Any]:
    """Recall@1 of each setting, and each later setting less each earlier one. Values are fractions."""
    names = _setting_names(runs)
    tallies = [_tally(run, split) for run in runs]
    for run, (identity, _, _) in zip(runs, tallies, strict=True):
        if identity != tallies[0][0]:
            raise GroundingError(
                f"{runs[0].path} and {run.path} have different {split} data, so they cannot be paired."
            )
    phrases = tallies[0][1]
    members = defaultdict(list)
    for index, name in enumerate(names):
        members[name].append(index)
    # [runs, protocols, images]
    hits = {name: np.stack([tallies[index][2] for index in own]) for name, own in members.items()}
    draws = np.random.default_rng(0).multinomial(len(phrases), np.full(len(phrases), 1 / len(phrases)), _RESAMPLES)
    resampled = {name: own.mean(0) @ draws.T / (draws @ phrases) for name, own in hits.items()}
    recalls = {name: own.sum(2) / phrases.sum() for name, own in hits.items()}

    def summary(values: np.ndarray) -> dict[str, float | None]:
        return {"mean": float(values.mean()), "std": float(values.std(ddof=1)) if len(values) > 1 else None}

    def difference(later: str, earlier: str, column: int) -> dict[str, Any]:
        interval = np.quantile(resampled[later][column] - resampled[earlier][column], [0.025, 0.975])
        mean = recalls[later][:, column].mean() - recalls[earlier][:, column].mean()
        return {"difference": float(mean), "interval": interval.tolist()}

    return {
        "split": split,
        "images": len(phrases),
        "phrases": int(phrases.sum()),
        "settings": [
            {"name": name, "runs": [str(runs[index].path) for index in own]}
            | {protocol: summary(recalls[name][:, column]) for column, protocol in enumerate(PROTOCOLS)}
            for name, own in members.items()
        ],
        "differences": [
            {"setting": later, "baseline": earlier}
            | {protocol: difference(later, earlier, column) for column, protocol in enumerate(PROTOCOLS)}
            for earlier, later in itertools.combinations(members, 2)
        ],
    }


def _tally(run: RunFolder, split: str) -> tuple[str, np.ndarray, np.ndarray]:
    """A digest of the split's data, each image's phrases, and its [protocols, images] hits."""
    by_image = {
        photo["id"]: [phrase for caption in photo["captions"] for phrase in caption["phrases"]]
        for photo in sorted(run.read_outcomes(split), key=lambda photo: photo["id"])
    }
    identity = digest({name: [(phrase["span"], phrase["gold"]) for phrase in own] for name, own in by_image.items()})
    hits = [[sum(phrase[protocol] == "hit" for phrase in own) for own in by_image.values()] for protocol in PROTOCOLS]
    return identity, np.array([len(own) for own in by_image.values()]), np.array(hits)


def _flat(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in values.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: str(value)}
    return flat


def _described(run: RunFolder) -> dict[str, str]:
    """A run's settings. Where an evaluation changed one, the value in training stands before it."""
    used = run.read_settings()
    now, then = (_flat(settings.plain()) for settings in (used, run.read_training_settings() or used))
    return {key: value if then.get(key) == value else f"{then.get(key)}->{value}" for key, value in now.items()}


def _setting_names(runs: Sequence[RunFolder]) -> list[str]:
    """Name each run by the settings in which the runs differ."""
    settings = [_described(run) for run in runs]
    keys = dict.fromkeys(key for own in settings for key in own if not _INCIDENTAL.fullmatch(key))
    varying = [key for key in keys if len({own.get(key) for own in settings}) > 1]
    return [" ".join(f"{key}={own.get(key)}" for key in varying) or "all runs" for own in settings]


def as_tables(comparison: Mapping[str, Any], style: str) -> str:
    """In percent, as "markdown" or "latex"."""
    latex = style == "latex"

    def table(rows: list[list[str]], header: list[str]) -> str:
        if not latex:
            rows = [[re.sub(r"([\\|<*`\[])", r"\\\1", row[0]), *row[1:]] for row in rows]
        return tabulate(rows, header, "latex_booktabs" if latex else "github", disable_numparse=True)

    def mean(values: Mapping[str, Any]) -> str:
        return f"{100 * values['mean']:.2f}" + ("" if values["std"] is None else f" ± {100 * values['std']:.2f}")

    def interval(values: Mapping[str, Any]) -> str:
        low, high = values["interval"]
        return f"{100 * values['difference']:+.2f} ({100 * low:+.2f}, {100 * high:+.2f})"

    numbers = {setting["name"]: number for number, setting in enumerate(comparison["settings"], 1)}
    columns = [f"{protocol}-box" for protocol in PROTOCOLS]
    note = (
        f"Recall@1 on {comparison['split']} ({comparison['images']:,} images, {comparison['phrases']:,} phrases): "
        "mean and standard deviation over runs, and differences with 95% paired bootstrap intervals over images."
    )
    settings = [
        [f"({numbers[one['name']]}) {one['name']}", str(len(one["runs"])), *(mean(one[name]) for name in PROTOCOLS)]
        for one in comparison["settings"]
    ]
    differences = [
        [f"({numbers[one['setting']]}) - ({numbers[one['baseline']]})", *(interval(one[name]) for name in PROTOCOLS)]
        for one in comparison["differences"]
    ]
    parts = [("% " if latex else "") + note, table(settings, ["setting", "runs", *columns])]
    if differences:
        parts.append(table(differences, ["difference", *columns]))
    text = "\n\n".join(parts)
    return text.replace("±", r"$\pm$") if latex else text
