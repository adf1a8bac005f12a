"""Training and evaluating on a set of labels."""

import contextlib
import io
import json
import random

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from grounding import Predictor
from grounding.detection.average_precision import Scored
from grounding.runs.folder import RunFolder
from grounding.structures.objects import AnnotatedPhoto, Annotation, Detection
from tests.prediction.paint import SIDE, painted
from tests.support import SMALL_BERT, command, read_json, refusal

NAMES = {"red": "RBC", "green": "WBC"}


@pytest.fixture
def root(tmp_path):
    """As YOLO, and as JSON Lines beside it."""
    (root := tmp_path / "data").mkdir()
    (root / "classes.txt").write_text("RBC\nWBC")
    for split, seeds in (("train", range(8)), ("val", range(8, 13))):
        (root / split).mkdir()
        lines = []
        for seed in seeds:
            image, boxes = painted(seed, inset=2)
            image.save(root / f"{split}/{seed}.png")
            rows = [
                (index, (a + c) / 2, (b + d) / 2, c - a, d - b)
                for index, one in enumerate(NAMES)
                for a, b, c, d in boxes[one]
            ]
            (root / f"{split}/{seed}.txt").write_text(
                "\n".join(f"{row[0]} " + " ".join(str(x / SIDE) for x in row[1:]) for row in rows)
            )
            lines += [
                {"image": f"{split}/{seed}.png", "caption": name, "phrases": [{"span": [0, 3], "boxes": boxes[colour]}]}
                for colour, name in NAMES.items()
            ]
        (root / f"{split}.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return root


@pytest.fixture
def common(root, cache):
    return [f"data.root={root}", f"cache_dir={cache}", "trust=true", "logger.mode=disabled"]


@pytest.mark.parametrize("form", ["yolo", "jsonl"])
def test_a_sets_classes_are_learnt_scored_and_reported(common, paint_model, tmp_path, form):
    run = RunFolder(tmp_path / "run")
    said = command("train", f"data={form}", "task=detection", f"init={paint_model}", *common, f"output_dir={run.path}")
    results = read_json(run.metrics)["val"]
    assert "AP on val (5 photos)" in said and read_json(run.analysis)["learning"]["ap_before"]["val"] < 0.1
    assert results["detection"]["ap"] > 0.9 and results["merged"]["recall@1"]["all"] == 1
    assert list(results["detection"]["by_class"]) == ["RBC", "WBC"] and results["detection"]["ap_large"] is None
    assert len(Predictor(run.best, trust=True).detect(painted(99)[0], ["RBC", "blue"])) == 6

    command("evaluate", f"checkpoint={run.best}", "split=val", "trust=true", f"output_dir={tmp_path}/again")
    command("train", f"resume={run.path}", "trust=true")
    assert read_json(tmp_path / "again/metrics.json") == read_json(run.metrics) == {"val": results}
    command("report", run.path, "--trust")
    assert '"verdict":"right"' in run.report.read_text(encoding="utf-8") and "100.00" in command("compare", run.path)


def test_a_train_split_is_enough_and_a_prompt_reaches_the_detector(root, common, paint_model, tmp_path):
    scoring = ["evaluate", f"checkpoint={paint_model}", "data=yolo", *common, "split=val"]
    command(*scoring, "data.prompts={RBC:red}", f"output_dir={tmp_path}/told")
    by_class = read_json(tmp_path / "told/metrics.json")["val"]["detection"]["by_class"]
    assert by_class["RBC"] == pytest.approx(0.3) and by_class["WBC"] < 0.1
    assert "not one of the classes" in refusal(*scoring, "data.prompts={rbc:red}", f"output_dir={tmp_path}/wrong")
    (root / "val").rename(tmp_path / "away")
    assert "Cross-validated AP on 8 photos" in command(
        "train", "data=yolo", f"init={paint_model}", *common, f"output_dir={tmp_path}/run"
    )
    assert Predictor(tmp_path / "run/checkpoints/best.ckpt", trust=True).classes == ["RBC", "WBC"]


def test_a_network_that_was_trained_on_a_users_labels_goes_on_answering_them(root, common, tmp_path):
    detector = ["regions._target_=tests.prediction.paint.Paint", f"encoder.name={SMALL_BERT}"]
    command(
        "train",
        "data=jsonl",
        *common,
        *detector,
        "model.width=16",
        "protocol=any",
        "test=false",
        f"output_dir={tmp_path}/run",
    )
    predictor, image = Predictor(tmp_path / "run/checkpoints/best.ckpt", trust=True), painted(99)[0]
    assert predictor.predict(image, ["RBC"])[0].instances == predictor.predict(image, "[RBC]")[0].instances


def test_the_figures_are_those_of_pycocotools_used_as_its_own_demo_does():
    chance, photos, found, gold, results = random.Random(0), [], [], [], []
    for number in range(12):
        things, own = [], []
        for _ in range(6):
            x, y, side, label = (
                chance.random() * 300,
                chance.random() * 300,
                chance.choice([9, 50, 150]),
                chance.randrange(3),
            )
            crowd, area, shift, score = (
                chance.random() < 0.15,
                side * side * chance.random(),
                chance.random() * side / 3,
                chance.random(),
            )
            things.append(Annotation("abc"[label], (x, y, x + side, y + side), crowd, area, crowd))
            own.append(Detection("abc"[label], (x + shift, y, x + shift + side, y + side), score))
            common = {"image_id": number, "category_id": label}
            gold.append(common | {"id": len(gold) + 1, "bbox": [x, y, side, side], "iscrowd": int(crowd), "area": area})
            results.append(common | {"bbox": [x + shift, y, side, side], "score": score})
        photos.append(AnnotatedPhoto("", "", 500, 500, tuple(things), "abc"))
        found.append(own)
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {
            "info": {},
            "images": [{"id": n} for n in range(12)],
            "categories": [{"id": n} for n in range(3)],
            "annotations": gold,
        }
        coco.createIndex()
        theirs = COCOeval(coco, coco.loadRes(results), "bbox")
        theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    *ours, by_class = Scored(photos, found, "abc").results().values()
    assert ours == pytest.approx(theirs.stats[:6].tolist()) and sum(by_class.values()) / 3 == pytest.approx(
        theirs.stats[0]
    )


@pytest.mark.parametrize(("is_crowd", "ap50"), [(True, 1), (False, 1 / 3)])
def test_small_wrong_boxes_are_forgiven_inside_a_crowd_and_not_inside_a_difficult_box(is_crowd, ap50):
    gold = (Annotation("a", (0, 0, 100, 100), True, None, is_crowd), Annotation("a", (200, 0, 250, 50)))
    boxes = [(10, 10, 20, 20), (30, 30, 40, 40), (0, 0, 100, 99), (200, 0, 250, 50)]
    found = [Detection("a", box, 1 - rank / 10) for rank, box in enumerate(boxes)]
    assert Scored([AnnotatedPhoto("", "", 300, 300, gold, "a")], [found], "a").results()["ap50"] == pytest.approx(ap50)


def test_a_dense_photo_is_scored_whole():
    boxes = [(10 * number, 0, 10 * number + 9, 9) for number in range(200)]
    photo = AnnotatedPhoto("", "", 2000, 10, tuple(Annotation("a", box) for box in boxes), "a")
    assert Scored([photo], [[Detection("a", box, 0.9) for box in boxes]], "a").ap == pytest.approx(1)


def test_the_task_is_stated_and_never_guessed_from_a_name(root, common, paint_model, tmp_path):
    for file in root.glob("*.jsonl"):
        file.write_text(
            file.read_text()
            .replace('"WBC"', '"person on bike"')
            .replace('bike", "phrases": [{"span": [0, 3]', 'bike", "phrases": [{"span": [0, 14]')
        )
    for task, classes in (("detection", ["RBC", "person on bike"]), ("grounding", [])):
        command(
            "train",
            "data=jsonl",
            f"task={task}",
            f"init={paint_model}",
            *common,
            "test=false",
            f"output_dir={tmp_path / task}",
        )
        assert Predictor(tmp_path / task / "checkpoints/best.ckpt", trust=True).classes == classes


def test_a_model_is_not_scored_on_val_photos_that_it_learnt_from(root, common, paint_model, tmp_path):
    examples = [(root / f"val/{seed}.png", {"RBC": painted(seed, inset=2)[1]["red"]}) for seed in (8, 9)]
    Predictor(paint_model, trust=True).learn(examples).save(model := tmp_path / "model.safetensors")
    scoring = ("evaluate", f"checkpoint={model}", "data=yolo", *common, f"output_dir={tmp_path / 'run'}")
    assert "learnt from val/8.png" in refusal(*scoring, "split=val")
    command(*scoring, "split=train")
