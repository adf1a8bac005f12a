"""The flags that choose a model, for the commands that predict."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from grounding.api import Predictor


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    model = parser.add_argument_group("the model")
    model.add_argument("--checkpoint", help="your own model (default: the shipped one)")
    model.add_argument("--trust", action="store_true", help="let it import classes from outside this package")
    model.add_argument(
        "--effort", choices=("fast", "normal", "thorough"), help="for classes (default: the model's own)"
    )
    model.add_argument("--chunker", help="your own chunker (default: the shipped one)")
    model.add_argument("--encoder", help="a local folder for BERT")
    model.add_argument("--detector", help="a local folder for OWL-ViT")
    model.add_argument("--image-encoder", help="a local folder for the backbone, if the model has one")
    model.add_argument("--segmenter", help="a local folder for SAM 2, which gives masks")


def predictor_for(arguments: argparse.Namespace, cache_dir: Path | None = None) -> "Predictor":
    from grounding.api import Predictor

    names = ("chunker", "encoder", "detector", "image_encoder", "segmenter", "trust", "effort")
    options = {name: getattr(arguments, name) for name in names}
    return Predictor(arguments.checkpoint, cache_dir=cache_dir, **options)
