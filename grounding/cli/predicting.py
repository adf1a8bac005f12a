"""The work of predict.py, once its flags are read."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

from tabulate import tabulate
from tqdm import tqdm

from grounding import __version__
from grounding.cli.model_flags import predictor_for
from grounding.detection.jobs.job import Job, Shard
from grounding.detection.jobs.journal import Journal
from grounding.detection.jobs.outputs import Outputs, check_writable
from grounding.detection.jobs.requests import Request, folder_requests, read_requests
from grounding.detection.sets.class_lists import read_classes
from grounding.errors import GroundingError
from grounding.io.files import stamp, user_path
from grounding.io.images import image_bytes, read_image, read_size
from grounding.io.own_files import OwnFiles, job_name, write_own
from grounding.prediction.answers import GroundedPhrase
from grounding.prediction.picture import draw
from grounding.text.marks import read_marks


def predict(arguments: argparse.Namespace) -> None:
    requests = _requests(arguments)
    (_predict_many if arguments.several else _predict_one)(arguments, requests, _outputs(arguments, requests))


def _question(arguments: argparse.Namespace) -> Any:
    if arguments.classes:
        classes = read_classes(arguments.classes)
        return list(classes) if all(name == words for name, words in classes.items()) else classes
    if "." in arguments.caption and os.path.isfile(user_path(arguments.caption)):  # noqa: PTH113  (it takes any name)
        raise GroundingError(f"{arguments.caption} is a file. Describe the photo in words, or give --classes FILE.")
    read_marks(arguments.caption)
    return arguments.caption


def _requests(arguments: argparse.Namespace) -> list[Request]:
    if arguments.batch:
        return read_requests(arguments.batch)
    if arguments.several:
        return folder_requests(
            arguments.image, _question(arguments), list(filter(None, (arguments.pictures, arguments.yolo)))
        )
    size = read_image(arguments.image).size
    return [Request("", arguments.image.name, arguments.image, _question(arguments), size=size)]


def _drawing(arguments: argparse.Namespace) -> tuple[str, bool]:
    """Trying another caption on the same photo redraws its picture."""
    return job_name("predict.py", arguments.image), arguments.overwrite


def _outputs(arguments: argparse.Namespace, requests: Sequence[Request]) -> Outputs:
    shard, question = (
        Shard(*arguments.shard),
        None if arguments.batch else arguments.caption or list(requests[0].caption),
    )
    # A job is its photos and its question. With another model or threshold, it is the same job done again.
    owner = job_name("predict.py", arguments.batch or arguments.image, question)
    own_files = partial(
        OwnFiles, owner=owner, overwrite=arguments.overwrite, writer=f"-{shard.name}" * (shard.total > 1)
    )
    folders = (arguments.coco, arguments.yolo, arguments.jsonl, arguments.pictures)
    outputs = Outputs([one.path for one in requests], own_files, *folders)
    single = {f"--{flag}": path for flag in ("picture", "explain") if (path := getattr(arguments, flag))}
    inputs = {
        os.path.realpath(one) for one in (arguments.batch, arguments.classes, *(one.path for one in requests)) if one
    }
    for path in (*single.values(), *outputs.label_files):
        if os.path.realpath(path) in inputs:
            raise GroundingError(f"{path} is named twice, as an input or as another output. Choose another name.")
        inputs.add(os.path.realpath(path))
    outputs.check((one.path, one.image) for one in requests)
    for flag, path in single.items():
        check_writable(flag, path, is_folder=False)
        OwnFiles(path.parent, *_drawing(arguments)).check(path)
    return outputs


def _table(phrases: Sequence[GroundedPhrase]) -> str:
    rows: list[list[Any]] = [
        [" ".join(one.text.split()), *one.box, one.probability, one.present, len(one.instances), one.entity]
        for one in phrases
    ]
    header = ["phrase", "x1", "y1", "x2", "y2", "probability", "present", "instances", "entity"]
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
        write_own(path, image_bytes(draw(request.path, *photo.questions[0], present=1e-9), path), *_drawing(arguments))
    if path := arguments.explain:
        write_own(
            path, image_bytes(predictor.explain(request.path, request.caption).picture(), path), *_drawing(arguments)
        )
    outputs.write_photo(0, photo)
    outputs.write_labels(lambda: [photo])


def _identity(arguments: argparse.Namespace) -> object:
    """What the answers depend on. A model file's size and time stand for its content."""
    models = [user_path(one) if one else None for one in (arguments.checkpoint, arguments.chunker)]
    stamps = [path and path.is_file() and [str(path.resolve()), *stamp(path)[:2]] for path in models]
    folders = [arguments.encoder, arguments.detector, arguments.image_encoder]
    return [__version__, stamps, folders, arguments.effort, arguments.threshold]


def _predict_many(arguments: argparse.Namespace, requests: Sequence[Request], outputs: Outputs) -> None:
    shard, predictor = Shard(*arguments.shard), predictor_for(arguments)

    def ask(request: Request) -> Request:
        phrases = predictor.predict(request.path, request.caption, threshold=arguments.threshold)
        return request._replace(phrases=phrases, size=read_size(request.path))

    journal = Journal(outputs.progress, _identity(arguments), shard.name) if outputs.progress else None
    job = Job(requests, outputs, journal, arguments.present, not arguments.several_classes)
    count, errors = sum(map(shard.owns, requests)), []
    try:
        for request in tqdm(job.run(ask, shard), "Grounding", count, unit="question"):
            print(json.dumps(request.as_json()), flush=True)
            errors += [request.error] if request.error else []
    except KeyboardInterrupt:
        if shard.total == 1:
            job.finish(interrupted=True)
        raise
    job.finish()
    if errors:
        raise GroundingError(f"{len(errors)} of {count} questions failed, and the rest are answered. {errors[0]}")
