"""Label files: COCO JSON, YOLO folders and our own JSON Lines."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from PIL import ExifTags, Image

from grounding.io.files import write_json, write_whole
from grounding.io.images import read_image, read_size, write_image
from grounding.prediction.answers import GroundedPhrase
from grounding.structures.boxes import Box, iou, stacked

_SAME_THING = 0.7


class Labelled(NamedTuple):
    """One question about a photo, and its answer.

    Attributes:
        name: the photo's path as the label files give it.
        phrases: those that the photo shows.
        absent: the others.
    """

    path: Path
    name: str
    size: tuple[int, int]
    caption: str | Sequence[str]
    phrases: Sequence[GroundedPhrase]
    absent: Sequence[GroundedPhrase]

    @classmethod
    def of(
        cls, path: Path, name: str, caption: str | Sequence[str], phrases: Sequence[GroundedPhrase], present: float
    ) -> "Labelled":
        shown, absent = ([one for one in phrases if (one.present >= present) == kind] for kind in (True, False))
        return cls(path, name, read_size(path), caption, shown, absent)


class _Object(NamedTuple):
    category: int
    box: Box
    score: float
    phrase: str


def _objects(answers: Sequence[Labelled]) -> tuple[list[str], list[tuple[Labelled, list[_Object]]]]:
    """All that was asked for, in alphabetical order, and each photo's objects. Two mentions of one thing give one."""
    categories = sorted({phrase.category for one in answers for phrase in (*one.phrases, *one.absent)})
    numbers = {name: number for number, name in enumerate(categories)}
    photos: dict[Path, tuple[Labelled, list[_Object]]] = {}
    for one in answers:
        _, objects = photos.setdefault(one.path.resolve(), (one, []))
        for phrase in one.phrases:
            earlier = stacked([[other.box for other in objects if other.category == numbers[phrase.category]]])
            objects += [
                _Object(numbers[phrase.category], box, round(probability * phrase.present, 4), phrase.text)
                for box, probability in phrase.instances
                if box[0] < box[2] and box[1] < box[3] and iou(stacked([[box]]), earlier).max() < _SAME_THING
            ]
    return categories, list(photos.values())


def write_coco(answers: Sequence[Labelled], path: Path) -> None:
    categories, photos = _objects(answers)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, (photo, objects) in enumerate(photos, 1):
        images.append({"id": number, "file_name": photo.name, "width": photo.size[0], "height": photo.size[1]})
        for category, (left, top, right, bottom), score, phrase in objects:
            width, height = round(right - left, 2), round(bottom - top, 2)
            annotations.append(
                {"id": len(annotations) + 1, "image_id": number, "category_id": category + 1}
                | {"bbox": [left, top, width, height], "area": round(width * height, 2), "iscrowd": 0}
                | {"score": score, "phrase": phrase}
            )
    named = [{"id": number, "name": name, "supercategory": ""} for number, name in enumerate(categories, 1)]
    write_json(path, {"info": {}, "licenses": [], "images": images, "annotations": annotations, "categories": named})


def distinct_stems(paths: Iterable[Path]) -> list[str]:
    """A file name for each, less its suffix, that no other has on any file system."""
    taken: dict[str, str] = {}
    for path in paths:
        stem = base = re.sub(r'[<>:"\\|?*\x00-\x1f]', "_", path.stem)[:100]
        number = 1
        while stem.lower() in taken:
            number += 1
            stem = f"{base}-{number}"
        taken[stem.lower()] = stem
    return list(taken.values())


def _copy_upright(source: Path, stem: Path) -> None:
    """Trainers disagree about EXIF tags and rare formats, so such a photo is saved as it is shown."""
    with Image.open(source) as image:
        suffix = {"JPEG": ".jpg", "PNG": ".png"}.get(str(image.format))
        plain = image.mode in ("RGB", "L") and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    if suffix and plain:
        write_whole(stem.with_name(stem.name + suffix), source.read_bytes())
    else:
        write_image(read_image(source), stem.with_name(f"{stem.name}.png"))


def write_yolo(answers: Sequence[Labelled], folder: Path) -> None:
    categories, photos = _objects(answers)
    for (photo, objects), stem in zip(photos, distinct_stems(photo.path for photo, _ in photos), strict=True):
        _copy_upright(photo.path, folder / "images" / stem)
        lines = []
        for category, (left, top, right, bottom), _, _ in objects:
            box = ((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)
            lines.append(
                " ".join([str(category), *(f"{x / side:.6f}" for x, side in zip(box, photo.size * 2, strict=True))])
            )
        write_whole(folder / "labels" / f"{stem}.txt", "".join(line + "\n" for line in lines))
    description = {"train": "images", "val": "images", "nc": len(categories), "names": categories}
    write_whole(folder / "data.yaml", yaml.safe_dump(description, sort_keys=False))


def write_jsonl(answers: Sequence[Labelled], path: Path, mark_absent: bool = False) -> None:
    """What `data=jsonl` trains on, with image paths relative to the file. A label gets a line to itself."""
    lines = []
    for one in answers:
        image = Path(os.path.relpath(one.path.resolve(), path.resolve().parent)).as_posix()
        fields: list[tuple[GroundedPhrase, dict[str, Any]]] = [
            (phrase, {"boxes": [box for box, _ in phrase.instances if box[0] < box[2] and box[1] < box[3]]})
            for phrase in one.phrases
        ]
        fields += [(phrase, {"absent": True}) for phrase in one.absent if mark_absent]
        captions = [
            (phrase.text, [{"span": (0, len(phrase.text)), **own}]) for phrase, own in fields if phrase.is_label
        ]
        if in_sentence := [{"span": phrase.span, **own} for phrase, own in fields if not phrase.is_label]:
            captions.append((re.sub(r"[\[\]]", " ", str(one.caption)), in_sentence))
        size = dict(zip(("width", "height"), one.size, strict=True))
        lines += [json.dumps({"image": image, **size, "caption": text, "phrases": own}) for text, own in captions]
    # A label that stands in two lists is one example.
    write_whole(path, "".join(line + "\n" for line in dict.fromkeys(lines)))
