import contextlib
import io
import json
import shutil
import sys
from unittest import mock

import numpy as np
import pytest
import supervision
import torch
from PIL import Image
from pycocotools.coco import COCO

from grounding.cli.predict import main
from grounding.data.readers import JsonLines
from grounding.model import Grounder
from grounding.prediction.answers import GroundedPhrase, Instance
from grounding.prediction.exports import Labelled, write_coco, write_jsonl, write_yolo
from grounding.prediction.requests import answered
from tests.support import command, own_data, read_json, refusal

ONE, TWO = (10, 20, 50, 80), (60, 5, 100, 45)


def phrase(text, span, boxes, present=0.9, is_label=False):
    instances = [Instance(box, 0.5) for box in boxes]
    return GroundedPhrase(text, span, boxes[0], 0.5, [], text.split()[-1], present, instances, is_label)


@pytest.fixture
def answers(tmp_path):
    """Two photos of one name, of which one is stored on its side."""
    first, second, exif = tmp_path / "a/photo.jpg", tmp_path / "b/photo.jpg", Image.Exif()
    exif[0x0112] = 6
    for path, size, options in ((first, (200, 100), {}), (second, (100, 120), {"exif": exif})):
        path.parent.mkdir()
        Image.new("RGB", size).save(path, **options)
    sentence = [phrase("two dogs", (1, 9), [ONE, TWO]), phrase("a yeti", (16, 22), [ONE], present=0.2)]
    labels = [phrase("A red: ball", (0, 11), [TWO], is_label=True), phrase("dogs", (0, 4), [ONE], is_label=True)]
    return [
        Labelled.of(first, "a/photo.jpg", "[two dogs] and [a yeti]", sentence, 0.5),
        Labelled.of(first, "a/photo.jpg", ["dogs"], labels[1:], 0.5),
        Labelled.of(second, "b/photo.jpg", ["A red: ball"], labels[:1], 0.5),
    ]


def test_pycocotools_reads_each_instance_once(answers, tmp_path):
    write_coco(answers, tmp_path / "coco.json")
    coco = COCO(tmp_path / "coco.json")
    assert [category["name"] for category in coco.cats.values()] == ["dogs", "red: ball", "yeti"]
    assert [(image["file_name"], image["width"], image["height"]) for image in coco.imgs.values()] == [
        ("a/photo.jpg", 200, 100),
        ("b/photo.jpg", 120, 100),
    ]
    assert [(one["image_id"], one["category_id"], one["bbox"], one["area"]) for one in coco.anns.values()] == [
        (1, 1, [10, 20, 40, 60], 2400), (1, 1, [60, 5, 40, 40], 1600), (2, 2, [60, 5, 40, 40], 1600)
    ]  # fmt: skip


def test_supervision_reads_the_yolo_folder(answers, tmp_path):
    write_yolo(answers, folder := tmp_path / "yolo")
    dataset = supervision.DetectionDataset.from_yolo(
        *(str(folder / name) for name in ("images", "labels", "data.yaml"))
    )
    assert dataset.classes == ["dogs", "red: ball", "yeti"]
    ball, dogs = sorted((found for _, _, found in dataset), key=len)
    np.testing.assert_allclose(np.vstack([dogs.xyxy, ball.xyxy]), [ONE, TWO, TWO], atol=0.01)
    assert [*dogs.class_id, *ball.class_id] == [0, 0, 1]


def test_our_reader_reads_the_json_lines(answers, tmp_path):
    write_jsonl(answers, tmp_path / "out/val.jsonl", mark_absent=True)
    reader = JsonLines(tmp_path / "out")
    first, second = reader.read("val")
    assert first.phrase_texts == ["two dogs", "a yeti", "dogs"] and (reader.images / second.file).samefile(
        answers[2].path
    )
    assert [(one.boxes, one.absent) for one in first.phrases] == [((ONE, TWO), False), ((), True), ((ONE,), False)]


