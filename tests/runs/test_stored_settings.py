"""A stored setting is data, whichever key it stands under. And what a run stores is what it used."""

import contextlib
import copy
import os
import shutil
import sys

import pytest
import torch
import yaml

from grounding import GroundingError, Predictor
from grounding.runs import checkpoint, parts
from grounding.runs.checkpoint import KEY
from grounding.runs.folder import RunFolder
from grounding.runs.migrations import FORMAT_VERSION, stored_settings
from grounding.runs.settings import PARTS
from grounding.runs.trust import LIGHTNING, admitted
from grounding.structures.batch import InputSizes
from grounding.training import compose_settings
from grounding.training.trainer import build_trainer
from tests.support import command, refusal

LIGHTNINGS = {
    "callbacks": {"keep": {"_target_": "pytorch_lightning.callbacks.ModelCheckpoint", "monitor": "val/loss"}},
    "trainer": {"profiler": {"_target_": "pytorch_lightning.profilers.SimpleProfiler"}},
}
# Keys that no run has by default, and that a constructor would take.
ADDED = [
    *("trainer.default_root_dir", "trainer.plugins", "trainer.callbacks", "trainer.profiler.dirpath"),
    *("trainer.profiler.filename", "trainer.profiler._args_", "callbacks.keep.dirpath", "callbacks.keep.filename"),
    *("data.cache_dir", "regions.device", "network.bert", "targets.power", "loss.voting_weight"),
]


def keys_of(values, prefix=""):
    for key, value in values.items():
        yield prefix + key
        yield from keys_of(value, f"{prefix}{key}.") if isinstance(value, dict) else ()


def with_value(values, key, value):
    values, (*groups, last) = copy.deepcopy(values), key.split(".")
    place = values
    for group in groups:
        place = place[group]
    place[last] = value
    return values


def traps(folder):
    """Each would make `folder`, or import a module, if it were followed."""
    call = f"${{oc.create:{{_target_: os.mkdir, _args_: ['{folder}']}}}}"
    made = {"_target_": "os.mkdir", "_args_": [str(folder)]}
    return [
        call,
        "\\" + call,
        "\\\\" + call,
        made,
        [made],
        str(folder),
        [str(folder)],
        "this.s",
        {"_target_": "this.s"},
    ]


def test_no_key_of_stored_settings_calls_imports_or_chooses_a_path(run, tmp_path, monkeypatch):
    monkeypatch.setattr("grounding.runs.settings.default_cache", lambda: RunFolder(run).read_settings().cache)
    values, trap, built = RunFolder(run).read_settings().plain(), tmp_path / "trap", 0
    values |= {group: values[group] | more for group, more in LIGHTNINGS.items()}
    for key in [*keys_of(values), *ADDED]:
        for value in traps(trap):
            with contextlib.suppress(GroundingError):
                stored = stored_settings(with_value(values, key, value), FORMAT_VERSION, "It")
                settings = admitted(stored, False, "It", PARTS)
                assert settings.cache != trap
                trainer = build_trainer(settings, tmp_path / "run")
                for writer in (trainer.profiler, *trainer.checkpoint_callbacks):
                    assert str(trap) not in str([getattr(writer, name, "") for name in ("dirpath", "filename")]), key
                parts.check_parts(settings)
                for build in (parts.build_reader, parts.build_regions, parts.build_targets, parts.build_loss):
                    build(settings)
                parts.build_model(settings, InputSizes(4, 4, 0, 0), False)
                built += 1
            assert not trap.exists() and "this" not in sys.modules, (key, value)
    assert built > 100, "most of them are harmless text, and must get this far"


