"""The paper's experiments: which runs they need, and running those that are not done."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.paper_table import CONTEXTS, MODELS, SMOOTHED, paper_table
from grounding.data.collating import match_gold
from grounding.io.files import BusyError, exclusively
from grounding.io.own_files import write_own
from grounding.runs.checkpoint import load_checkpoint
from grounding.runs.configuration import compose_settings
from grounding.runs.folder import RunFolder
from grounding.runs.writing import check_same_experiment
from grounding.structures.boxes import HIT_IOU
from grounding.training.datamodule import GroundingDataModule
from grounding.training.evaluating import evaluate
from grounding.training.fitting import train


def reproduce(output: Path, overrides: Sequence[str], seeds: int, context_seeds: int) -> None:
    """Each seed's runs come before the next seed's. The last process to finish writes the table."""
    plan = [(name, seed) for seed in range(seeds) for name in MODELS]
    plan = sorted(plan + [(name, seed) for seed in range(context_seeds) for name in CONTEXTS], key=lambda job: job[1])
    for name, seed in plan:
        train_once(output, name, seed, [*overrides, *(MODELS | CONTEXTS)[name].split()])
    runs = {name: [output / name / str(seed) for own, seed in plan if own == name] for name, _ in plan}
    if not all(RunFolder(path).metrics.exists() for paths in runs.values() for path in paths):
        return
    data = GroundingDataModule(RunFolder(runs["SL"][0]).read_settings())
    data.prepare()
    for split in data.names[1:]:
        smoothed = [
            _smoothed(RunFolder(path), split, output / SMOOTHED / f"{path.name}-{split}") for path in runs["SL-CCRF"]
        ]
        for style, suffix in (("markdown", "md"), ("latex", "tex")):
            table = paper_table(runs | {SMOOTHED: smoothed}, split, hit_counts(data, split), style)
            write_own(output / f"{split}_table.{suffix}", table + "\n", "reproduce.py")
        print(f"Wrote {output / split}_table.md and .tex")


def train_once(output: Path, name: str, seed: int, overrides: Sequence[str]) -> None:
    """Into OUTPUT/NAME/SEED, unless that is done or another process has it. The default model is paper_small."""
    model = [] if any(one.startswith("model=") for one in overrides) else ["model=paper_small"]
    settings = compose_settings(*model, *overrides, f"seed={seed}", in_sweep=True)
    try:
        with exclusively(output / "claims" / f"{name}-{seed}"):
            folder = RunFolder(output / name / str(seed))
            if folder.config.exists():
                stored = folder.read_settings()
                settings.logger.id = stored.logger.id
                check_same_experiment(folder, stored, settings)
            if not folder.metrics.exists():
                print(f"\n{name}, seed {seed}", flush=True)
                train(settings, folder.path, resume=folder.config.exists())
    except BusyError:
        print(f"{name}, seed {seed}, is with another process.")


def _smoothed(run: RunFolder, split: str, output: Path) -> Path:
    if not RunFolder(output).metrics.exists():
        # Its settings were typed to this very command.
        checkpoint = load_checkpoint(run.best, trust=True)
        settings = checkpoint.card.settings.model_copy(deep=True)
        settings.model.decoder = "smoothing"
        evaluate(checkpoint, settings, split, output)
    return output


def hit_counts(data: GroundingDataModule, split: str) -> dict[str, np.ndarray]:
    """By image id, how many candidates hit each phrase's merged box."""
    counts = {}
    for photo, _, _, candidates, _ in map(data.splits[split].__getitem__, range(len(data.splits[split]))):
        hits = (match_gold([photo], candidates, "merged").iou >= HIT_IOU).sum(1)
        counts[photo.id] = hits.numpy()[[bool(phrase.boxes) for phrase in photo.phrases]]
    return counts