@pytest.fixture
def photos(scenes, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for number in range(3):
        shutil.copy(scenes / f"flickr30k-images/val-{number}.jpg", folder)
    return folder


def test_a_folder_gives_every_output_and_its_labels_train(run, cache, photos, tmp_path, monkeypatch):
    asked = ["predict", photos, "[a circle] above [a square]", "--checkpoint", run / "checkpoints/best.ckpt"]
    outputs = [
        "--coco",
        tmp_path / "coco.json",
        "--yolo",
        tmp_path / "yolo",
        "--pictures",
        photos / "drawn",
        "--jsonl",
        tmp_path / "train.jsonl",
    ]
    lines = list(map(json.loads, command(*asked, *outputs, "--present", 0).splitlines()))
    assert [line["image"] for line in lines] == ["val-0.jpg", "val-1.jpg", "val-2.jpg"]
    assert len(read_json(tmp_path / "coco.json")["annotations"]) == sum(
        len(one["instances"]) for line in lines for one in line["phrases"]
    )
    assert len(list(photos.glob("drawn/*.jpg"))) == len(list(tmp_path.glob("yolo/labels/*.txt"))) == 3
    shutil.copy(tmp_path / "train.jsonl", tmp_path / "val.jsonl")
    assert "train: 3 images, 6 phrases" in command(
        "train", *own_data(cache, "jsonl", tmp_path, "regions=shapes", "test=false"), f"output_dir={tmp_path}/run"
    )

    monkeypatch.setattr(
        Grounder,
        "presence",
        property(lambda _: lambda batch: torch.zeros(len(batch.captions)), lambda *_: None),
        raising=False,
    )
    assert (
        len(
            command(
                *asked, "--coco", tmp_path / "none.json", "--pictures", photos / "drawn", "--present", 0.6
            ).splitlines()
        )
        == 3
    )
    assert read_json(tmp_path / "none.json")["annotations"] == []
    for flag, target in (("--pictures", photos), ("--yolo", tmp_path / "yolo"), ("--coco", photos / "val-0.jpg")):
        assert "Choose another" in refusal(*asked, flag, target)


def test_a_long_job_is_not_lost_to_ctrl_c_or_a_bad_output_path(run, photos, tmp_path, monkeypatch):
    def interrupted(requests, predictor):
        yield from answered(requests[:2], predictor)
        raise KeyboardInterrupt

    monkeypatch.setattr("grounding.cli.predict.answered", interrupted)
    asked = ["predict", photos, "[a circle]", "--checkpoint", run / "checkpoints/best.ckpt", "--coco"]
    assert "is a folder" in refusal(*asked, tmp_path)
    assert "cannot be written" in refusal(*asked, photos / "val-0.jpg/deep/coco.json")
    with pytest.raises(SystemExit, match="Stopped"):
        command(*asked, tmp_path / "coco.json")
    assert len(read_json(tmp_path / "coco.json")["images"]) == 2


def test_one_bad_line_costs_only_that_line(run, photos):
    (photos / "val-1.jpg").write_bytes((photos / "val-1.jpg").read_bytes()[:900])
    questions = [
        ("val-1.jpg", "[a circle]"),
        ("val-0.jpg", "[\u200b]"),
        ("val-0.jpg", ["circle", "square"]),
        ("gone.jpg", "[a]"),
        ("x" * 5000, "[a]"),
        ("a\0.jpg", "[a]"),
        ("val-0.jpg", "[a \ud800]"),
        ("val-2.jpg", "[a circle]"),
    ]
    lines = [json.dumps({"image": image, "caption": caption}) for image, caption in questions]
    (photos / "in.jsonl").write_text("\r\n".join(["{broken", *lines]))
    arguments = [
        "predict",
        "--batch",
        photos / "in.jsonl",
        "--checkpoint",
        run / "checkpoints/best.ckpt",
        "--coco",
        photos / "coco.json",
    ]
    with (
        mock.patch.object(sys, "argv", list(map(str, arguments))),
        contextlib.redirect_stdout(io.StringIO()) as output,
        pytest.raises(SystemExit, match="7 of 9 questions failed"),
    ):
        main()
    printed = list(map(json.loads, output.getvalue().splitlines()))
    assert [len(line.get("phrases", [])) for line in printed] == [0, 0, 0, 2, 0, 0, 0, 0, 1]
    assert all(f"line {number}" in line["error"] for number, line in enumerate(printed, 1) if "phrases" not in line)
    assert len(read_json(photos / "coco.json")["images"]) == 2
