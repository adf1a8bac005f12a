"""W&B's refusals come before the training, and its pictures name their own phrases."""

from types import SimpleNamespace
from unittest import mock

import pytest
import wandb

from grounding import GroundingError
from grounding.runs.folder import RunFolder
from grounding.training import compose_settings
from grounding.training.tracking import check_tracking, tracked
from tests.support import read_json


def test_a_failed_login_is_known_before_training(monkeypatch):
    monkeypatch.setattr(wandb, "login", lambda: False)
    with pytest.raises(GroundingError, match="not logged in"):
        check_tracking(compose_settings("logger.mode=online"))


def test_dryrun_is_offline(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "dryrun")
    assert compose_settings().logger.mode == "offline"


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
