"""Time our code beside plain baselines, after checking that they agree. Run it on a quiet machine."""

import argparse
import importlib.util
import platform
from collections.abc import Iterator
from pathlib import Path

import hydra

from grounding.cli.configuration import CONFIGS, settings_of
from grounding.cli.console import console
from grounding.errors import GroundingError
from grounding.settings import Settings

# Growth comes first: memory that another part had freed would spare only its smaller sizes their page faults.
_PARTS = ("growth", "crf", "extraction", "training", "scale")
_EXTRACTED_IMAGES = 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(_PARTS)} (default: those that the flags allow)")
    parser.add_argument("--root", type=Path, help="Flickr30k Entities, for extraction, training and scale")
    parser.add_argument("--splits", type=Path, help="the split lists of a subset to train on")
    parser.add_argument("--scratch", type=Path, help="a folder for the 45 GB that scale writes")
    arguments = parser.parse_args()
    possible = _PARTS[: 2 if not arguments.root else 4 if not arguments.scratch else 5]
    for part in arguments.parts:
        if part not in possible:
            parser.error(f"{part} is not a part, or needs --root or --scratch")

    with console():
        import torch

        print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {platform.machine()}")
        for part in sorted(arguments.parts or possible, key=_PARTS.index):
            for line in _run(part, arguments):
                print(line, flush=True)


def _settings(overrides: list[str]) -> Settings:
    with hydra.initialize_config_dir(CONFIGS, version_base="1.3"):
        return settings_of(hydra.compose("train", overrides))


def _run(part: str, arguments: argparse.Namespace) -> Iterator[str]:
    from grounding import pipeline
    from grounding.benchmark import crf, extraction, scale, training

    if part in ("crf", "growth"):
        return crf.speed() if part == "crf" else crf.growth()
    overrides = [
        "data=flickr30k",
        f"data.root='{arguments.root}'",
        f"data.splits='{arguments.splits or arguments.root}'",
    ]
    settings = _settings(overrides)
    if part == "extraction":
        corpus = pipeline.open_corpus(settings)
        paths = [corpus.images / photo.file for photo in corpus.read("val")[:_EXTRACTED_IMAGES]]
        return extraction.speed(settings.regions.model, paths)
    if importlib.util.find_spec("psutil") is None:
        raise GroundingError('Measuring memory needs psutil: pip install -e ".[benchmark]"')
    if part == "training":
        return training.speed(overrides, _settings([*overrides, "model=paper"]))
    return scale.measure(overrides, settings, arguments.scratch)
