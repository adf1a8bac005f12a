"""Time our code beside plain baselines, after checking that they agree. Run it on a quiet machine."""

import argparse
import importlib.util
import platform
from collections.abc import Iterator
from pathlib import Path

from grounding.cli.console import console
from grounding.errors import GroundingError

# Growth comes first: memory that another part had freed would spare only its smaller sizes their page faults.
_PARTS = ("growth", "crf", "extraction", "start", "prediction", "length", "pins", "memory", "training", "scale")
_PHOTOS = 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(_PARTS)} (default: those that the flags allow)")
    parser.add_argument("--root", type=Path, help="Flickr30k Entities, for all but growth and crf")
    parser.add_argument("--splits", type=Path, help="the split lists of a subset to train on")
    parser.add_argument("--scratch", type=Path, help="a folder for the 50 GB that scale writes")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="overrides, as train.py takes them")
    parser.add_argument("--checkpoint", default="shipped", help="the model for prediction, pins and memory")
    arguments = parser.parse_args()
    possible = _PARTS[: 2 if not arguments.root else -1 if not arguments.scratch else None]
    for part in arguments.parts:
        if part not in possible:
            parser.error(f"{part} is not a part, or needs --root or --scratch")

    with console():
        import torch

        print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {platform.machine()}")
        for part in sorted(arguments.parts or possible, key=_PARTS.index):
            for line in _run(part, arguments):
                print(line, flush=True)


def _run(part: str, arguments: argparse.Namespace) -> Iterator[str]:
    from benchmarks import crf, extraction, pins, prediction, scale, start, training
    from grounding.runs.checkpoint import checkpoint_path, load_checkpoint
    from grounding.runs.configuration import compose_settings, path_override
    from grounding.runs.parts import build_reader

    if part in ("crf", "growth"):
        return crf.speed() if part == "crf" else crf.growth()
    if part in ("memory", "training", "scale") and importlib.util.find_spec("psutil") is None:
        raise GroundingError('Measuring memory needs psutil: pip install -e ".[benchmark]"')
    folders = [
        path_override("data.root", arguments.root),
        path_override("data.splits", arguments.splits or arguments.root),
    ]
    overrides = ["data=flickr30k", *folders, *arguments.set]
    if part == "pins":
        settings = compose_settings(*overrides, path_override("init", arguments.checkpoint))
        return pins.effect(load_checkpoint(checkpoint_path(arguments.checkpoint)), settings)
    settings = compose_settings(*overrides)
    if part in ("training", "scale"):
        return (
            training.speed(overrides) if part == "training" else scale.measure(overrides, settings, arguments.scratch)
        )
    reader = build_reader(settings)
    if part == "length":
        return prediction.length(arguments.checkpoint, reader.read("val"), reader.images)
    photos = reader.read("val")[:_PHOTOS]
    paths = [reader.images / photo.file for photo in photos]
    if part == "extraction":
        return extraction.speed(settings.regions.model, paths)
    if part == "start":
        return start.speed(paths[0])
    if part == "prediction":
        return prediction.speed(arguments.checkpoint, photos, reader.images)
    return prediction.memory(arguments.checkpoint, paths[0])
