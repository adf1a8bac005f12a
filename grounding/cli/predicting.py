"""The work of predict.py, once its flags are read."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tabulate import tabulate
from tqdm import tqdm

from grounding import __version__
from grounding.cli.model_flags import predictor_for
from grounding.data.sets.class_lists import read_classes
from grounding.errors import GroundingError
from grounding.io import hub
from grounding.io.files import digest, file_digest, user_path
from grounding.io.images import read_image, read_size
from grounding.io.own_files import OwnFiles
from grounding.jobs.job import Job, Shard
from grounding.jobs.journal import Journal
from grounding.jobs.outputs import Outputs, check_writable
from grounding.jobs.requests import Request, folder_requests, read_requests, with_contents
from grounding.prediction.answers import GroundedPhrase
from grounding.runs.checkpoint import checkpoint_path
from grounding.text.chunker_file import SHIPPED_CHUNKER
from grounding.text.marks import read_marks

_OUTPUT_FLAGS = ("picture", "explain", "pictures", "coco", "yolo", "jsonl", "odvg")


def predict(arguments: argparse.Namespace) -> None:
    requests, owner = _requests(arguments), ""
    if any(getattr(arguments, flag) for flag in _OUTPUT_FLAGS):
        requests = with_contents(requests)
        owner = _job_name(arguments, requests)
    shard = Shard(*arguments.shard)
    writer = f"-{shard.name}" if shard.total > 1 else ""
    outputs = _outputs(
        arguments, requests, partial(OwnFiles, owner=owner, overwrite=arguments.overwrite, writer=writer)
    )
    if arguments.several:
        _predict_many(arguments, requests, outputs)
    else:
        _predict_one(arguments, requests[0], outputs)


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


def _answering(arguments: argparse.Namespace) -> object:
    """All that the answers depend on, beside the photos and the questions. A model is known by its content."""
    files = [checkpoint_path(arguments.checkpoint or "shipped"), user_path(arguments.chunker or SHIPPED_CHUNKER)]
    models = [file_digest(file) if file.is_file() else None for file in files]
    folders = (arguments.encoder, arguments.detector, arguments.image_encoder, arguments.segmenter)
    models += [folder and hub.fingerprint(folder) for folder in folders]
    return [__version__, models, arguments.effort, arguments.threshold, arguments.masks]


def _job_name(arguments: argparse.Namespace, requests: Sequence[Request]) -> str:
    """A job is its photos' content, its questions, its model and its thresholds."""
    kept = [arguments.present, arguments.several_classes]
    identity = digest([[request.key for request in requests], _answering(arguments), kept])
    return f"predict.py {identity[:12]}, which had other photos, questions, models or thresholds"


def _outputs(
    arguments: argparse.Namespace, requests: Sequence[Request], own_files: Callable[[Path], OwnFiles]
) -> Outputs:
    paths = (arguments.coco, arguments.yolo, arguments.jsonl, arguments.pictures, arguments.odvg)
    outputs = Outputs([one.path for one in requests], own_files, *paths)
    single = {f"--{flag}": path for flag in ("picture", "explain") if (path := getattr(arguments, flag))}
    inputs = {
        os.path.realpath(one) for one in (arguments.batch, arguments.classes, *(one.path for one in requests)) if one
    }
    for path in (*single.values(), *outputs.label_files):
        if os.path.realpath(path) in inputs:
            raise GroundingError(f"{path} is named twice, as an input or as another output. Choose another name.")
        inputs.add(os.path.realpath(path))
    outputs.check()
    for flag, path in single.items():
        check_writable(flag, path, is_folder=False)
        own_files(path.parent).check(path)
    return outputs


def _table(phrases: Sequence[GroundedPhrase], present: float) -> str:
    rows = []
    for one in phrases:
        figures = (*one.box, one.probability, one.present, len(one.instances), one.entity)
        rows.append([" ".join(one.text.split()), *figures, "doubted" if one.present < present else ""])
    header = ["phrase", "x1", "y1", "x2", "y2", "probability", "present", "instances", "entity", ""]
    return tabulate(rows, header, floatfmt=("", *[".0f"] * 4, ".2f", ".2f"), disable_numparse=[0])


def _predict_one(arguments: argparse.Namespace, request: Request, outputs: Outputs) -> None:
    predictor = predictor_for(arguments)
    phrases = predictor.predict(request.path, request.caption, threshold=arguments.threshold, masks=arguments.masks)
    if not phrases:
        print("No phrase was found. Mark them by hand, as in: [a man] feeds [his dog]", file=sys.stderr)
    if arguments.json:
        print(json.dumps({"phrases": [phrase.as_json() for phrase in phrases]}))
    elif phrases:
        print(_table(phrases, arguments.present))
    job = Job([request], outputs, None, arguments.present, not arguments.several_classes)
    photo = job.labelled([request._replace(phrases=phrases)])
    if arguments.picture:
        outputs.write_picture(arguments.picture, photo.questions[0].drawn(request.path))
    if arguments.explain:
        outputs.write_picture(arguments.explain, predictor.explain(request.path, request.caption).picture())
    outputs.write_photo(0, photo)
    outputs.write_labels(lambda: [photo])


def _predict_many(arguments: argparse.Namespace, requests: Sequence[Request], outputs: Outputs) -> None:
    shard, predictor = Shard(*arguments.shard), predictor_for(arguments)

    def ask(request: Request) -> Request:
        phrases = predictor.predict(request.path, request.caption, threshold=arguments.threshold, masks=arguments.masks)
        return request._replace(phrases=phrases, size=read_size(request.path))

    journal = Journal(outputs.progress, _answering(arguments), shard.name) if outputs.progress else None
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
