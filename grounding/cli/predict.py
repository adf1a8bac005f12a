"""Find the boxes of a caption's phrases, or of a list of classes, in a photo or in every photo of a folder."""

import argparse
import re

from grounding.cli.console import console
from grounding.cli.model_flags import add_model_flags
from grounding.io.files import user_path


def _shard(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)/([1-9]\d*)", text)) or int(match[1]) > int(match[2]):
        raise argparse.ArgumentTypeError("give I/N, such as 0/4, with I from 0 to N - 1 or from 1 to N")
    return int(match[1]), int(match[2])


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", help="a photo, or a folder of them")
    parser.add_argument("caption", nargs="?", help='a sentence, perhaps with [marked phrases], or "dog, red ball"')
    parser.add_argument(
        "--classes", type=user_path, help="a classes.txt, data.yaml or COCO file, in place of the caption"
    )
    parser.add_argument("--batch", type=user_path, help='JSON Lines of {"image", "caption", "id"}; prints JSON Lines')
    parser.add_argument("--shard", type=_shard, default=(0, 1), metavar="I/N", help="do one of N parts of the photos")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument("--masks", action="store_true", help="give each instance a mask, in JSON, pictures and --coco")
    kept = parser.add_argument_group("what pictures and label files keep")
    kept.add_argument("--threshold", type=float, help="the lowest score of a class's box (default: the model's own)")
    kept.add_argument("--present", type=float, default=0.5, help="the lowest `present` of a phrase")
    kept.add_argument("--several-classes", action="store_true", help="let one object stand under several classes")
    one = parser.add_argument_group("for one photo")
    one.add_argument("--picture", type=user_path, help="draw the result into this file")
    one.add_argument("--explain", type=user_path, help="draw the candidates, ε, τ and marginals into this file")
    many = parser.add_argument_group("pictures and label files")
    many.add_argument("--pictures", type=user_path, metavar="DIR")
    many.add_argument("--coco", type=user_path, metavar="FILE")
    many.add_argument("--yolo", type=user_path, metavar="DIR")
    many.add_argument("--jsonl", type=user_path, metavar="FILE", help="what train.py data=jsonl reads")
    many.add_argument("--odvg", type=user_path, metavar="FILE", help="what mmdetection and train.py data=odvg read")
    many.add_argument("--overwrite", action="store_true", help="replace what another job wrote")
    add_model_flags(parser)
    arguments = parser.parse_intermixed_args()
    questions = (arguments.caption is not None) + bool(arguments.classes)
    if (arguments.image or questions) if arguments.batch else (not arguments.image or questions != 1):
        parser.error("give a photo or a folder with either CAPTION or --classes FILE; or else --batch FILE")
    arguments.image = arguments.image and user_path(arguments.image)
    arguments.several = bool(arguments.batch or arguments.image.is_dir())
    if arguments.several and (arguments.picture or arguments.explain):
        parser.error("--picture and --explain are for one photo; use --pictures DIR")
    if not arguments.several and arguments.shard != (0, 1):
        parser.error("--shard is for a folder or a batch")
    if not (0 <= arguments.present <= 1 and 0 <= (arguments.threshold or 0) <= 1):
        parser.error("--present and --threshold must be from 0 to 1")
    return arguments


def main() -> None:
    arguments = _arguments()
    with console():
        # Imported late, so that --help answers at once.
        from grounding.cli.predicting import predict

        predict(arguments)
