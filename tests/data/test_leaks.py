"""No photo is both trained on and scored, whatever the reader and the task."""

import json
import shutil

import pytest
from PIL import Image

from grounding import GroundingError
from grounding.data.leaks import Split, keep_apart
from grounding.regions.shapes import ShapeExtractor
from tests.prediction.paint import Paint
from tests.support import command, own_data, refusal


def write_split(root, split, names):
    phrases = [{"span": [0, 5], "boxes": [[10, 10, 60, 60]]}]
    lines = [json.dumps({"image": name, "caption": "shape", "phrases": phrases}) for name in names]
    (root / f"{split}.jsonl").write_text("\n".join(lines))


@pytest.fixture
def root(scenes, tmp_path):
    (root := tmp_path / "data").mkdir()
    for number in range(6):
        shutil.copy(scenes / f"flickr30k-images/train-{number}.jpg", root / f"{number}.jpg")
    shutil.copy(root / "0.jpg", root / "copy.jpg")
    Image.open(root / "0.jpg").save(root / "lossless.png")
    Image.open(root / "0.jpg").resize((120, 100)).save(root / "again_000.jpg", quality=50)
    for split, names in (("train", ["0.jpg", "1.jpg", "2.jpg"]), ("val", ["3.jpg"]), ("test", ["4.jpg"])):
        write_split(root, split, names)
    return root


@pytest.fixture(params=["grounding", "detection"])
def arguments(request, root, cache, paint_model, tmp_path):
    output = f"output_dir={tmp_path / 'run'}"
    if request.param == "grounding":
        return own_data(cache, "jsonl", root, "regions=shapes", output)
    common = ["trust=true", "logger.mode=disabled", f"cache_dir={cache}", output]
    return ["data=jsonl", f"data.root={root}", "task=detection", f"init={paint_model}", *common]


@pytest.mark.parametrize(
    ("split", "name", "message"),
    [
        ("val", "0.jpg", "of train are also in val.*the id 0"),
        ("val", "copy.jpg", "of train are also in val.*0.jpg, which is .*copy.jpg"),
        ("val", "lossless.png", "lossless.png"),
        ("test", "copy.jpg", "of train are also in test.*test=false"),
        ("test", "3.jpg", "of val are also in test"),
    ],
)
def test_a_shared_photo_is_refused_before_any_extraction(arguments, root, monkeypatch, split, name, message):
    for extractor in (ShapeExtractor, Paint):
        monkeypatch.setattr(extractor, "extract", None)
    write_split(root, split, ["5.jpg", name])
    for program in ("train", "prepare"):
        with pytest.raises(SystemExit, match=message):
            command(program, *arguments)


def test_a_few_copies_are_named_and_never_trained_on(arguments, root, monkeypatch, tmp_path):
    monkeypatch.setattr("grounding.data.leaks._FEW_COPIES", 1 / 3)
    write_split(root, "test", ["4.jpg", "copy.jpg"])
    said = command("train", *arguments)
    assert "does not train on them" in said and "copy.jpg" in said and "look like" not in said
    write_split(root, "train", ["1.jpg", "2.jpg"])
    command("train", *arguments, f"output_dir={tmp_path / 'clean'}")
    with_copy, clean = (json.loads((tmp_path / run / "provenance.json").read_text()) for run in ("run", "clean"))
    assert with_copy["photos"] == clean["photos"]


def test_the_official_splits_of_flickr30k_run_despite_their_copy(flickr, tmp_path):
    def split(name):
        ids = (flickr / f"{name}.txt").read_text().split()
        # The others need not be read.
        files = {one: f"{one}.jpg" if one in ("2851198725", "3050606344") else "none.jpg" for one in ids}
        return Split(name, name == "train", "", flickr / "flickr30k-images", files)

    assert keep_apart([split("test"), split("train")], tmp_path) == {"train": {"2851198725"}, "test": set()}


def test_a_photo_that_was_saved_again_is_named_and_not_refused(arguments, root):
    write_split(root, "val", ["3.jpg", "again_000.jpg"])
    said = command("train", *arguments)
    assert "1 of the photos of train look like one of val" in said and "again_000.jpg" in said


def test_a_split_that_the_run_left_out_is_checked_when_it_is_scored(arguments, root, tmp_path):
    write_split(root, "test", ["copy.jpg"])
    assert "look like" not in command("train", *arguments, "test=false")
    scoring = [f"checkpoint={tmp_path}/run/checkpoints/best.ckpt", "trust=true", f"output_dir={tmp_path}/scored"]
    assert "copy.jpg" in refusal("evaluate", *scoring, "split=test")
    assert "Results on train" in command("evaluate", *scoring, "split=train")


def test_an_export_does_not_take_a_folder_called_data_for_its_training_set(cache, root, tmp_path, monkeypatch):
    command("train", *own_data(cache, "jsonl", root, "regions=shapes", f"output_dir={tmp_path / 'run'}"))
    command("export", tmp_path / "run/checkpoints/best.ckpt", tmp_path / "model.safetensors")
    write_split(root, "train", ["3.jpg"])
    monkeypatch.chdir(tmp_path)
    scoring = ["checkpoint=model.safetensors", "trust=true", f"data.root={root}", f"cache_dir={tmp_path}/cache"]
    assert "Results on val" in command("evaluate", *scoring, "split=val", "output_dir=scored")


def test_a_run_is_not_resumed_on_other_photos(arguments, root, tmp_path):
    command("train", *arguments)
    shutil.copy(root / "5.jpg", root / "1.jpg")
    assert "A train photo has changed" in refusal("train", f"resume={tmp_path}/run", "trust=true")


def test_entities_lists_that_share_an_id_are_refused_with_no_photo_there(scenes, cache, tmp_path):
    for split, names in (("train", "train-0 train-1"), ("val", "val-0 train-1")):
        (tmp_path / f"{split}.txt").write_text(names.replace(" ", "\n"))
    folders = [f"data.splits={tmp_path}", f"data.images={tmp_path}", f"output_dir={tmp_path}/run", "test=false"]
    assert "the id train-1" in refusal("train", *own_data(cache, "flickr30k", scenes, *folders))


def test_between_sets_a_resized_copy_is_known_by_its_number_and_its_look(root, tmp_path):
    def check(*files, is_training=False):
        trained = Split("train", True, "ours", root, {"0": "0.jpg"})
        keep_apart([trained, Split("their_val", is_training, "theirs", root, dict(files))], tmp_path)

    check(("0", "1.jpg"))
    check(("0", "copy.jpg"), is_training=True)
    with pytest.raises(GroundingError, match="again_000"):
        check(("1", "again_000.jpg"))
