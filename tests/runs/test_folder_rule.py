"""A run folder's results belong to its settings and weights, one process writes it, and its best never gets worse."""

import contextlib
import os
import random
import shutil

import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from grounding.runs.checkpoint import read_checkpoint
from grounding.runs.folder import RunFolder
from grounding.runs.writing import SCORE, progress_of, writing
from tests.support import SMALL_BERT, command, own_data, read_json, refusal


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_at(write):
    """Stop just before the nth rename, and let nothing be renamed afterwards, as if the process had died."""
    rename, left = os.replace, iter(range(write, -(10**6), -1))

    def replace(source, target):
        if next(left) <= 0:
            raise Killed
        rename(source, target)

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed):
        patch.setattr(os, "replace", replace)
        yield


def attempt(*arguments):
    """The message of a refusal, if there is one."""
    try:
        command("train", *arguments)
    except SystemExit as refused:
        return str(refused.code)


def right_refusal(event, folder):
    """What the event's refusal must say, judging by the folder's files alone. None: it must be accepted."""
    if event == "start":
        return "already holds a run" if folder.config.exists() else None
    if not folder.config.exists():
        return "not a run folder"
    if event == "override":
        return "cannot change"
    if folder.last.exists():
        return "already trained" if event == "shorter" and torch.load(folder.last)["epoch"] > 0 else None
    past_the_start = folder.metrics.exists() or (folder.best.exists() and torch.load(folder.best)["epoch"] > 0)
    return "is gone" if past_the_start else None


def check_the_rule(folder, best_so_far):
    """Gives the score of the best checkpoint."""
    best = read_checkpoint(folder.best) if folder.best.exists() else None
    if best:
        assert best[SCORE] >= best_so_far
    if folder.metrics.exists() and best:
        settings, trained = folder.read_settings(), best["grounding"]["settings"]
        assert read_json(folder.metrics)["val"]["merged"]["recall@1"]["all"] == best[SCORE]
        assert (trained["seed"], trained["model"]) == (settings.seed, settings.plain()["model"])
        if folder.last.exists():
            assert progress_of(read_checkpoint(folder.last)).epochs == settings.trainer.max_epochs
    return best[SCORE] if best else 0


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("GROUNDING_KILLS", 3))))
def test_any_sequence_of_events_keeps_the_rule(tiny, tmp_path, seed):
    chance, folder, best = random.Random(seed), RunFolder(tmp_path / "0"), 0
    start = [*tiny, "test=false", "trainer.max_epochs=2", "optimizer.lr=0.02"]
    command("prepare", *start)
    events = ["start", "resume", "resume", "longer", "longer", "shorter", "override", "copy", "delete"]
    for step, event in enumerate(["start", *chance.choices(events, k=14)], 1):
        epochs = folder.read_settings().trainer.max_epochs if folder.config.exists() else 2
        if event == "copy" and folder.path.exists():
            folder = RunFolder(shutil.copytree(folder.path, tmp_path / str(step)))
        elif event == "delete":
            chance.choice([folder.best, folder.last, folder.metrics]).unlink(missing_ok=True)
        else:
            more = {
                "longer": [f"trainer.max_epochs={epochs + 1}"],
                "shorter": ["trainer.max_epochs=1"],
                "override": [chance.choice(["seed=7", "model.labels=hard", "model.decoder=smoothing"])],
            }.get(event, [])
            expected, message = right_refusal(event, folder), None
            arguments = [*start, f"output_dir={folder.path}"] if event == "start" else [f"resume={folder.path}", *more]
            with killed_at(write := chance.choice([chance.randrange(10), 99])):
                message = attempt(*arguments)
            assert expected in message if expected else message is None
            assert expected or write < 99 or folder.metrics.exists()
        best = check_the_rule(folder, best)


@pytest.fixture
def finished(run, tmp_path):
    return RunFolder(shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("wandb")))