@pytest.mark.parametrize("key", ["trainer.max_time", "trainer.profiler.dirpath", "cache_dir"])
def test_no_command_follows_a_stored_value(run, scenes, cache, tmp_path, monkeypatch, key):
    monkeypatch.setattr("grounding.runs.settings.default_cache", lambda: cache)
    folder = RunFolder(shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("wandb")))
    trap = tmp_path / "trap"

    def trapped(values):
        values = with_value(values, "trainer.profiler", LIGHTNINGS["trainer"]["profiler"] | {"filename": "x"})
        values = values if "profiler" in key else with_value(values, "trainer.profiler", None)
        return with_value(values, key, traps(trap)[1] if key == "trainer.max_time" else str(trap))

    content = torch.load(folder.best)
    torch.save(content | {KEY: content[KEY] | {"settings": trapped(content[KEY]["settings"])}}, folder.best)
    folder.config.write_text(yaml.safe_dump(trapped(yaml.safe_load(folder.config.read_text()))))
    Predictor(folder.best).predict(scenes / "flickr30k-images/val-0.jpg", "[a circle]")
    command("report", folder.path)
    evaluating = ["evaluate", f"checkpoint={folder.best}", "split=val", f"output_dir={tmp_path}/out"]
    resuming = ["train", f"resume={folder.path}", "logger.mode=disabled"]
    if key == "trainer.max_time":
        assert all("trainer settings are wrong" in refusal(*arguments) for arguments in (evaluating, resuming))
    else:
        command(*evaluating)
        assert "trust=true" in refusal(*resuming) if "profiler" in key else "Results" in command(*resuming)
    assert not trap.exists()


def test_with_trust_a_stored_path_is_followed(run, tmp_path):
    stored = RunFolder(run).read_settings()
    stored.cache_dir, stored.callbacks = str(tmp_path), {"keep": LIGHTNINGS["callbacks"]["keep"] | {"dirpath": "there"}}
    assert admitted(stored, True, "It", PARTS + LIGHTNING) == stored
    assert admitted(stored, False, "It", PARTS).callbacks == {}


@pytest.mark.parametrize(
    "spelling",
    ["experiment=hl_ccrf", "model.labels=hard", "targets._target_=grounding.model.targets.HardTargets"],
)
def test_every_spelling_of_hard_labels_is_stored_alike(spelling):
    settings = compose_settings(spelling, "output_dir=x")
    assert (settings.model.labels, settings.targets.target) == ("hard", "grounding.model.targets.HardTargets")


def test_a_target_rule_of_ones_own_is_neither_soft_nor_hard():
    assert compose_settings("targets._target_=my_ideas.targets.Tempered").model.labels is None


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("+network.width=32", "is spelt model.width"),
        ("model.labels=hard targets._target_=grounding.model.targets.SoftTargets", "Give one of them"),
        ("model.chain=false model.context=m", "needs model.chain=true"),
        ("model=paper model.attention_layers=2", "no part of this model takes it"),
        ("encoder.lr=1e-4", "needs encoder.finetune=true"),
        ("candidates.per_phrase=3", "every region is a candidate"),
        ("effort=fast", "for task=detection"),
        ("data=flickr30k data.root=. data.name=x", "takes no data.name"),
        ("data=voc data.root=. optimizer.lr=1", "trains no network"),
        ("data=voc data.root=. init=null", "task=grounding"),
        ("+trainer.default_root_dir=x", "output_dir"),
    ],
)
def test_a_typed_key_is_used_or_refused(overrides, message):
    with pytest.raises(GroundingError, match=message):
        compose_settings(*overrides.split())


def test_init_is_read_once_and_its_network_built_once(tiny, run, tmp_path, monkeypatch):
    read, built, load, build = [], [], torch.load, checkpoint.build_model
    monkeypatch.setattr(torch, "load", lambda path, **options: read.append(os.fspath(path)) or load(path, **options))
    monkeypatch.setattr(checkpoint, "build_model", lambda *arguments: built.append(1) or build(*arguments))
    command("train", *tiny, f"init={run}/checkpoints/best.ckpt", "test=false", f"output_dir={tmp_path}")
    assert read.count(f"{run}/checkpoints/best.ckpt") == len(built) == 1
