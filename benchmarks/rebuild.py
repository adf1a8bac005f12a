"""Train everything in grounding/weights from scratch, into OUTPUT/weights. Run it again to go on after a stop."""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.subsets import LISTS, coco_subset, flickr_photos
from grounding.cli.console import console
from grounding.errors import GroundingError
from grounding.io.files import read_json, user_path
from grounding.runs.configuration import compose_settings, path_override
from grounding.runs.folder import RunFolder
from grounding.runs.parts import has_detector
from grounding.runs.writing import check_same_experiment
from grounding.training.trainer import build_trainer

_REPOSITORY = Path(__file__).resolve().parents[1]
# The chunker holds all its captions in memory.
_MOST_TEXT_PHOTOS = 5500


def _run(script: str, *arguments: object, one_thread: bool = False) -> None:
    """With one thread, sums keep one order, so the weights do not depend on the number of cores."""
    words = [str(_REPOSITORY / script), *map(str, arguments)]
    print("$ python", shlex.join(words), flush=True)
    if subprocess.call([sys.executable, *words], env=os.environ | ({"OMP_NUM_THREADS": "1"} if one_thread else {})):
        raise GroundingError(f"{script} stopped; its message is above. Run this command again to go on.")


def _to_go_on(run: RunFolder, overrides: list[str]) -> list[str]:
    """The arguments of train.py that start a run or resume it. There are none if it is done."""
    if not run.config.exists():
        return [*overrides, path_override("output_dir", run.path)]
    stored, settings = run.read_settings(), compose_settings(*overrides)
    settings.logger.id = stored.logger.id
    check_same_experiment(run, stored, settings)
    return [] if run.metrics.exists() else [path_override("resume", run.path)]


def _text_list(splits: Path) -> Path:
    """The photos whose captions train the chunker, which needs no pixels and so may have more than train has."""
    return splits / "text.txt" if (splits / "text.txt").is_file() else splits / "train.txt"


def rebuild(output: Path, root: Path, coco: Path, splits: Path, seeds: int, jobs: int, more: list[str]) -> None:
    sizes = {split: len(flickr_photos(root, splits / f"{split}.txt")) for split in ("train", "val", "test")}
    flickr_photos(root, _text_list(splits), with_files=False)
    for split in ("train", "val"):
        coco_subset(coco, output / "coco", split, split, most=sizes[split])

    coco, weights = output / "coco", output / "weights"
    chunker, grounder = weights / "chunker.safetensors", weights / "grounder.safetensors"
    paths = {"data.root": root, "data.splits": splits, "mix.coco.root": coco, "chunker": chunker}
    overrides = ["experiment=shipped", *(path_override(key, path) for key, path in paths.items()), *more]
    settings = compose_settings(*overrides)
    device = build_trainer(settings, output, with_callbacks=False).strategy.root_device
    machine = ("--cache-dir", settings.cache, "--device", device)
    runs = [RunFolder(output / f"seed-{seed}") for seed in range(seeds)]
    waiting = [_to_go_on(run, [*overrides, f"seed={seed}"]) for seed, run in enumerate(runs)]

    if not chunker.exists():
        lists = ("--train-list", _text_list(splits), "--images", _MOST_TEXT_PHOTOS, "--val-list", splits / "val.txt")
        options = ("--root", root, "--linker", "--encoder", settings.encoder.name)
        _run("scripts/train_chunker.py", chunker, *options, *lists, *machine, one_thread=True)
    if not any(run.config.exists() for run in runs):
        _run("scripts/prepare.py", *overrides)
    with ThreadPoolExecutor(jobs) as pool:
        quiet = "trainer.enable_progress_bar=false"
        list(pool.map(lambda own: _run("train.py", *own, quiet, one_thread=True), filter(None, waiting)))
    best = report(runs)
    _run("scripts/export.py", best.best, grounder, "--overwrite")
    if has_detector(settings) and not (calibration := weights / "calibration.safetensors").exists():
        # Its settings were typed to this very command.
        _run("scripts/calibrate.py", coco, calibration, "--checkpoint", best.best, "--trust", *machine)
    print(f"{weights} has {best.path.name}, the best on val. To ship it, copy its files into grounding/weights.")


def report(runs: list[RunFolder]) -> RunFolder:
    """Print the spread over the runs, and give the one that is best on val."""
    metrics = {run.path: read_json(run.metrics) for run in runs}
    for split in ("val", "test"):
        for protocol in ("merged", "any"):
            scores = [100 * own[split][protocol]["recall@1"]["all"] for own in metrics.values() if split in own]
            spread = f"; {statistics.fmean(scores):.2f} ± {statistics.stdev(scores):.2f}" if len(scores) > 1 else ""
            print(f"{split} {protocol}-box Recall@1 by seed: {', '.join(f'{one:.2f}' for one in scores)}{spread}")
    return max(runs, key=lambda run: metrics[run.path]["val"]["merged"]["recall@1"]["all"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=user_path)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="as train.py takes them, such as trainer=gpu")
    parser.add_argument("--root", type=user_path, required=True, help="Flickr30k Entities")
    parser.add_argument(
        "--coco", type=user_path, required=True, help="COCO 2017, with annotations/, train2017/ and val2017/"
    )
    parser.add_argument(
        "--splits",
        type=user_path,
        default=LISTS / "shipped",
        help="lists that bound every step",
    )
    parser.add_argument("--seeds", type=int, default=2, help="how many whole runs to choose from (default: 2)")
    parser.add_argument("--jobs", type=int, default=2, help="how many train at once, each on one core (default: 2)")
    arguments = parser.parse_intermixed_args()
    if min(arguments.seeds, arguments.jobs) < 1:
        parser.error("--seeds and --jobs must be at least 1")
    with console():
        output, root, coco, splits = (
            getattr(arguments, name).absolute() for name in ("output", "root", "coco", "splits")
        )
        rebuild(output, root, coco, splits, arguments.seeds, arguments.jobs, arguments.overrides)


if __name__ == "__main__":
    main()
