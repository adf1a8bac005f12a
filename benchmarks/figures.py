"""Measure the shipped model, and print the README's table. A part that is done is kept in OUTPUT, and not run again."""

import argparse
import json
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from tabulate import tabulate

from benchmarks import classes
from benchmarks.questions import actions, asking, crowded, faithful, logic, masks, paragraphs, relations
from benchmarks.questions.asking import Scores
from benchmarks.subsets import LISTS, coco_subset, flickr_photos, labelled_photos, opened
from grounding import Detector, Predictor
from grounding.cli.console import console
from grounding.errors import GroundingError
from grounding.io.files import digest, read_json, user_path
from grounding.io.own_files import write_own
from grounding.io.weight_files import SHIPPED
from grounding.runs.checkpoint import checkpoint_path, load_checkpoint
from grounding.runs.configuration import compose_settings, path_override
from grounding.runs.settings import default_cache
from grounding.training.evaluating import evaluate

_ACTIONS = LISTS / "actions/val.txt"
_SETS = ("aquarium", "bccd", "chess")
# The README's rows: what is scored on, the score, and the part and the tasks that give it.
HEADLINES = [
    ("292 Flickr30k test images", "Merged-box and any-box Recall@1", "entities", ["merged", "any"]),
    (
        "150 photos of COCO's val split, also used for tuning",
        "SugarCrepe's true captions that pass, and its false objects that are doubted",
        "faithful",
        ["a true caption passes", "a false object is doubted"],
    ),
    (
        "83 photos of COCO's val split, also used for tuning",
        'Right box for "the person with a tie", "without a tie" and "second from the left"',
        "logic",
        ["with", "without", "order"],
    ),
    ("250 photos of COCO's val split, also used for tuning", "AP, calibrated on 326 training photos", "coco", ["AP"]),
    ("50 val photos of blood cells", "AP before and after learning from 100", "bccd", ["AP", "AP after learning"]),
    ("30 val photos of chess pieces", "The same, from 50", "chess", ["AP", "AP after learning"]),
]


def _entities(checkpoint: str, root: Path, output: Path) -> Scores:
    large = LISTS / "large"
    folders = (path_override("data.root", root), path_override("data.splits", large))
    settings = compose_settings("data=flickr30k", *folders, path_override("init", checkpoint))
    results = evaluate(load_checkpoint(checkpoint_path(checkpoint)), settings, "test", output)["test"]
    return {name: (100 * results[name]["recall@1"]["all"], results["phrases"]) for name in ("merged", "any")}


def _parts(arguments: argparse.Namespace, folder: Path) -> Iterator[tuple[str, Callable[[], Scores]]]:
    """Those whose data is given. Listing them checks that every photo is there."""
    predictor = Predictor(arguments.checkpoint, cache_dir=default_cache())
    detector = Detector(arguments.checkpoint, cache_dir=default_cache())
    roots = {name: root for name in _SETS if (root := getattr(arguments, name))}
    if arguments.root:
        test, photos = (flickr_photos(arguments.root, LISTS / name) for name in ("large/test.txt", "crowded/val.txt"))
        yield "entities", partial(_entities, arguments.checkpoint, arguments.root, folder / "entities")
        yield "crowded", lambda: asking.score(predictor, crowded.questions(photos))
        yield "actions", lambda: asking.score(predictor, actions.questions(flickr_photos(arguments.root, _ACTIONS)))
        related = relations.questions([*flickr_photos(arguments.root, LISTS / "large/val.txt"), *photos])
        yield "paragraphs", partial(paragraphs.score, predictor, test)
        yield "crowded-paragraphs", partial(paragraphs.score, predictor, photos)
    if arguments.coco:
        roots["coco"] = coco_subset(arguments.coco, arguments.output / "coco", "val", "val")
        subset = opened(coco_subset(arguments.coco, arguments.output / "logic", "val", "logic"))
        people = labelled_photos(subset, LISTS / "coco/logic.txt")
        yield "logic", lambda: asking.score(predictor, logic.questions(people))
        names = (LISTS / "coco/masks.txt").read_text().split()
        yield "masks", partial(masks.score, predictor, arguments.coco, names)
    if arguments.root and arguments.coco:
        related += relations.questions([(path, one.as_photo(with_ignored=True)) for path, one in people], labelled=True)
        yield "relations", partial(asking.score, predictor, related)
    if arguments.coco and arguments.sugarcrepe:
        names = (LISTS / "coco/faithful.txt").read_text().split()
        pairs = faithful.read_pairs(arguments.sugarcrepe, arguments.coco / "val2017", names)
        yield "faithful", partial(faithful.score, predictor, pairs)
        yield "plain-faithful", partial(faithful.plain, pairs)
    for name, data in ((name, opened(root)) for name, root in roots.items()):
        val = labelled_photos(data, LISTS / name / "val.txt")
        train = [] if name == "coco" else labelled_photos(data, LISTS / name / "train.txt")
        yield name, partial(classes.ours, detector, train, val, list(data.classes))
        yield f"plain-{name}", partial(classes.plain, val, list(data.classes))


def headlines(measured: dict[str, Scores]) -> str:
    rows = [
        (photos, score, ", ".join(f"{measured[part][task][0]:.1f}" for task in tasks))
        for photos, score, part, tasks in HEADLINES
        if part in measured
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in [("On", "Score", "Percent"), ("---",) * 3, *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=user_path)
    parser.add_argument("--root", type=user_path, help="Flickr30k Entities")
    parser.add_argument("--coco", type=user_path, help="COCO 2017, with annotations/ and val2017/")
    parser.add_argument("--sugarcrepe", type=user_path, help="the data folder of SugarCrepe's repository")
    for name in _SETS:
        parser.add_argument(f"--{name}", type=user_path, help="that set, as data/README.md describes it")
    parser.add_argument("--checkpoint", default="shipped")
    parser.add_argument("--only", nargs="+", metavar="PART", help="such as paragraphs, or plain-coco (default: all)")
    arguments = parser.parse_args()
    with console(), warnings.catch_warnings(action="ignore", category=UserWarning):
        files = [checkpoint_path(arguments.checkpoint), *sorted(SHIPPED.glob("c*.safetensors"))]
        load_checkpoint(files[0])
        folder = arguments.output / digest([digest(one.read_bytes()) for one in files])[:12]
        parts, measured = dict(_parts(arguments, folder)), dict[str, Scores]()
        if not parts:
            raise GroundingError("Give at least one data set, such as --root or --coco.")
        if unknown := set(arguments.only or ()) - parts.keys():
            raise GroundingError(f"{min(unknown)} is not among the parts whose data is given: {', '.join(parts)}.")
        for name in arguments.only or parts:
            # The plain baselines' figures depend on none of our weights.
            if not (file := (arguments.output if name.startswith("plain-") else folder) / f"{name}.json").exists():
                write_own(file, json.dumps(parts[name]()), "figures")
            measured[name] = read_json(file)
            rows = [(task, *figures) for task, figures in measured[name].items()]
            print(tabulate(rows, (name, "Percent", "Of"), "github", floatfmt=".1f"), end="\n\n", flush=True)
        print(headlines(measured))


if __name__ == "__main__":
    main()
