"""Label files: other tools read them, they replace nothing of the user's, and a job survives anything."""

import contextlib
import errno
import io
import json
import os
import shutil
import sys
from unittest import mock

import numpy as np
import pytest
import supervision
import yaml
from PIL import Image
from pycocotools.coco import COCO

from grounding import Predictor
from grounding.cli.predict import main
from grounding.data.readers import JsonLines
from grounding.data.sets import Coco, Yolo
from grounding.io.own_files import OwnFiles
from grounding.jobs.exports import Labelled, Question, jsonl_text
from grounding.jobs.outputs import Outputs
from grounding.prediction.answers import GroundedPhrase, Instance
from tests.prediction.paint import Paint, painted
from tests.support import command, read_json, refusal

ONE, TWO = (10, 20, 50, 80), (60, 5, 100, 45)


def phrase(text, span, boxes, present=0.9, is_class=False):
    instances = [Instance(box, 0.5) for box in boxes]
    return GroundedPhrase(text, span, boxes[0], 0.5, [], text.split()[-1], present, instances, is_class, is_class)


@pytest.fixture
def answers(tmp_path):
    """Two photos of one name, of which one is stored on its side, written in every form."""
    first, second, exif = tmp_path / "a/photo.jpg", tmp_path / "b/photo.jpg", Image.Exif()
    exif[0x0112] = 6
    for path, size, options in ((first, (200, 100), {}), (second, (100, 120), {"exif": exif})):
        path.parent.mkdir()
        Image.new("RGB", size).save(path, **options)
    sentence = [phrase("two dogs", (1, 9), [ONE, TWO]), phrase("a yeti", (16, 22), [ONE], present=0.2)]
    ball, dogs = phrase("A red: ball", (0, 11), [TWO], is_class=True), phrase("dog", (0, 3), [ONE], is_class=True)
    questions = [Question.of("[two dogs] and [a yeti]", sentence, 0.5), Question.of(["dog"], [dogs], 0.5)]
    photos = [
        Labelled(first, "a/photo.jpg", (200, 100), questions),
        Labelled(second, "b/photo.jpg", (120, 100), [Question.of(["A red: ball"], [ball], 0.5)]),
    ]
    outputs = Outputs([first, second], OwnFiles, tmp_path / "coco.json", tmp_path / "yolo")
    for number, photo in enumerate(photos):
        outputs.write_photo(number, photo)
    outputs.write_labels(lambda: photos)
    return photos


def test_pycocotools_reads_and_draws_each_instance_once(answers, tmp_path):
    coco = COCO(tmp_path / "coco.json")
    assert [category["name"] for category in coco.cats.values()] == ["dog", "yeti", "A red: ball"]
    assert [(image["file_name"], image["width"], image["height"]) for image in coco.imgs.values()] == [
        ("a/photo.jpg", 200, 100),
        ("b/photo.jpg", 120, 100),
    ]
    assert [(one["image_id"], one["category_id"], one["bbox"], one["area"]) for one in coco.anns.values()] == [
        (1, 1, [10, 20, 40, 60], 2400), (1, 1, [60, 5, 40, 40], 1600), (2, 3, [60, 5, 40, 40], 1600)
    ]  # fmt: skip
    coco.showAnns(list(coco.anns.values()), draw_bbox=True)


def test_supervision_reads_the_yolo_folder(answers, tmp_path):
    dataset = supervision.DetectionDataset.from_yolo(
        *(str(tmp_path / "yolo" / name) for name in ("images", "labels", "data.yaml"))
    )
    assert dataset.classes == (tmp_path / "yolo/classes.txt").read_text().splitlines() == ["dog", "yeti", "A red: ball"]
    ball, dogs = sorted((found for _, _, found in dataset), key=len)
    np.testing.assert_allclose(np.vstack([dogs.xyxy, ball.xyxy]), [ONE, TWO, TWO], atol=0.01)
    assert [*dogs.class_id, *ball.class_id] == [0, 0, 2]


