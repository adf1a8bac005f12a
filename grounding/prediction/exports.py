"""Label files: COCO JSON, YOLO folders and our own JSON Lines. They are made photo by photo, so memory stays flat."""

import json
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from PIL import ExifTags, Image

from grounding.io.images import image_bytes, read_image
from grounding.model.detection.labeller import one_class_each
from grounding.prediction.answers import GroundedPhrase
from grounding.structures.boxes import Box, has_area, iou, stacked
from grounding.structures.labels import Detection

YOLO_FILES = ("classes.txt", "train.txt", "val.txt", "data.yaml")
_SAME_THING = 0.7
_VAL_EVERY = 5


class Question(NamedTuple):
    """A caption and its phrases in their typed order. One that the photo does not show has no instances."""

    caption: str | Sequence[str]
    phrases: Sequence[GroundedPhrase]

    @classmethod
    def of(cls, caption: Any, phrases: Sequence[GroundedPhrase], present: float, one_class: bool = True) -> "Question":
        """Less the phrases below `present`, boxes with no area, and with `one_class` a thing's lesser classes."""
        things = [
            Detection(one.text, box, score)
            for one in phrases
            if one.present >= present
            for box, score in one.instances
            if has_area(box)
        ]
        classes = {one.text for one in phrases if one.is_class and one_class}
        kept = {*one_class_each([one for one in things if one.label in classes])}
        kept |= {one for one in things if one.label not in classes}

        def shown(one: GroundedPhrase) -> GroundedPhrase:
            instances = [own for own in one.instances if (one.text, *own) in kept and one.present >= present]
            return replace(one, instances=instances, present=one.present if instances else 0.0)

        return cls(caption, list(map(shown, phrases)))


class Labelled(NamedTuple):
    """A photo and all that was asked of it. `name` is its path in the label files, and `number` any lasting id."""

    path: Path
    name: str
    size: tuple[int, int]
    questions: Sequence[Question]
    number: int | None = None


class _Object(NamedTuple):
    category: int
    box: Box
    score: float
    phrase: str


def _objects(photo: Labelled, classes: dict[str, int]) -> list[_Object]:
    """`classes` numbers each new one as it is first asked for. Two mentions of one thing give one object."""
    objects: list[_Object] = []
    for phrase in (phrase for question in photo.questions for phrase in question.phrases):
        number = classes.setdefault(phrase.category, len(classes))
        earlier = [other.box for other in objects if other.category == number]
        objects += [
            _Object(number, box, round(probability * (1 if phrase.is_class else phrase.present), 4), phrase.text)
            for box, probability in phrase.instances
            if not earlier or iou(stacked([[box]]), stacked([earlier])).max() < _SAME_THING
        ]
    return objects


def coco_text(photos: Callable[[], Iterable[Labelled]], numbered: Mapping[str, int] | None = None) -> Iterator[str]:
    """`numbered` has the classes that have a number already, counted from 0."""

    def listed(records: Iterable[dict[str, Any]]) -> Iterator[str]:
        return (", " * bool(index) + json.dumps(record) for index, record in enumerate(records))

    classes = dict(numbered or {})
    objects = (
        (photo.number or image, one) for image, photo in enumerate(photos(), 1) for one in _objects(photo, classes)
    )
    yield '{"info": {}, "licenses": [], "images": ['
    yield from listed(
        {"id": photo.number or image, "file_name": photo.name, "width": photo.size[0], "height": photo.size[1]}
        for image, photo in enumerate(photos(), 1)
    )
    yield '], "annotations": ['
    yield from listed(_annotation(number, image, one) for number, (image, one) in enumerate(objects, 1))
    yield '], "categories": ['
    yield from listed({"id": number + 1, "name": name, "supercategory": ""} for name, number in classes.items())
    yield "]}\n"


def _annotation(number: int, image: int, one: _Object) -> dict[str, Any]:
    left, top, right, bottom = one.box
    width, height = round(right - left, 2), round(bottom - top, 2)
    return (
        {"id": number, "image_id": image, "category_id": one.category + 1}
        | {"bbox": [left, top, width, height], "area": round(width * height, 2), "iscrowd": 0, "segmentation": []}
        | {"score": one.score, "phrase": one.phrase}
    )


