"""Find the boxes of a caption's phrases, or of a list of labels, in a photo or in every photo of a folder."""

import argparse
import json
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

from tabulate import tabulate
from tqdm import tqdm

from grounding import __version__
from grounding.cli.console import console
from grounding.cli.model_flags import add_model_flags, predictor_for
from grounding.data import class_lists
from grounding.errors import GroundingError
from grounding.io.files import stamp, user_path
from grounding.io.images import SUFFIXES, image_bytes, read_image, read_size
from grounding.io.own_files import write_own
from grounding.prediction.answers import PRESENT, GroundedPhrase
from grounding.prediction.job import Job, Shard
from grounding.prediction.journal import Journal
from grounding.prediction.marks import read_marks
from grounding.prediction.outputs import Outputs, check_writable
from grounding.prediction.picture import draw
from grounding.prediction.requests import Request, folder_requests, read_requests


def _shard(text: str) -> Shard:
    if not (match := re.fullmatch(r"(\d+)/([1-9]\d*)", text)) or int(match[1]) > int(match[2]):
        raise argparse.ArgumentTypeError("give I/N, such as 0/4, with I from 0 to N - 1 or from 1 to N")
    return Shard(int(match[1]), int(match[2]))


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", help="a photo, or a folder of them")
    parser.add_argument("caption", nargs="?", help='a sentence, perhaps with [marked phrases], or "dog, red ball"')
    parser.add_argument(
        "--classes", type=user_path, help="a classes.txt, data.yaml or COCO file, in place of the caption"
    )
    parser.add_argument("--batch", type=user_path, help='JSON Lines of {"image", "caption"}; prints JSON Lines')
    parser.add_argument("--shard", type=_shard, default=Shard(), metavar="I/N", help="do one of N parts of the photos")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    kept = parser.add_argument_group("what pictures and label files keep")
    kept.add_argument("--threshold", type=float, help="the lowest score of a label's box (default: the model's own)")
    kept.add_argument("--present", type=float, default=PRESENT, help="the lowest `present` of a phrase")
    kept.add_argument("--several-classes", action="store_true", help="let one thing stand under several labels")
    one = parser.add_argument_group("for one photo")
    one.add_argument("--picture", type=user_path, help="draw the result into this file")
    one.add_argument("--explain", type=user_path, help="draw the candidates, ε, τ and marginals into this file")
    many = parser.add_argument_group("pictures and label files")
    many.add_argument("--pictures", type=user_path, metavar="DIR")
    many.add_argument("--coco", type=user_path, metavar="FILE")
    many.add_argument("--yolo", type=user_path, metavar="DIR")
    many.add_argument("--jsonl", type=user_path, metavar="FILE", help="what train.py data=jsonl reads")
    add_model_flags(parser)
    arguments = parser.parse_intermixed_args()
    if arguments.batch and arguments.batch.is_dir() and arguments.caption is None:
        # --batch FOLDER CAPTION
        arguments.image, arguments.caption, arguments.batch = arguments.batch, arguments.image, None
    questions = (arguments.caption is not None) + bool(arguments.classes)
    if (arguments.image or questions) if arguments.batch else (not arguments.image or questions != 1):
        parser.error("give a photo or a folder with either CAPTION or --classes FILE; or else --batch FILE")
    arguments.image = arguments.image and user_path(arguments.image)
    arguments.several = bool(arguments.batch or arguments.image.is_dir())
    if arguments.several and (arguments.picture or arguments.explain):
        parser.error("--picture and --explain are for one photo; use --pictures DIR")
    if not (0 <= arguments.present <= 1 and 0 <= (arguments.threshold or 0) <= 1):
        parser.error("--present and --threshold must be from 0 to 1")
    return arguments


def main() -> None:
    arguments = _arguments()
    with console():
        requests = _requests(arguments)
        outputs = _outputs(arguments, requests)
        (_predict_many if arguments.several else _predict_one)(arguments, requests, outputs)


def _question(arguments: argparse.Namespace) -> Any:
    """A caption that is a file's name is a list of classes, or a mistake."""
    caption, path = arguments.caption, arguments.classes
    if path is None and caption.lower().endswith(class_lists.SUFFIXES + SUFFIXES):
        path = user_path(caption)
    if path is None:
        read_marks(caption)
        return caption
    if path.suffix.lower() in SUFFIXES:
        raise GroundingError(
            f"{path} is a photo, and one photo cannot be the question for another. Describe it in words."
        )
    classes = class_lists.read_classes(path)
    return list(classes) if all(name == words for name, words in classes.items()) else classes


