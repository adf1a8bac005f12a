"""Count the gestures of a simulated user who corrects the page's boxes to those of a COCO, YOLO or VOC set.

python -m benchmarks.page data=voc data.root=BCCD
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from PIL import Image

from grounding import Predictor
from grounding.annotator.assistant import Assistant
from grounding.annotator.documents import Document, Mark
from grounding.annotator.importing import add_photo
from grounding.annotator.project import Project
from grounding.cli.console import console
from grounding.data.sets.base import LabelledSet
from grounding.io.images import image_bytes
from grounding.runs.configuration import compose_settings
from grounding.runs.parts import build_reader
from grounding.structures.boxes import has_area, iou, stacked

_UNCOUNTED, _PHOTOS = 10, 30


def gestures(shown: Sequence[Mark], gold: Sequence[Mark], good_enough: float) -> int:
    """A drag or a key is one. A box is deleted or drawn in one, relabelled in two, and a class is chosen in one."""
    overlaps = (
        iou(stacked([[one.box for one in shown]]), stacked([[one.box for one in gold]]))[0]
        if shown and gold
        else torch.zeros(0, 0)
    )
    pairs = [(s, g) for s, g in (overlaps >= good_enough).nonzero().tolist()]
    extra, missing, relabelled = set(range(len(shown))), set(range(len(gold))), 0
    for s, g in sorted(pairs, key=lambda pair: (shown[pair[0]].label != gold[pair[1]].label, -overlaps[pair])):
        if s in extra and g in missing:
            extra, missing, relabelled = extra - {s}, missing - {g}, relabelled + (shown[s].label != gold[g].label)
    # One of the classes to draw is taken to be chosen already.
    return len(extra) + 2 * relabelled + len(missing) + max(len({gold[g].label for g in missing}) - 1, 0)


def labelling(reader: LabelledSet, predictor: Predictor, folder: Path, every: int) -> Iterator[str]:
    project = Project(folder)
    ids = {name: project.add_class(name, words) for name, words in reader.classes.items()}
    taught, untaught, rows = Assistant(project, predictor), Assistant(project, predictor), []
    for number, labelled in enumerate(reader.labelled("train")[:_PHOTOS]):
        photo = project.photo(add_photo(project, labelled.file, (reader.images / labelled.file).read_bytes()))
        gold = [Mark(label=ids[one.label], box=one.box) for one in labelled.annotations if has_area(one.box)]
        if number >= _UNCOUNTED:
            if (number - _UNCOUNTED) % every == 0:
                taught.learn()
            rows.append((gold, [], *(one.suggest(photo, project.classes()) for one in (untaught, taught))))
        project.save(photo.id, Document(boxes=gold, classes=list(ids.values())), confirm=True)
    for good_enough in (0.5, 0.7):
        counts = (sum(gestures(row[column], row[0], good_enough) for row in rows) for column in (1, 2, 3))
        yield "Gestures at IoU {}: {} from nothing, {} untaught, {} learning".format(good_enough, *counts)


def growth(folder: Path) -> Iterator[str]:
    """What the store does to open a photo, confirm it and list the next, with half of the photos done."""
    project, done = Project(folder), Document(boxes=[Mark(label=1, box=(0, 0, 5, 5))] * 10, classes=[1])
    project.add_class("thing")
    for size in (10, 10_000):
        with project.change():
            for number in range(sum(project.counts().values()), size):
                content = image_bytes(Image.new("RGB", (8, 8), number), Path("photo.png"))
                photo = add_photo(project, f"{number}.png", content)
                if number % 2:
                    project.save(photo, done, confirm=True)
        times = []
        for one in project.listed("left", 5):
            start = time.perf_counter()
            project.note("current", project.photo(one.id).id)
            project.save(one.id, done, confirm=True)
            project.counts(), project.listed("left", 40)
            times.append(time.perf_counter() - start)
        yield f"{size:,} photos: {1000 * statistics.median(times):.0f} ms to open and confirm one"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="the set, as train.py takes it. With none, time a large project.")
    parser.add_argument("--every", type=int, default=1, help="learn after this many photos (default: 1, as the page)")
    arguments = parser.parse_args()
    with console(), tempfile.TemporaryDirectory() as folder:
        lines = growth(Path(folder))
        if arguments.overrides:
            settings = compose_settings(*arguments.overrides)
            if not isinstance(reader := build_reader(settings), LabelledSet):
                parser.error("give data=coco, data=yolo or data=voc")
            lines = labelling(reader, Predictor(cache_dir=settings.cache), Path(folder), arguments.every)
        for line in lines:
            print(line, flush=True)


if __name__ == "__main__":
    main()
