"""Training on several data sets at once."""

import json
import shutil

import pytest
import yaml
from PIL import Image

from grounding import Predictor
from grounding.runs.folder import RunFolder
from grounding.training import GroundingDataModule, compose_settings
from tests.support import command, read_json, refusal


@pytest.fixture
def discs(tmp_path):
    """A COCO set whose file names are the same in train and val."""
    root = tmp_path / "discs"
    for split, count in (("train", 6), ("val", 3)):
        (root / split).mkdir(parents=True)
        images, boxes = [], []
        for number in range(count):
            image = Image.new("RGB", (160, 160), "white")
            for place in range(3):
                left, top = 10 + 50 * place, 10 + 12 * number + 40 * (split == "val")
                image.paste("red", (left, top, left + 30, top + 30))
                boxes.append({"id": len(boxes), "image_id": number, "category_id": 1, "bbox": [left, top, 30, 30]})
            image.save(root / split / f"{number}.png")
            images.append({"id": number, "file_name": f"{number}.png", "width": 160, "height": 160})
        content = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "tile"}]}
        (root / split / "_annotations.coco.json").write_text(json.dumps(content))
    return root


def test_each_set_is_trained_on_and_has_its_own_score(tiny, discs, tmp_path):
    run, mixed = tmp_path / "run", ["mix=coco", f"mix.coco.root={discs}", "model.reasons=true"]
    data = GroundingDataModule(compose_settings(*tiny, *mixed))
    photos = [one.unpack() for one in data.listings["train"].photos]
    assert len(photos) == 32 + 2 * 6, "only the mixed set has composed captions"
    assert any(phrase.types == ("order",) for phrase in photos[-1].phrases)

    command("train", *tiny, *mixed, f"output_dir={run}")
    metrics, curves = read_json(run / "metrics.json"), RunFolder(run).read_curves()
    assert {name: own["phrases"] for name, own in metrics.items()} == {"val": 56, "coco_val": 3, "test": 40}
    for name in ("val", "coco_val"):
        assert curves[f"{name}/any_recall@5"][-1][1] == pytest.approx(metrics[name]["any"]["recall@5"]["all"])
    command("report", run, "--split", "coco_val")
    assert "data:image/jpeg" in (run / "report.html").read_text(encoding="utf-8")

    best = run / "checkpoints/best.ckpt"
    command("evaluate", f"checkpoint={best}", "split=coco_val", f"output_dir={tmp_path / 'again'}")
    assert read_json(tmp_path / "again/metrics.json")["coco_val"]["phrases"] == 3
    command("export", best, tmp_path / "model.safetensors")
    assert str(tmp_path).encode() not in (tmp_path / "model.safetensors").read_bytes()

    moved = shutil.move(discs, tmp_path / "moved")
    assert "mix.coco.root" in refusal("train", f"resume={run}", "trainer.max_epochs=2")
    assert "Epoch 2" in command("train", f"resume={run}", "trainer.max_epochs=2", f"+mix.coco.root={moved}")
    assert Predictor(best).predict(moved / "val/0.png", "[a tile]")[0].text == "a tile"


@pytest.mark.parametrize(
    ("split", "scene", "named"), [("train", "val-1", "coco_train"), ("val", "train-1", "coco_val")]
)
def test_a_photo_in_one_sets_train_and_anothers_val_is_refused(tiny, scenes, discs, tmp_path, split, scene, named):
    shutil.copy(scenes / f"flickr30k-images/{scene}.jpg", discs / split / "2.png")
    message = refusal("train", *tiny, "mix=coco", f"mix.coco.root={discs}", f"output_dir={tmp_path / 'run'}")
    assert named in message and f"{scene}.jpg" in message and "2.png" in message


def test_one_file_cannot_be_a_sets_train_and_its_val(tiny, discs, tmp_path):
    mixed = ["mix=coco", f"mix.coco.root={discs}/train/_annotations.coco.json"]
    assert "has no val split" in refusal("train", *tiny, *mixed, f"output_dir={tmp_path / 'run'}")


def test_a_set_of_labels_does_not_ignore_mix(discs, tmp_path):
    sets = ["data=coco", f"data.root={discs}", "mix=coco", f"mix.coco.root={discs}"]
    assert "mix would have no effect" in refusal("train", *sets, f"output_dir={tmp_path / 'run'}")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["mix=coco"], "mix.coco.root"),
        (["+mix.mine.root=there"], "mix.mine: format must be one of"),
        (["+mix.mine.format=jsonl", "+mix.mine.root=nowhere"], "mix.mine.root"),
        (["+mix.mine.format=jsonl", "+mix.mine.roots=."], "mix.mine.roots is unknown"),
        (["+mix.mine.format=jsonl", "+mix.mine.root=no/data.here"], "no/data.here does not exist. Check mix.mine.root"),
        (["+mix.mine.format=jsonl", "+mix.mine.root=."], "mix.mine.splits"),
        (["+mix.mine.format=jsonl", "+mix.mine.root=.", "+mix.mine.batch_size=0"], "Settings of mix.mine"),
        (["+mix.composed.format=jsonl", "+mix.composed.root=."], "mix.composed needs another name"),
    ],
)
def test_a_set_that_is_badly_given_is_named(tiny, tmp_path, overrides, message):
    assert message in refusal("train", *tiny, *overrides, f"output_dir={tmp_path / 'run'}")


def test_a_stored_set_imports_nothing_without_trust(run, tmp_path):
    copied = shutil.copytree(run, tmp_path / "run")
    settings = yaml.safe_load((copied / "config.yaml").read_text()) | {"mix": {"mine": {"_target_": "os.getcwd"}}}
    (copied / "config.yaml").write_text(yaml.safe_dump(settings))
    assert "mix.mine._target_=os.getcwd" in refusal("train", f"resume={copied}")
