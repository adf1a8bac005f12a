"""The files of one run, and reading them. `writing.py` alone decides what may be written."""

import csv
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from grounding.errors import GroundingError, first_line
from grounding.io.files import decode, read_derived, read_json, user_path
from grounding.runs.migrations import stored_settings
from grounding.runs.settings import Settings


class RunFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = user_path(path)
        self.config = self.path / "config.yaml"
        self.provenance = self.path / "provenance.json"
        self.metrics = self.path / "metrics.json"
        self.analysis = self.path / "analysis.json"
        self.report = self.path / "report.html"
        self.best = self.path / "checkpoints" / "best.ckpt"
        self.last = self.path / "checkpoints" / "last.ckpt"

    def predictions(self, split: str, protocol: str = "merged") -> Path:
        return self.path / f"{split}{'' if protocol == 'merged' else '_any'}_predictions.json"

    def outcomes(self, split: str) -> Path:
        return self.path / f"{split}_outcomes.json"

    def detections(self, split: str) -> Path:
        return self.path / f"{split}_detections.json"

    def results_of(self, splits: Iterable[str]) -> list[Path]:
        kinds = (self.predictions, partial(self.predictions, protocol="any"), self.outcomes, self.detections)
        return [kind(split) for split in splits for kind in kinds]

    def has_report(self) -> bool:
        """Whether report.html is a page that report.py wrote, and not a user's own."""
        return self.report.is_file() and b"<title>Grounding report</title>" in self.report.read_bytes()[:1000]

    def holds_a_run(self) -> bool:
        return any(path.exists() for path in (self.config, self.metrics, self.best, self.last))

    def read_settings(self) -> Settings:
        version, content = self._read_config()
        content.pop("trained_with", None)
        return stored_settings(content, version, f"The run {self.path}", self._has_detections())

    def _has_detections(self) -> bool:
        return "learning" in read_derived(self.analysis) or any(self.path.glob("*_detections.json"))

    def read_training_settings(self) -> Settings | None:
        """In the folder of an evaluation, the settings of the checkpoint that it scored."""
        version, content = self._read_config()
        trained_with = content.get("trained_with")
        return stored_settings(trained_with, version, f"The run {self.path}") if trained_with else None

    def _read_config(self) -> tuple[object, dict[str, Any]]:
        if not self.config.is_file():
            raise GroundingError(f"{self.path} is not a run folder: it has no config.yaml.")
        try:
            content = dict(yaml.safe_load(decode(self.config.read_bytes(), self.config)))
        except (yaml.YAMLError, TypeError, ValueError) as error:
            raise GroundingError(f"{self.config} is not a run's settings: {first_line(error)}") from None
        return content.pop("format_version", None), content

    def read_provenance(self) -> dict[str, Any]:
        """Empty for a folder of format version 1."""
        return read_derived(self.provenance)

    def read_outcomes(self, split: str) -> list[dict[str, Any]]:
        # metrics.json is written last and removed first, so it vouches for the other results.
        if not (self.metrics.is_file() and self.outcomes(split).is_file()):
            raise GroundingError(f"{self.path} has no results for {split}. Finish the run, or evaluate that split.")
        return read_json(self.outcomes(split))

    def read_curves(self) -> dict[str, list[tuple[int, float]]]:
        """Each logged value by step. A resumed run has a log for each start, and the later log wins."""
        curves: dict[str, dict[int, float]] = {}
        logs = [log for log in self.path.glob("logs/*/metrics.csv") if re.fullmatch(r"version_\d+", log.parent.name)]
        for log in sorted(logs, key=lambda log: int(log.parent.name.removeprefix("version_"))):
            # A kill may have cut the last line short.
            whole_lines = log.read_text(errors="replace").replace("\0", "").split("\n")[:-1]
            for row in csv.DictReader(whole_lines):
                for name, value in row.items():
                    if name and value and row.get("step") and name not in ("step", "epoch"):
                        curves.setdefault(name, {})[int(row["step"])] = float(value)
        return {name: sorted(points.items()) for name, points in curves.items()}
