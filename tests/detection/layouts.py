"""Writes a set as other tools do. It shares no code with the product's readers or writers."""

import json
from pathlib import PurePosixPath
from xml.sax.saxutils import escape

from PIL import Image

FOLDERS = {"train": "train", "val": "valid", "test": "test"}


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def put_photo(path, photo):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", photo["size"], photo["colour"]).save(path)


def by_split(photos):
    return {split: own for split in FOLDERS if (own := [one for one in photos if one["split"] == split])}


def stem(photo):
    return PurePosixPath(photo["name"]).with_suffix("")


def coco(photos, classes):
    boxes = [(image, *box) for image, photo in enumerate(photos) for box in photo["boxes"]]
    return json.dumps(
        {
            "images": [
                {"id": image, "file_name": one["name"], "width": one["size"][0], "height": one["size"][1]}
                for image, one in enumerate(photos)
            ],
            "annotations": [
                {"image_id": image, "category_id": 3 * label + 2, "bbox": [a, b, c - a, d - b], "iscrowd": ignored}
                for image, label, (a, b, c, d), ignored in boxes
            ],
            "categories": [{"id": 3 * label + 2, "name": name} for label, name in enumerate(classes)],
        }
    )


def yolo(photo):
    width, height = photo["size"]
    return "".join(
        f"{label} {(a + c) / 2 / width} {(b + d) / 2 / height} {(c - a) / width} {(d - b) / height}\n"
        for label, (a, b, c, d), _ in photo["boxes"]
    )


def voc(photo, classes):
    objects = "".join(
        f"<object><name>{escape(classes[label])}</name><difficult>{ignored}</difficult><bndbox><xmin>{a}</xmin>"
        f"<ymin>{b}</ymin><xmax>{c}</xmax><ymax>{d}</ymax></bndbox></object>"
        for label, (a, b, c, d), ignored in photo["boxes"]
    )
    size = "<size><width>{}</width><height>{}</height></size>".format(*photo["size"])
    return f"<annotation>{size}{objects}</annotation>"


def coco_own(root, photos, classes):
    for split, own in by_split(photos).items():
        put(root / f"annotations/instances_{split}2017.json", coco(own, classes))
        for photo in own:
            put_photo(root / f"{split}2017" / photo["name"], photo)


def coco_roboflow(root, photos, classes):
    for split, own in by_split(photos).items():
        put(root / FOLDERS[split] / "_annotations.coco.json", coco(own, classes))
        for photo in own:
            put_photo(root / FOLDERS[split] / photo["name"], photo)


def yolo_roboflow(root, photos, classes):
    put(
        root / "data.yaml",
        json.dumps({split: f"../{FOLDERS[split]}/images" for split in by_split(photos)} | {"names": classes}),
    )
    for photo in photos:
        put_photo(root / FOLDERS[photo["split"]] / "images" / photo["name"], photo)
        put(root / FOLDERS[photo["split"]] / "labels" / f"{stem(photo)}.txt", yolo(photo))


def yolo_lists(root, photos, classes):
    """Its train list includes the others."""
    put(root / "data.yaml", json.dumps({split: f"{split}.txt" for split in by_split(photos)} | {"names": classes}))
    for split, own in (by_split(photos) | {"train": photos}).items():
        put(root / f"{split}.txt", "".join(f"./images/{one['split']}/{one['name']}\n" for one in own))
    for photo in photos:
        put_photo(root / "images" / photo["split"] / photo["name"], photo)
        put(root / "labels" / photo["split"] / f"{stem(photo)}.txt", yolo(photo))


def voc_devkit(root, photos, classes):
    """It lists trainval in place of train."""
    for split, own in by_split(photos).items():
        own = [one for one in photos if one["split"] != "test"] if split == "train" else own
        ids = "".join(f"{one['split']}/{stem(one)}\n" for one in own)
        put(root / "ImageSets/Main" / f"{split.replace('train', 'trainval')}.txt", ids)
    for photo in photos:
        put_photo(root / "JPEGImages" / photo["split"] / photo["name"], photo)
        put(root / "Annotations" / photo["split"] / f"{stem(photo)}.xml", voc(photo, classes))


def voc_roboflow(root, photos, classes):
    for photo in photos:
        put_photo(root / FOLDERS[photo["split"]] / photo["name"], photo)
        put(root / FOLDERS[photo["split"]] / f"{stem(photo)}.xml", voc(photo, classes))


LAYOUTS = [coco_own, coco_roboflow, yolo_roboflow, yolo_lists, voc_devkit, voc_roboflow]
