"""How classes that were not learnt fare on the val split of a COCO set: python -m benchmarks.classes ROOT"""

import argparse
from pathlib import Path

from grounding import Detector
from grounding.cli.console import console
from grounding.detection.average_precision import Scored, mistakes
from grounding.detection.records import AnnotatedPhoto
from grounding.detection.sets import Coco
from grounding.runs.settings import default_cache


def _plainly_shows(photo: AnnotatedPhoto, name: str) -> bool:
    boxes = (one.box for one in photo.annotations if one.label == name)
    return any(10 * (right - left) * (bottom - top) >= photo.width * photo.height for left, top, right, bottom in boxes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--name", default="person", help="the class to ask for alone")
    arguments = parser.parse_args()
    with console():
        data, detector, name = Coco(arguments.root), Detector(cache_dir=default_cache()), arguments.name
        photos, classes = data.labelled("val"), list(data.classes)
        every, verdicts, found = [], [], []
        for photo in photos:
            every.append(detector.detect(path := data.images / photo.file, classes, 0))
            verdicts += [one["verdict"] for one in mistakes(photo, detector.detect(path, classes))["boxes"]]
            found += [bool(detector.detect(path, [name]))] * _plainly_shows(photo, name)
        right = verdicts.count("right")
        print(f"AP on {len(photos)} photos: {100 * Scored(photos, every, classes, by_size=False).ap:.1f}")
        print(f"F1 of the boxes that reach the threshold: {200 * right / (right + len(verdicts)):.1f}")
        print(f"{name} has a box in {sum(found)} of the {len(found)} photos in which one covers a tenth of the frame")


if __name__ == "__main__":
    main()
