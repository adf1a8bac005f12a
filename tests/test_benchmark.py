"""That the benchmark compares what it should. Nothing here is timed."""

import shutil

import pytest
import torch
from huggingface_hub.constants import HF_HOME

from benchmarks import baselines, figures, rebuild, scale, soft_labels
from benchmarks.page import gestures
from benchmarks.questions.asking import Asked, Question, score
from grounding import GroundingError, Predictor
from grounding.annotator.documents import Mark
from grounding.crf import ChainCRF, soft_label_loss
from grounding.data.scenes import write_scenes
from grounding.regions.owl import Owl
from grounding.runs.checkpoint import SHIPPED_GROUNDER, load_checkpoint
from grounding.runs.configuration import compose_settings
from grounding.runs.folder import RunFolder
from tests.support import REPOSITORY, command, own_data, read_json, script


@pytest.mark.parametrize("lengths", [None, torch.tensor([4, 1, 2])])
def test_the_baseline_computes_what_the_crf_does(lengths):
    torch.manual_seed(0)
    scores, targets = (torch.randn(3, 4, 5), torch.randn(3, 3, 5, 5)), torch.randn(3, 4, 5).softmax(2)
    ours = soft_label_loss(ChainCRF(*scores, lengths=lengths), targets)
    torch.testing.assert_close(baselines.batched_loss(*scores, targets, lengths), ours)


def test_the_random_cache_trains_with_nothing_left_to_extract(tmp_path, monkeypatch):
    root = write_scenes(tmp_path, {"train": 1, "val": 1, "test": 1})
    real = own_data(tmp_path / "cache", "flickr30k", root, "test=false", "compose.absent=1")
    command("train", *real, f"output_dir={tmp_path}/real")
    random = scale.fill(RunFolder(tmp_path / "real").read_settings(), tmp_path / "random")
    monkeypatch.delattr(Owl, "network")
    command("train", *real, *random, "logger.mode=offline", f"output_dir={tmp_path}/run")
    assert read_json(tmp_path / "run/metrics.json")["val"]["merged"]["ceiling"]["all"] == 1
    entry = next((tmp_path / "cache/regions").glob("*/*.safetensors"))
    assert {path.stat().st_size for path in (tmp_path / "random/regions").glob("*/*.safetensors")} == {
        entry.stat().st_size
    }


def test_the_simulated_user_pays_for_each_kind_of_mistake():
    one, two, three = (Mark(label=label, box=(20 * label, 0, 20 * label + 10, 10)) for label in (1, 2, 3))
    assert gestures([one, two], [two, one], 0.5) == 0
    assert gestures([], [one, two, three], 0.5) == 3 + 2
    assert gestures([one, one, three], [one], 0.5) == 2
    assert gestures([one.model_copy(update={"label": 2})], [one], 0.5) == 2


@pytest.mark.slow
def test_the_study_scores_val_and_test_together(tiny, tmp_path, monkeypatch):
    overrides = [one for one in tiny if "max_epochs" not in one]
    flags = ["--kinds", "tokens", "--detector", "regions=shapes", "--seeds", "1", "--epochs", "1"]
    monkeypatch.setattr("sys.argv", ["study", str(tmp_path), *overrides, *flags])
    soft_labels.main()
    splits = read_json(tmp_path / "tokens/SL-CCRF/0/metrics.json").values()
    hits = sum(one["phrases"] * one["merged"]["recall@1"]["all"] for one in splits)
    row = next(line for line in (tmp_path / "table.md").read_text(encoding="utf-8").splitlines() if "tokens" in line)
    assert float(row.split("|")[-2]) == pytest.approx(100 * hits / sum(one["phrases"] for one in splits), abs=0.06)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_questions_are_judged_in_the_frame_of_the_file(small, scene):
    (phrase,) = small.predict(scene, "[a circle]")
    doubled = tuple(2 * side for side in phrase.box)
    questions = [Question("right", "[a circle]", doubled), Question("wrong", "[a circle]", (0, 0, 1, 1))]
    questions += [Question("absent", "[a circle]", False), Question("pin", "[a circle]", (2, 2, 9, 9), 0, (2, 2, 9, 9))]
    scores = score(small, [Asked(scene, (320, 320), questions)])
    assert scores == {"right": (100, 1), "wrong": (0, 1), "absent": (0, 1), "pin": (100, 1)}


def test_the_rebuild_names_what_is_missing_before_any_slow_work(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(rebuild, "_run", None)
    root = shutil.copytree(scenes, tmp_path / "data")
    (tmp_path / "annotations").mkdir()
    (tmp_path / "annotations/instances_train2017.json").write_text('{"images": [], "annotations": []}')
    for spoil, message in (
        (None, "lacks 32 of the photos of .*coco/train.txt: 000000000009.jpg"),
        ("test.txt", "test.txt does not exist"),
        ("flickr30k-images/val-3.jpg", "val-3.jpg"),
    ):
        if spoil:
            (root / spoil).unlink()
        with pytest.raises(GroundingError, match=message):
            rebuild.rebuild(tmp_path / "out", root, tmp_path, root, 1, 1, [])


@pytest.mark.slow
def test_a_small_rebuild_runs_in_one_piece_from_an_empty_cache(flickr, tmp_path):
    if not (coco := flickr.parent / "detection/coco").is_dir():
        pytest.skip("COCO is not beside the data")
    for split, count in (("train", 8), ("val", 3), ("test", 3)):
        names = (REPOSITORY / f"data/subsets/small/{split}.txt").read_text().split()
        (tmp_path / f"{split}.txt").write_text("\n".join(names[:count]))
    output, cache, home = tmp_path / 'it\'s "out"', tmp_path / "cache", tmp_path / "home"
    flags = ["--root", flickr, "--coco", coco, "--splits", tmp_path, "--seeds", 1]
    overrides = [f"cache_dir={cache}", "logger.mode=disabled"]
    # The hub's folder would otherwise move with the user's cache folder.
    done = script("-m", "benchmarks.rebuild", output, *flags, *overrides, XDG_CACHE_HOME=str(home), HF_HOME=HF_HOME)
    assert done.returncode == 0, done.stderr
    assert not (home / "grounding").exists()
    # The calibration also sees its eight photos in a mirror.
    assert len(list(cache.glob("regions/*/*.safetensors"))) == 14 + 11 + 8
    assert len(list(cache.glob("text/*/*.safetensors"))) < 80
    weights = output / "weights"
    assert (weights / "calibration.safetensors").is_file()
    predictor = Predictor(weights / "grounder.safetensors", chunker=weights / "chunker.safetensors")
    assert predictor.predict(flickr / f"flickr30k-images/{names[0]}.jpg", "[A man] waits.")[0].text == "A man"


def test_the_shipped_weights_have_the_settings_of_their_experiment():
    wanted = compose_settings("experiment=shipped", "data.root=.", "mix.coco.root=.").flat()
    given = load_checkpoint(SHIPPED_GROUNDER).card.settings.flat()
    differing = {key for key in wanted if wanted[key] != given[key] and not key.startswith("logger.")}
    assert differing - {"seed", "trainer.enable_progress_bar"} == {"data.root", "data.splits", "mix.coco.root"}


def test_the_readme_has_the_rows_that_the_command_prints():
    readme = (REPOSITORY / "README.md").read_text(encoding="utf-8")
    assert all(f"| {photos} | {what} |" in readme for photos, what, _, _ in figures.HEADLINES)