def distinct_stems(paths: Iterable[Path]) -> list[str]:
    """A file name for each, less its suffix, that no other has on any file system."""
    taken, repeats = dict[str, str](), Counter[str]()
    for path in paths:
        stem = base = re.sub(r'[<>:"\\|?*\x00-\x1f]', "_", path.stem)[:100]
        while stem.lower() in taken:
            repeats[base.lower()] += 1
            stem = f"{base}-{repeats[base.lower()] + 1}"
        taken[stem.lower()] = stem
    return list(taken.values())


def upright_copy(source: Path) -> tuple[str, bytes]:
    """Its suffix and content. Trainers disagree about EXIF tags and rare formats, so such a photo is saved as shown."""
    with Image.open(source) as image:
        suffix = {"JPEG": ".jpg", "PNG": ".png"}.get(str(image.format))
        plain = image.mode in ("RGB", "L") and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    return (
        (suffix, source.read_bytes()) if suffix and plain else (".png", image_bytes(read_image(source), Path(".a.png")))
    )


def _held_out(names: Sequence[str]) -> set[str]:
    """About a fifth, chosen by name so that a photo keeps its side as others come and go. Neither side is empty."""
    hashes = {name: zlib.crc32(name.encode(errors="replace")) for name in names}
    chosen = {name for name in names if hashes[name] % _VAL_EVERY == 0}
    return chosen if 0 < len(chosen) < len(names) else set(sorted(names, key=hashes.__getitem__)[:1])


def yolo_files(photos: Iterable[tuple[str, Labelled]], val_photos: Collection[Path] = ()) -> Iterator[tuple[str, str]]:
    """Each text file's path in the folder and its content, given each photo with its file name under images/."""
    classes, files, val = dict[str, int](), [], set()
    for file, photo in photos:
        files.append(file)
        val |= {file} if photo.path in val_photos else set()
        lines = []
        for category, (left, top, right, bottom), _, _ in _objects(photo, classes):
            box = ((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)
            lines.append([str(category), *(f"{x / side:.6f}" for x, side in zip(box, photo.size * 2, strict=True))])
        yield f"labels/{Path(file).stem}.txt", "".join(" ".join(line) + "\n" for line in lines)
    val = val if 0 < len(val) < len(files) else _held_out(files)
    yield "classes.txt", "".join(" ".join(name.splitlines()) + "\n" for name in classes)
    yield "train.txt", "".join(f"./images/{file}\n" for file in files if file not in val or len(files) == 1)
    yield "val.txt", "".join(f"./images/{file}\n" for file in files if file in val)
    yield "data.yaml", yaml.safe_dump({"train": "train.txt", "val": "val.txt", "names": list(classes)}, sort_keys=False)


def jsonl_text(photos: Iterable[Labelled], folder: Path, mark_absent: bool = False) -> Iterator[str]:
    """What `data=jsonl` trains on, with image paths relative to `folder`. A label gets a line to itself."""
    for photo in photos:
        image = Path(os.path.relpath(photo.path.resolve(), folder.resolve())).as_posix()
        captions: list[tuple[str, list[dict[str, Any]]]] = []
        for caption, phrases in photo.questions:
            fields: list[tuple[GroundedPhrase, dict[str, Any]]] = [
                (one, {"boxes": [box for box, _ in one.instances]} if one.instances else {"absent": True})
                for one in phrases
                if one.instances or mark_absent
            ]
            captions += [(one.text, [{"span": (0, len(one.text)), **own}]) for one, own in fields if one.is_label]
            if in_sentence := [{"span": one.span, **own} for one, own in fields if not one.is_label]:
                captions.append((re.sub(r"[\[\]]", " ", str(caption)), in_sentence))
        size = dict(zip(("width", "height"), photo.size, strict=True))
        # A label that stands in two lists is one example.
        yield from dict.fromkeys(
            json.dumps({"image": image, **size, "caption": text, "phrases": own}) + "\n" for text, own in captions
        )