def _requests(arguments: argparse.Namespace) -> list[Request]:
    if arguments.batch:
        return read_requests(arguments.batch)
    if arguments.several:
        return folder_requests(
            arguments.image, _question(arguments), list(filter(None, (arguments.pictures, arguments.yolo)))
        )
    size = read_image(arguments.image).size
    return [Request("", arguments.image.name, arguments.image, _question(arguments), size=size)]


def _outputs(arguments: argparse.Namespace, requests: Sequence[Request]) -> Outputs:
    outputs = Outputs(
        [one.path for one in requests], arguments.coco, arguments.yolo, arguments.jsonl, arguments.pictures
    )
    outputs.check()
    single = {f"--{flag}": path for flag in ("picture", "explain") if (path := getattr(arguments, flag))}
    for flag, path in single.items():
        check_writable(flag, path, is_folder=False)
    inputs = {
        os.path.realpath(one) for one in (arguments.batch, arguments.classes, *(one.path for one in requests)) if one
    }
    for path in (*single.values(), *outputs.label_files):
        if os.path.realpath(path) in inputs:
            raise GroundingError(f"{path} is named twice, as an input or as another output. Choose another name.")
        inputs.add(os.path.realpath(path))
    return outputs


def _table(phrases: Sequence[GroundedPhrase]) -> str:
    rows: list[list[Any]] = [[one.text, *one.box, one.probability, one.present, len(one.instances)] for one in phrases]
    header = ["phrase", "x1", "y1", "x2", "y2", "probability", "present", "instances"]
    return tabulate(rows, header, floatfmt=("", *[".0f"] * 4, ".2f", ".2f"), disable_numparse=[0])


def _predict_one(arguments: argparse.Namespace, requests: Sequence[Request], outputs: Outputs) -> None:
    (request,), predictor = requests, predictor_for(arguments)
    phrases = predictor.predict(request.path, request.caption, threshold=arguments.threshold)
    if not phrases:
        print("No phrase was found. Mark them by hand, as in: [a man] feeds [his dog]", file=sys.stderr)
    if arguments.json:
        print(json.dumps({"phrases": [phrase.as_json() for phrase in phrases]}))
    elif phrases:
        print(_table(phrases))
    job = Job(requests, outputs, None, arguments.present, not arguments.several_classes)
    photo = job.labelled([request._replace(phrases=phrases)])
    if path := arguments.picture:
        write_own(path, image_bytes(draw(request.path, *photo.questions[0], present=1e-9), path))
    if path := arguments.explain:
        write_own(path, image_bytes(predictor.explain(request.path, request.caption).picture(), path))
    outputs.write_photo(0, photo)
    outputs.write_labels(lambda: [photo])


def _identity(arguments: argparse.Namespace) -> object:
    """What the answers depend on. A model file's size and time stand for its content."""
    models = [user_path(one) if one else None for one in (arguments.checkpoint, arguments.chunker)]
    stamps = [path and path.is_file() and [str(path.resolve()), *stamp(path)[:2]] for path in models]
    return [__version__, stamps, arguments.encoder, arguments.detector, arguments.effort, arguments.threshold]


def _predict_many(arguments: argparse.Namespace, requests: Sequence[Request], outputs: Outputs) -> None:
    shard, predictor = arguments.shard, predictor_for(arguments)

    def ask(request: Request) -> Request:
        phrases = predictor.predict(request.path, request.caption, threshold=arguments.threshold)
        return request._replace(phrases=phrases, size=read_size(request.path))

    home = outputs.progress
    journal = Journal(home, _identity(arguments), f"{shard.number % shard.total}-of-{shard.total}") if home else None
    job = Job(requests, outputs, journal, arguments.present, not arguments.several_classes)
    count, errors = sum(map(shard.owns, requests)), []
    there = [request.path for request in requests if os.path.exists(request.path)]  # noqa: PTH110  (it takes any name)
    try:
        for request in tqdm(job.run(ask, shard), "Grounding", count, unit="question"):
            print(json.dumps(request.as_json()), flush=True)
            errors += [request.error] if request.error else []
    except KeyboardInterrupt:
        if shard.total == 1:
            job.finish(interrupted=True)
        raise
    job.finish(lost_photos=bool(errors) and not all(path.exists() for path in there))
    if errors:
        raise GroundingError(f"{len(errors)} of {count} questions failed, and the rest are answered. {errors[0]}")
