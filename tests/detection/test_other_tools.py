"""Other tools' own readers, on our label files. `.ci/check-tools` installs them."""

import json

import numpy as np
import pytest

from tests.detection.test_label_files import ONE, TWO, answers  # noqa: F401

CLASSES = ["dog", "yeti", "A red: ball"]
THINGS = [("A red: ball", *TWO), ("dog", *ONE), ("dog", *TWO)]
pytestmark = pytest.mark.usefixtures("answers")


def test_ultralytics_reads_the_yolo_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLO_OFFLINE", "true")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    ultralytics = pytest.importorskip("ultralytics.data")
    # It would download a font.
    monkeypatch.setattr(ultralytics.utils, "check_font", lambda *_: None)
    data, things = ultralytics.utils.check_det_dataset(str(tmp_path / "yolo/data.yaml"), autodownload=False), []
    for split in ("train", "val"):
        (photo,) = ultralytics.YOLODataset(data[split], data=data, augment=False).labels
        for (number,), (x, y, width, height) in zip(
            photo["cls"], photo["bboxes"] * (photo["shape"][::-1] * 2), strict=True
        ):
            things.append(
                (data["names"][int(number)], *np.round([x - width / 2, y - height / 2, x + width / 2, y + height / 2]))
            )
    assert list(data["names"].values()) == CLASSES and sorted(things) == THINGS


def test_cvats_library_reads_the_coco_file(tmp_path):
    datumaro = pytest.importorskip("datumaro")
    # Datumaro wants the folders of COCO itself.
    for folder in ("images", "annotations"):
        (tmp_path / "set" / folder).mkdir(parents=True)
    (tmp_path / "coco.json").rename(tmp_path / "set/annotations/instances_default.json")
    dataset = datumaro.Dataset.import_from(str(tmp_path / "set"), "coco_instances")
    names = [label.name for label in dataset.categories()[datumaro.AnnotationType.label]]
    assert names == CLASSES
    assert sorted((names[box.label], *box.points) for item in dataset for box in item.annotations) == THINGS


def test_label_studios_converter_reads_the_yolo_folder(tmp_path):
    converter = pytest.importorskip("label_studio_sdk.converter.imports.yolo")
    converter.convert_yolo_to_ls(str(tmp_path / "yolo"), str(tmp_path / "tasks.json"))
    things = []
    for task in json.loads((tmp_path / "tasks.json").read_text()):
        for one in task["annotations"][0]["result"]:
            value, frame = one["value"], np.array([one["original_width"], one["original_height"]] * 2) / 100
            corners = (value["x"], value["y"], value["x"] + value["width"], value["y"] + value["height"]) * frame
            things.append((*value["rectanglelabels"], *corners.round()))
    assert sorted(things) == THINGS
