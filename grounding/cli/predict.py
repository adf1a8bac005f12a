"""Find the boxes of a caption's phrases, or of a list of labels, in a photo or in every photo of a folder."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate
from tqdm import tqdm

from grounding.cli.console import console
from grounding.cli.model_flags import add_model_flags, predictor_for
from grounding.errors import GroundingError
from grounding.io.files import user_path
from grounding.io.images import read_image, write_image
from grounding.prediction import exports
from grounding.prediction.answers import PRESENT, GroundedPhrase
from grounding.prediction.marks import read_marks
from grounding.prediction.picture import draw
from grounding.prediction.requests import Request, answered, folder_requests, read_requests

_FILE_FLAGS = ("picture", "explain", "coco", "jsonl")
_FOLDER_FLAGS = ("pictures", "yolo")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", help="a photo, or a folder of them")
    parser.add_argument("caption", nargs="?", help='a sentence, perhaps with [marked phrases], or "dog, red ball"')
    parser.add_argument("--batch", type=user_path, help='JSON Lines of {"image", "caption"}; prints JSON Lines')
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument(
        "--present", type=float, default=PRESENT, help="pictures and label files leave out phrases below this"
    )
    one = parser.add_argument_group("for one photo")
    one.add_argument("--picture", type=user_path, help="draw the result into this file")
    one.add_argument("--explain", type=user_path, help="draw the candidates, ε, τ and marginals into this file")
    many = parser.add_argument_group("pictures and label files")
    many.add_argument("--pictures", type=user_path, metavar="DIR")
    many.add_argument("--coco", type=user_path, metavar="FILE")
    many.add_argument("--yolo", type=user_path, metavar="DIR")
    many.add_argument("--jsonl", type=user_path, metavar="FILE", help="what train.py data=jsonl reads")
    add_model_flags(parser)
    arguments = parser.parse_args()
    if arguments.batch and arguments.batch.is_dir() and arguments.image and arguments.caption is None:
        # --batch FOLDER CAPTION
        arguments.image, arguments.caption, arguments.batch = arguments.batch, arguments.image, None
    if arguments.image if arguments.batch else arguments.caption is None:
        parser.error("give either IMAGE and CAPTION, FOLDER and CAPTION, or --batch FILE")
    arguments.image = arguments.image and user_path(arguments.image)
    several = arguments.batch or arguments.image.is_dir()
    if several and (arguments.picture or arguments.explain):
        parser.error("--picture and --explain are for one photo; use --pictures DIR")
    if not 0 <= arguments.present <= 1:
        parser.error("--present must be from 0 to 1")
    with console():
        (_predict_many if several else _predict_one)(arguments)


def _check_outputs(arguments: argparse.Namespace, requests: Sequence[Request]) -> None:
    """No output may replace an input. Bad input also fails here, before any model loads."""
    inputs = {
        Path(os.path.realpath(path)) for path in [arguments.batch, *(request.path for request in requests)] if path
    }
    for flag in _FILE_FLAGS:
        if (path := getattr(arguments, flag)) and path.resolve() in inputs:
            raise GroundingError(f"--{flag} {path} would overwrite the input. Choose another name.")
    folders = {"--pictures": arguments.pictures, "--yolo": arguments.yolo and arguments.yolo / "images"}
    for flag, folder in folders.items():
        if folder and any(
            path.parent == folder.resolve() for path in inputs - {arguments.batch and arguments.batch.resolve()}
        ):
            raise GroundingError(f"{flag} would write among the photos in {folder}. Choose another folder.")
    if arguments.yolo and any(arguments.yolo.glob("labels/*")):
        raise GroundingError(
            f"{arguments.yolo} already holds labels, whose class numbers may differ. Choose another folder."
        )
    for flag in (*_FILE_FLAGS, *_FOLDER_FLAGS):
        if path := getattr(arguments, flag):
            _check_writable(f"--{flag}", path, is_folder=flag in _FOLDER_FLAGS)


def _check_writable(flag: str, path: Path, is_folder: bool) -> None:
    if path.is_dir() and not is_folder:
        raise GroundingError(f"{flag} {path} is a folder. Name a file.")
    folder = path.resolve() if is_folder else path.resolve().parent
    nearest = next(one for one in (folder, *folder.parents) if one.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise GroundingError(f"{flag} {path} cannot be written: {nearest} is not a folder that you may write in.")


def _write_outputs(arguments: argparse.Namespace, requests: Sequence[Request]) -> None:
    answers = [
        exports.Labelled.of(one.path, one.image, one.caption, one.phrases, arguments.present) for one in requests
    ]
    for path, write in (
        (arguments.coco, exports.write_coco),
        (arguments.yolo, exports.write_yolo),
        (arguments.jsonl, exports.write_jsonl),
    ):
        if path:
            write(answers, path)
    if arguments.pictures:
        for one, stem in zip(requests, exports.distinct_stems(one.path for one in requests), strict=True):
            write_image(draw(one.path, one.caption, one.phrases, arguments.present), arguments.pictures / f"{stem}.jpg")


def _table(phrases: Sequence[GroundedPhrase]) -> str:
    rows: list[list[Any]] = [[one.text, *one.box, one.probability, one.present, len(one.instances)] for one in phrases]
    header = ["phrase", "x1", "y1", "x2", "y2", "probability", "present", "instances"]
    return tabulate(rows, header, floatfmt=("", *[".0f"] * 4, ".2f", ".2f"), disable_numparse=[0])


def _predict_one(arguments: argparse.Namespace) -> None:
    photo = read_image(arguments.image)
    read_marks(arguments.caption)
    request = Request("", arguments.image.name, arguments.image, arguments.caption)
    _check_outputs(arguments, [request])
    predictor = predictor_for(arguments)
    phrases = predictor.predict(photo, arguments.caption)
    if not phrases:
        print("No phrase was found. Mark them by hand, as in: [a man] feeds [his dog]", file=sys.stderr)
    if arguments.json:
        print(json.dumps({"phrases": [phrase.as_json() for phrase in phrases]}))
    elif phrases:
        print(_table(phrases))
    if arguments.picture:
        write_image(draw(photo, arguments.caption, phrases, arguments.present), arguments.picture)
    if arguments.explain:
        write_image(predictor.explain(photo, arguments.caption).picture(), arguments.explain)
    _write_outputs(arguments, [request._replace(phrases=phrases)])


def _predict_many(arguments: argparse.Namespace) -> None:
    if arguments.batch:
        requests = read_requests(arguments.batch)
    else:
        read_marks(arguments.caption)
        outputs = [folder for folder in (arguments.pictures, arguments.yolo) if folder]
        requests = folder_requests(arguments.image, arguments.caption, outputs)
    _check_outputs(arguments, requests)
    done = []
    try:
        for request in tqdm(answered(requests, predictor_for(arguments)), "Grounding", len(requests), unit="question"):
            print(json.dumps(request.as_json()), flush=True)
            done.append(request)
    finally:
        # Ctrl-C keeps what is answered so far.
        if done:
            _write_outputs(arguments, [request for request in done if not request.error])
    if errors := [request.error for request in done if request.error]:
        raise GroundingError(f"{len(errors)} of {len(done)} questions failed, and the rest are answered. {errors[0]}")
