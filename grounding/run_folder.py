"""The files of one run."""

import csv
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from grounding.errors import GroundingError, check_format_version, first_line
from grounding.files import decode, read_json, validated, write_whole
from grounding.settings import Settings

FORMAT_VERSION = 1


class RunFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.yaml"
        self.metrics = self.path / "metrics.json"
        self.analysis = self.path / "analysis.json"
        self.best = self.path / "checkpoints" / "best.ckpt"
        self.last = self.path / "checkpoints" / "last.ckpt"

    def predictions(self, split: str) -> Path:
        return self.path / f"{split}_predictions.json"

    def outcomes(self, split: str) -> Path:
        return self.path / f"{split}_outcomes.json"

    def check_unused(self) -> None:
        if any(path.exists() for path in (self.config, self.metrics, self.best, self.last)):
            advice = "" if self.metrics.exists() else f" An unfinished training goes on with resume={self.path}"
            raise GroundingError(f"{self.path} already holds a run. Choose another output_dir.{advice}")

    def claim(self, settings: Settings, trained_with: Settings | None = None) -> None:
        """Make the folder this run's. Of two runs that try at once, one is refused."""
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / ".lock"):
            self.check_unused()
            self.write_settings(settings, trained_with)

    def write_settings(self, settings: Settings, trained_with: Settings | None = None) -> None:
        content = {"format_version": FORMAT_VERSION, **settings.plain()}
        if trained_with:
            content["trained_with"] = trained_with.plain()
        write_whole(self.config, yaml.safe_dump(content, sort_keys=False))

    def read_settings(self) -> Settings:
        content = self._read_config()
        content.pop("trained_with", None)
        return validated(Settings, content, self.config)

    def read_training_settings(self) -> Settings | None:
        """In the folder of an evaluation, the settings of the checkpoint that it scored."""
        content = self._read_config().get("trained_with")
        return validated(Settings, content, self.config) if content else None

    def _read_config(self) -> dict[str, Any]:
        if not self.config.is_file():
            raise GroundingError(f"{self.path} is not a run folder: it has no config.yaml.")
        try:
            content = dict(yaml.safe_load(decode(self.config.read_bytes(), self.config)))
        except (yaml.YAMLError, TypeError, ValueError) as error:
            raise GroundingError(f"{self.config} is not a run's settings: {first_line(error)}") from None
        check_format_version(content.pop("format_version", None), FORMAT_VERSION, f"The run {self.path}")
        return content

    def read_outcomes(self, split: str) -> list[dict[str, Any]]:
        if not self.outcomes(split).is_file():
            raise GroundingError(f"{self.path} has no results for {split}. Finish the run, or evaluate that split.")
        return read_json(self.outcomes(split))

    def read_curves(self) -> dict[str, list[tuple[int, float]]]:
        """Each logged value by step. A resumed run has a log for each start, and the later log wins."""
        curves: dict[str, dict[int, float]] = {}
        logs = sorted(self.path.glob("logs/version_*/metrics.csv"), key=lambda log: int(log.parent.name.split("_")[1]))
        for log in logs:
            for row in csv.DictReader(log.read_text().splitlines()):
                for name, value in row.items():
                    if value and row["step"] and name not in ("step", "epoch"):
                        curves.setdefault(name, {})[int(row["step"])] = float(value)
        return {name: sorted(points.items()) for name, points in curves.items()}