def test_our_own_readers_read_every_form(answers, tmp_path):
    yolo = Yolo(tmp_path / "yolo")
    for photos in (Coco(tmp_path / "coco.json").labelled("train"), yolo.labelled("train") + yolo.labelled("val")):
        things = sorted((thing.label, *np.round(thing.box)) for photo in photos for thing in photo.annotations)
        assert len(photos) == 2 and things == [("A red: ball", *TWO), ("dog", *ONE), ("dog", *TWO)]
    (tmp_path / "out").mkdir()
    (tmp_path / "out/val.jsonl").write_text("".join(jsonl_text(answers, tmp_path / "out", mark_absent=True)))
    reader = JsonLines(tmp_path / "out")
    first, second = reader.read("val")
    assert first.phrase_texts == ["two dogs", "a yeti", "dog"] and (reader.images / second.file).samefile(
        answers[1].path
    )
    assert [(one.boxes, one.absent) for one in first.phrases] == [((ONE, TWO), False), ((), True), ((ONE,), False)]


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for number in range(6):
        painted(number)[0].save(folder / f"{number}.png")
    return folder


@pytest.fixture
def asked(photos, paint_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "classes.txt").write_text("red\nZebra\nblue\nred thing\n")
    return ["predict", photos, "--classes", "classes.txt", "--checkpoint", paint_model, "--trust", "--effort", "fast"]


EVERY_OUTPUT = ["--coco", "coco.json", "--yolo", "yolo", "--jsonl", "train.jsonl", "--pictures", "photos/drawn"]


def label_files(folder):
    paths = [folder / "coco.json", folder / "train.jsonl", *folder.glob("yolo/**/*.txt"), folder / "yolo/data.yaml"]
    return {path.relative_to(folder): path.read_text() for path in paths}


def test_a_folder_gives_every_output_with_the_classes_as_typed(asked, photos, tmp_path):
    shutil.copy(photos / "0.png", photos / "0.jpg")
    (tmp_path / "elsewhere").mkdir()
    shutil.move(photos / "5.png", tmp_path / "elsewhere")
    (photos / "linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/loop").symlink_to(photos)
    lines = list(map(json.loads, command(*asked, *EVERY_OUTPUT).splitlines()))
    assert [line["image"] for line in lines] == ["0.jpg", "0.png", "1.png", "2.png", "3.png", "4.png", "linked/5.png"]
    names = [category["name"] for category in read_json("coco.json")["categories"]]
    assert (
        names
        == yaml.safe_load((tmp_path / "yolo/data.yaml").read_text())["names"]
        == ["red", "Zebra", "blue", "red thing"]
    )
    assert len(read_json("coco.json")["annotations"]) == 7 * 6 and len(JsonLines(tmp_path).read("train")) == 7
    train, val = ((tmp_path / f"yolo/{split}.txt").read_text().split() for split in ("train", "val"))
    assert val and len({*train, *val}) == len(train + val) == len(list(photos.glob("drawn/*.jpg"))) == 7

    assert len(command(*asked, "--coco", "coco.json", "--several-classes", "--overwrite").splitlines()) == 7, (
        "its pictures are no photos"
    )
    assert len(read_json("coco.json")["annotations"]) == 7 * 9
    command(*asked, "--coco", "coco.json", "--threshold", 1, "--overwrite")
    assert read_json("coco.json")["annotations"] == []


@pytest.mark.parametrize(
    ("mine", "flags"),
    [
        ("best/0.jpg", "--pictures best"),
        ("yolo/data.yaml", "--yolo yolo"),
        ("yolo/images/other.jpg", "--yolo yolo"),
        ("labels.json", "--coco labels.json"),
        ("labels.jsonl", "--jsonl labels.jsonl"),
    ],
)
def test_a_users_file_is_never_replaced(asked, tmp_path, mine, flags):
    (tmp_path / mine).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / mine).write_text("mine")
    assert "not written by this program" in refusal(*asked, *flags.split())
    assert (tmp_path / mine).read_text() == "mine"


