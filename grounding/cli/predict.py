"""Find the box of each phrase of a caption. Mark phrases in [square brackets], or let the chunker find them."""

import argparse
import json
import sys
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from tabulate import tabulate
from tqdm import tqdm

from grounding.cli.console import console
from grounding.data.marks import read_marks
from grounding.errors import GroundingError
from grounding.files import json_lines
from grounding.images import read_image, read_size


class _Request(BaseModel):
    image: str
    caption: str


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path, nargs="?")
    parser.add_argument("caption", nargs="?")
    parser.add_argument("--checkpoint", type=Path, help="your own model (default: the shipped one)")
    parser.add_argument("--picture", type=Path, help="draw the result into this file")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument("--batch", type=Path, help='JSON Lines of {"image", "caption"}; prints JSON Lines')
    parser.add_argument("--chunker", type=Path, help="your own chunker (default: the shipped one)")
    parser.add_argument("--encoder", help="a local folder for BERT")
    parser.add_argument("--detector", help="a local folder for OWL-ViT")
    arguments = parser.parse_args()
    if (arguments.image or arguments.picture) if arguments.batch else arguments.caption is None:
        parser.error("give either IMAGE and CAPTION, or --batch FILE without --picture")
    with console():
        (_predict_file if arguments.batch else _predict_one)(arguments)


def _predictor(arguments: argparse.Namespace) -> Any:
    from grounding.predictor import Predictor

    return Predictor(
        arguments.checkpoint, chunker=arguments.chunker, encoder=arguments.encoder, detector=arguments.detector
    )


def _predict_one(arguments: argparse.Namespace) -> None:
    # Bad input fails before any model loads.
    photo = read_image(arguments.image)
    read_marks(arguments.caption)
    if arguments.picture and arguments.picture.exists() and arguments.picture.samefile(arguments.image):
        raise GroundingError(f"--picture {arguments.picture} would overwrite the photo. Choose another name.")
    phrases = _predictor(arguments).predict(arguments.image, arguments.caption)
    if not phrases:
        print("No phrase was found. Mark them by hand, as in: [a man] feeds [his dog]", file=sys.stderr)
    if arguments.json:
        print(json.dumps({"phrases": [asdict(phrase) for phrase in phrases]}))
    elif phrases:
        rows = [[phrase.text, *phrase.box, phrase.probability] for phrase in phrases]
        header = ["phrase", "x1", "y1", "x2", "y2", "probability"]
        print(tabulate(rows, header, floatfmt=("", *[".0f"] * 4, ".2f"), disable_numparse=[0]))
    if arguments.picture:
        from grounding import picture

        picture.save(picture.draw(photo, arguments.caption, phrases), arguments.picture)


def _predict_file(arguments: argparse.Namespace) -> None:
    requests: list[_Request] = []
    by_photo = defaultdict(list)
    for place, request in json_lines(arguments.batch, _Request):
        path = arguments.batch.parent / Path(request.image.strip()).expanduser()
        try:
            read_size(path)
            read_marks(request.caption)
        except GroundingError as error:
            raise GroundingError(f"{place}: {error}") from None
        by_photo[path.resolve()].append(len(requests))
        requests.append(request)

    predictor, printed = _predictor(arguments), 0
    answers: dict[int, list[Any]] = {}
    for path, lines in tqdm(by_photo.items(), "Grounding", unit="photo"):
        answers.update(
            zip(lines, predictor.predict_many(path, [requests[line].caption for line in lines]), strict=True)
        )
        # In the file's order, and as early as that allows.
        while printed in answers:
            phrases = [asdict(phrase) for phrase in answers.pop(printed)]
            print(json.dumps({**requests[printed].model_dump(), "phrases": phrases}), flush=True)
            printed += 1
