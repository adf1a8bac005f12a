"""The text of COCO, YOLO and VOC files. It is made photo by photo, so memory stays flat."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from types import MappingProxyType
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import yaml
from PIL import ExifTags, Image
from pycocotools import mask as coco_masks

from grounding.io.images import image_bytes, read_image
from grounding.io.xml import parse_xml
from grounding.structures.objects import Annotation


class WrittenBox(NamedTuple):
    """`more` has further fields, for a format that has room. `segmentation` is a mask as COCO's run lengths."""

    annotation: Annotation
    score: float = 1.0
    more: Mapping[str, Any] = MappingProxyType({})
    segmentation: dict[str, Any] | None = None


class WrittenPhoto(NamedTuple):
    """`name` is its path in the label files, and `number` any lasting id."""

    name: str
    size: tuple[int, int]
    boxes: Sequence[WrittenBox]
    number: int | None = None
    split: str | None = None
    record: str = ""


def coco_text(photos: Callable[[], Iterable[WrittenPhoto]], ids: Mapping[str, int]) -> Iterator[str]:
    def listed(records: Iterable[dict[str, Any]]) -> Iterator[str]:
        return (", " * bool(index) + json.dumps(record) for index, record in enumerate(records))

    boxes = ((photo.number or image, box) for image, photo in enumerate(photos(), 1) for box in photo.boxes)
    yield '{"info": {}, "licenses": [], "images": ['
    yield from listed(
        _json_fields(photo.record, "split")
        | {"id": photo.number or image, "file_name": photo.name, "width": photo.size[0], "height": photo.size[1]}
        | ({"split": photo.split} if photo.split else {})
        for image, photo in enumerate(photos(), 1)
    )
    yield '], "annotations": ['
    yield from listed(_coco_record(number, image, box, ids) for number, (image, box) in enumerate(boxes, 1))
    yield '], "categories": ['
    yield from listed({"id": number, "name": name, "supercategory": ""} for name, number in ids.items())
    yield "]}\n"


def _coco_record(number: int, image: int, written: WrittenBox, ids: Mapping[str, int]) -> dict[str, Any]:
    label, (left, top, right, bottom), ignored, _, is_crowd, record = written.annotation
    box = [round(value, 6) for value in (left, top, right - left, bottom - top)]
    area = int(coco_masks.area(written.segmentation)) if written.segmentation else round(box[2] * box[3], 2)
    imported = _json_fields(record)
    if [round(float(value), 2) for value in imported.get("bbox") or box] != [round(value, 2) for value in box]:
        # These described the box as it was.
        imported = _json_fields(record, "segmentation", "area", "keypoints", "num_keypoints")
    return (
        {"area": area, "segmentation": written.segmentation or [], "score": written.score}
        | imported
        | {"id": number, "image_id": image, "category_id": ids[label], "bbox": box, "iscrowd": int(is_crowd)}
        | {"phrase": label, **written.more}
        | ({"ignore": 1} if ignored and not is_crowd else {})
    )


def _json_fields(record: str, *left_out: str) -> dict[str, Any]:
    """Those of an imported record, if it came from a COCO file."""
    fields = json.loads(record) if record.startswith("{") else {}
    return {name: value for name, value in fields.items() if name not in left_out}


def yolo_label_file(image: str) -> str:
    """For a path that has an `images` folder in it."""
    before, _, after = f"/{image}".rpartition("/images/")
    return str(PurePosixPath(f"{before}/labels/{after}"[1:]).with_suffix(".txt"))


def yolo_rows(photo: WrittenPhoto, numbers: Mapping[str, int]) -> str:
    """YOLO cannot mark a region as ignored, so those are left out."""
    rows = []
    for label, (left, top, right, bottom), *_ in (one.annotation for one in photo.boxes if not one.annotation.ignored):
        box = ((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)
        fractions = (f"{value / side:.6f}" for value, side in zip(box, photo.size * 2, strict=True))
        rows.append(f"{numbers[label]} {' '.join(fractions)}\n")
    return "".join(rows)


def yolo_description(splits: Mapping[str, str], numbers: Mapping[str, int]) -> dict[str, str]:
    """The lists of photos and of classes, by file name. `splits` has each photo's, by its path in the folder."""
    by_number = {number: name for name, number in numbers.items()}
    names = [by_number.get(number, f"unused_{number}") for number in range(max(by_number, default=-1) + 1)]
    # Ultralytics wants a val, if only an empty one.
    lists = {split: f"{split}.txt" for split in ("train", "val", *{"test"}.intersection(splits.values()))}
    files = {
        file: "".join(f"./{one}\n" for one, own in splits.items() if own == split) for split, file in lists.items()
    }
    classes = "".join(" ".join(name.splitlines()) + "\n" for name in names)
    return {"classes.txt": classes, **files, "data.yaml": yaml.safe_dump(lists | {"names": names}, sort_keys=False)}


def voc_text(photo: WrittenPhoto) -> bytes:
    """VOC has no crowds, so those are marked difficult."""

    def add(parent: Element, **fields: object) -> Element:
        for tag, value in fields.items():
            child(parent, tag).text = f"{value:.10g}" if isinstance(value, float) else str(value)
        return parent

    def child(parent: Element, tag: str) -> Element:
        found = parent.find(tag)
        return SubElement(parent, tag) if found is None else found

    def imported(record: str, tag: str) -> Element:
        return parse_xml(record.encode(), "An imported record", "") if record.startswith("<") else Element(tag)

    root = add(imported(photo.record, "annotation"), filename=PurePosixPath(photo.name).name)
    size = add(child(root, "size"), width=photo.size[0], height=photo.size[1])
    add(size, depth=size.findtext("depth") or 3)
    for label, (left, top, right, bottom), ignored, *_, record in (one.annotation for one in photo.boxes):
        root.append(item := add(imported(record, "object"), name=label, difficult=int(ignored)))
        add(child(item, "bndbox"), xmin=left, ymin=top, xmax=right, ymax=bottom)
    indent(root)
    return tostring(root, "utf-8") + b"\n"


def upright_copy(source: Path) -> tuple[str, bytes]:
    """Its suffix and content. Trainers disagree about EXIF tags and rare formats, so such a photo is saved as shown."""
    with Image.open(source) as image:
        suffix = {"JPEG": ".jpg", "PNG": ".png"}.get(str(image.format))
        plain = image.mode in ("RGB", "L") and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    return (
        (suffix, source.read_bytes()) if suffix and plain else (".png", image_bytes(read_image(source), Path(".a.png")))
    )