def test_our_file_is_the_users_once_they_edit_it_and_bad_outputs_are_named(asked, photos, tmp_path):
    command(*asked, "--coco", "coco.json")
    (tmp_path / "coco.json").write_text((tmp_path / "coco.json").read_text().replace("Zebra", "zebra"))
    assert "has been changed since" in refusal(*asked, "--coco", "coco.json")
    assert "named twice" in refusal(*asked, "--coco", "one", "--jsonl", "one")
    assert "is a folder" in refusal(*asked, "--coco", tmp_path)
    assert "cannot be written" in refusal(*asked, "--coco", photos / "0.png/deep/coco.json")
    assert "is a file" in refusal("predict", photos, photos / "0.png")
    (tmp_path / "clip.mp4").write_bytes(b"\0\0\0 ftypisom")
    assert "a video must be saved as frames" in refusal("predict", "clip.mp4", "dog")


@pytest.mark.parametrize("output", [EVERY_OUTPUT[start : start + 2] for start in (0, 2, 4, 6)], ids=lambda one: one[0])
def test_a_job_is_its_photos_its_questions_its_model_and_its_threshold(asked, photos, paint_model, tmp_path, output):
    def written():
        files = (path for path in tmp_path.rglob("*") if path.is_file() and "/." not in path.as_posix())
        return {path: path.read_bytes() for path in files if str(path.relative_to(tmp_path)).startswith(output[1])}

    model = shutil.copy(paint_model, tmp_path / "model.ckpt")
    job = [*asked, *output, "--checkpoint", model]
    command(*job)
    before = written()
    command(*asked, *output)
    for flags in ("--threshold 0.9", "--present 0.9", "--effort normal", "--several-classes"):
        assert "belongs to another job" in refusal(*job, *flags.split())

    painted(9)[0].save(other_photo := tmp_path / "9.png")
    command("export", paint_model, other_model := tmp_path / "model.safetensors")
    changes = {photos / "0.png": other_photo.read_bytes(), tmp_path / "classes.txt": b"red", model: b"retrained"}
    for path, content in changes.items():
        original = path.read_bytes()
        path.write_bytes(content)
        assert "belongs to another job" in refusal(*job)
        path.write_bytes(original)
    assert "belongs to another job" in refusal(*job, "--checkpoint", other_model)
    (photos / "5.png").unlink()
    assert "belongs to another job" in refusal(*job)
    assert before and written() == before


def test_a_batch_with_other_captions_and_a_picture_of_another_caption_are_other_jobs(asked, photos, tmp_path):
    def batch(caption):
        (tmp_path / "in.jsonl").write_text(json.dumps({"image": "photos/0.png", "caption": caption}))
        return "predict", "--batch", "in.jsonl", *asked[4:], "--coco", "coco.json"

    def drawn(caption):
        return "predict", photos / "0.png", caption, *asked[4:], "--picture", "picture.png"

    for job in (batch, drawn):
        command(*job("red, blue"))
        assert "belongs to another job" in refusal(*job("green, blue"))
        command(*job("green, blue"), "--overwrite")
    assert [one["name"] for one in read_json("coco.json")["categories"]] == ["green", "blue"]


def test_overwriting_asks_only_about_new_photos_and_leaves_none_of_the_old(asked, photos, tmp_path):
    command(*asked, "--yolo", "yolo")
    (photos / "0.png").unlink()
    painted(9)[0].save(photos / "9.png")
    before = Paint.extracted
    command(*asked, "--yolo", "yolo", "--overwrite")
    assert Paint.extracted - before == 1
    assert sorted(path.stem for path in tmp_path.glob("yolo/[!.]*/*")) == sorted("123459" * 2)


