"""W&B's refusals come before the training, and its pictures name their own phrases."""

from types import SimpleNamespace
from unittest import mock

import pytest
import wandb
import yaml

from grounding import GroundingError
from grounding.runs.folder import RunFolder
from grounding.training import compose_settings
from grounding.training.tracking import check_tracking, tracked
from tests.support import command, read_json


def test_a_failed_login_is_known_before_training(monkeypatch):
    monkeypatch.setattr(wandb, "login", lambda: False)
    with pytest.raises(GroundingError, match="not logged in"):
        check_tracking(compose_settings("logger.mode=online"))


def test_dryrun_is_offline(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "dryrun")
    assert compose_settings().logger.mode == "offline"


def test_under_an_agent_the_run_is_online_and_has_the_id_that_its_sweep_gave(monkeypatch):
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep"), monkeypatch.setenv("WANDB_RUN_ID", "given")
    logger = compose_settings().logger
    assert (logger.mode, logger.id) == ("online", "given")
    monkeypatch.setenv("WANDB_MODE", "offline")
    assert compose_settings().logger.mode == "offline"


@pytest.mark.slow
def test_hydras_optuna_sweeper_gets_each_val_score(tiny, tmp_path):
    sweeper = [
        "hydra/sweeper=optuna",
        "hydra.sweeper.direction=maximize",
        "hydra.sweeper.n_trials=2",
        "hydra.sweeper.n_jobs=1",
    ]
    command("train", "-m", *tiny, *sweeper, "optimizer.lr=interval(1e-3,1e-2)", "test=false", f"output_dir={tmp_path}")
    scores = [read_json(file)["val"]["merged"]["recall@1"]["all"] for file in tmp_path.glob("*/metrics.json")]
    best = yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())["best_value"]
    assert len(scores) == 2 and best == max(scores)


def test_any_id_gives_an_artifact_name_that_wandb_takes(run, monkeypatch):
    names, settings = [], compose_settings("logger.mode=online", "logger.keep_checkpoint=true", "logger.id=refcoco+_s0")
    started = mock.Mock(id=settings.logger.id, log_artifact=lambda path, name, type: names.append(name))
    monkeypatch.setattr(wandb, "init", lambda **_: started)
    monkeypatch.setattr("grounding.training.tracking.WandbLogger", SimpleNamespace)
    with tracked(settings, RunFolder(run)):
        pass
    assert wandb.Artifact(*names, type="model").name == "model-refcoco-_s0"


def test_every_example_has_the_one_table_of_names_that_wandb_keeps(run):
    overlays = list(map(read_json, run.glob("wandb/offline-run-*/files/media/metadata/boxes2D/**/*.json")))
    names = overlays[-1]["class_labels"]
    boxes = [box for overlay in overlays for box in overlay["box_data"]]
    assert len(names) > 2 and all(names[str(box["class_id"])] == box["box_caption"] for box in boxes)


def test_metrics_tables_and_pictures_share_their_steps_and_their_unit(tiny, tmp_path, monkeypatch):
    rows, log = [], wandb.sdk.wandb_run.Run.log
    monkeypatch.setattr(
        wandb.sdk.wandb_run.Run, "log", lambda run, row, **more: rows.append(row) or log(run, row, **more)
    )
    command("train", *tiny, "logger.mode=offline", "trainer.log_every_n_steps=2", f"output_dir={tmp_path}")
    metrics, pictures = (next(row for row in rows if key in row) for key in ("val/merged_recall@1", "val/examples"))
    assert metrics["trainer/global_step"] == pictures["trainer/global_step"]
    assert pictures["val/by_type"].data[0][2] == pytest.approx(metrics["val/merged_recall@1"], abs=1e-4)
    assert len(pictures["val/mistakes"].data) == round(56 * (1 - metrics["val/merged_recall@1"]))
    assert any(row.get("train/gradient_norm", 0) > 0 and row["train/learning_rate"] > 0 for row in rows)