def files(folder):
    return {path: path.read_bytes() for path in folder.path.rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.labels=hard seed=7", "model.labels, targets._target_, seed cannot change"),
        ("data.batch_size=2", "cannot change"),
        ("trainer.gradient_clip_val=1", "cannot change"),
        ("trainer.max_epochs=2", "already trained for 3 epochs"),
    ],
)
def test_a_resume_that_would_make_another_experiment_changes_nothing(finished, overrides, message):
    before = files(finished)
    assert message in refusal("train", f"resume={finished.path}", *overrides.split())
    assert files(finished) == before


def test_without_its_last_checkpoint_a_run_keeps_its_best(finished):
    finished.last.unlink()
    before = files(finished)
    assert f"init={finished.best}" in refusal("train", f"resume={finished.path}")
    assert files(finished) == before


def test_old_results_do_not_stand_under_a_new_budget(finished):
    with killed_at(2):
        command("train", f"resume={finished.path}", "trainer.max_epochs=5", "logger.mode=disabled")
    assert finished.read_settings().trainer.max_epochs == 5 and not list(finished.path.glob("*s.json"))
    assert "no results" in refusal("compare", finished.path)


def test_an_edited_config_is_checked_against_the_checkpoint(finished):
    finished.config.write_text(finished.config.read_text().replace("lr: 0.002", "lr: 0.5"))
    assert "optimizer.lr cannot change" in refusal("train", f"resume={finished.path}", "trainer.max_epochs=4")


def test_only_a_runs_own_files_go_and_it_says_so(tiny, tmp_path):
    mine = [tmp_path / name for name in ("trial_predictions.json", "trial_outcomes.json", "report.html")]
    for path in (*mine, tmp_path / "val_predictions.json"):
        path.write_text("mine")
    assert "val_predictions.json is not this run's" in refusal("train", *tiny, f"output_dir={tmp_path}")
    (tmp_path / "val_predictions.json").unlink()
    command("train", *tiny, f"output_dir={tmp_path}")
    said = command("train", f"resume={tmp_path}", "test=false").partition("Removing")[2].splitlines()[0]
    assert "test_predictions.json" in said and not (tmp_path / "test_predictions.json").exists()
    assert "not written by this program" in refusal("report", tmp_path)
    assert [path.read_text() for path in mine] == ["mine"] * 3


def test_a_second_writer_is_refused(finished):
    with writing(finished):
        assert "Another process is writing" in refusal("train", f"resume={finished.path}")


def test_a_run_does_not_go_on_with_other_data(cache, scenes, tmp_path):
    root = shutil.copytree(scenes, tmp_path / "data")
    command("train", *own_data(cache, "flickr30k", root, "regions=shapes"), f"output_dir={tmp_path}/run")
    moved = shutil.move(root, tmp_path / "moved")
    assert "Epoch 2" in command("train", f"resume={tmp_path}/run", f"data.root={moved}", "trainer.max_epochs=2")
    (moved / "val.txt").write_text("val-0")
    assert "val data is not what" in refusal("train", f"resume={tmp_path}/run", "trainer.max_epochs=3")
    assert torch.load(tmp_path / "run/checkpoints/last.ckpt")["epoch"] == 1 and (tmp_path / "run/metrics.json").exists()


def test_a_run_goes_on_with_a_copy_of_its_encoder_and_not_with_another(finished, tmp_path):
    model = AutoModel.from_pretrained(SMALL_BERT)
    for part in (model, AutoTokenizer.from_pretrained(SMALL_BERT)):
        part.save_pretrained(tmp_path / "bert")
    arguments = ["train", f"resume={finished.path}", f"encoder.name={tmp_path}/bert", "logger.mode=disabled"]
    assert "Results on test" in command(*arguments)
    AutoModel.from_config(model.config).save_pretrained(tmp_path / "bert")
    assert "encoder or the regions are not those" in refusal(*arguments)