def test_the_chunker_and_an_export_go_through_the_same_guard(run, scenes, paint_model, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    assert "not written by this program" in refusal("train_chunker", notes, "--root", scenes)
    for _ in range(2):
        command("export", paint_model, model := tmp_path / "model.safetensors")
    assert "belongs to another job" in refusal("export", run / "checkpoints/best.ckpt", model)
    assert notes.read_text() == "mine"


@contextlib.contextmanager
def failing_after(count, error):
    predict, left = Predictor.predict, iter(range(count, -99, -1))

    def failing(*arguments, **options):
        if next(left) <= 0:
            raise error
        return predict(*arguments, **options)

    with mock.patch.object(Predictor, "predict", failing), pytest.raises(SystemExit):
        yield


def test_a_killed_job_goes_on_where_it_stopped(asked, tmp_path):
    with failing_after(4, SystemExit):
        command(*asked, *EVERY_OUTPUT)
    (journal,) = tmp_path.glob(".coco.json.progress/*/*.jsonl")
    os.truncate(journal, journal.stat().st_size - 9)
    before = Paint.extracted
    assert len(command(*asked, *EVERY_OUTPUT).splitlines()) == 6 and Paint.extracted - before == 3
    resumed = label_files(tmp_path)
    shutil.rmtree(tmp_path / ".coco.json.progress")
    command(*asked, *EVERY_OUTPUT)
    assert label_files(tmp_path) == resumed


def test_a_full_disk_stops_the_job_and_loses_nothing(asked, monkeypatch):
    sync, left = os.fsync, iter(range(3, -99, -1))

    def filling(descriptor):
        if next(left) <= 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    with mock.patch.object(os, "fsync", filling):
        assert "No space left" in refusal(*asked, "--yolo", "yolo")
    before = Paint.extracted
    command(*asked, "--yolo", "yolo")
    assert Paint.extracted - before == 3 and len(os.listdir("yolo/labels")) == 6  # noqa: PTH208


def test_part_of_a_job_fills_a_new_file_and_never_replaces_a_good_one(asked, photos, tmp_path):
    with failing_after(2, KeyboardInterrupt):
        command(*asked, "--coco", "coco.json")
    assert len(read_json("coco.json")["images"]) == 2
    command(*asked, "--coco", "coco.json")
    good = read_json("coco.json")
    with failing_after(2, KeyboardInterrupt):
        command(*asked, "--coco", "coco.json", "--threshold", 0.9, "--overwrite")
    (tmp_path / "in.jsonl").write_text('{"image": "gone.jpg", "caption": "[a]"}')
    failing = ("predict", "--batch", "in.jsonl", *asked[4:], "--coco", "coco.json", "--overwrite")
    assert "1 of 1 questions failed" in refusal(*failing)
    assert read_json("coco.json") == good and len(good["images"]) == 6


def test_a_photo_that_goes_during_the_run_costs_only_itself(asked, photos, monkeypatch):
    predict = Predictor.predict
    monkeypatch.setattr(
        Predictor,
        "predict",
        lambda *arguments, **options: (photos / "3.png").unlink(True) or predict(*arguments, **options),
    )
    assert "1 of 6 questions failed" in refusal(*asked, *EVERY_OUTPUT)
    assert len(read_json("coco.json")["images"]) == 5
    monkeypatch.setattr(
        Predictor, "predict", lambda *given, **options: (photos / "4.png").unlink(True) or predict(*given, **options)
    )
    assert "1 of 5 questions failed" in refusal(*asked, *EVERY_OUTPUT, "--threshold", 0.6, "--overwrite")
    assert len(read_json("coco.json")["images"]) == 5, "and a good file is not replaced by part of a job"


@pytest.mark.parametrize("first", [0, 1])
def test_shards_share_the_photos_and_the_last_one_merges(asked, tmp_path, first):
    answered = []
    for number in range(first, first + 3):
        assert not (tmp_path / "coco.json").exists() or len(answered) == 6
        answered += command(*asked, *EVERY_OUTPUT, "--shard", f"{number}/3").splitlines()
    merged = label_files(tmp_path)
    shutil.rmtree(tmp_path / ".coco.json.progress")
    assert sorted(answered) == command(*asked, *EVERY_OUTPUT).splitlines() and label_files(tmp_path) == merged


def test_one_bad_line_costs_only_that_line(run, photos):
    (photos / "1.png").write_bytes((photos / "1.png").read_bytes()[:100])
    questions = [
        ("1.png", "[a circle]"),
        ("0.png", "[\u200b]"),
        ("0.png", ["circle", "square"]),
        ("gone.jpg", "[a]"),
        ("x" * 5000, "[a]"),
        ("a\0.jpg", "[a]"),
        ("0.png", "[a \ud800]"),
        ("2.png", "[a circle]"),
    ]
    lines = [json.dumps({"image": image, "caption": caption}) for image, caption in questions]
    (photos / "in.jsonl").write_text("\r\n".join(["{broken", *lines]))
    model = ["--checkpoint", run / "checkpoints/best.ckpt"]
    arguments = ["predict", "--batch", photos / "in.jsonl", *model, "--coco", photos / "coco.json"]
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
