"""Processes are killed at seeded moments. GROUNDING_KILLS sets how many times each; the default is quick."""

import contextlib
import multiprocessing
import os
import random
import shutil
import signal
import sys
import threading

import pytest
import torch

from grounding.runs.folder import RunFolder
from tests.support import TINY, command, own_data, read_json, refusal, scene_features, tsv_row

KILLS = int(os.environ.get("GROUNDING_KILLS", 2))
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")


def child(arguments, writes, delay):
    """Run a command, and die within `delay` of the moment when its nth file is written but not yet renamed."""
    torch.set_num_threads(1)
    sync, count = os.fsync, iter(range(writes, -(10**9), -1))

    def counted(descriptor):
        if next(count) == 0:
            killer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL))
            killer.start() if delay else killer.run()
        sync(descriptor)

    os.fsync = counted
    command(*arguments)


def start(arguments, writes=-1, delay=0.0):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["grounding.training.fitting", "transformers.models.bert.modeling_bert", "pytest"])
    process = context.Process(target=child, args=([str(one) for one in arguments], writes, delay))
    process.start()
    return process


def kill(arguments, chance, writes):
    process = start(arguments, chance.randrange(writes), chance.choice([0, chance.random() * 0.03]))
    process.join()
    assert process.exitcode == -signal.SIGKILL


def entries(cache):
    return {path.name: path.read_bytes() for path in cache.glob("regions/*/*.safetensors")}


@pytest.mark.parametrize("regions", ["shapes", "imported"])
@pytest.mark.slow
def test_killed_extraction_and_import_finish_with_the_same_command(scenes, tmp_path, regions):
    (tmp_path / "f.tsv").write_text("\n".join(tsv_row(*image) for image in scene_features(scenes)))
    options = [f"regions={regions}", *([f"regions.source={tmp_path}/f.tsv"] if regions == "imported" else [])]
    command("prepare", *own_data(tmp_path / "whole", "flickr30k", scenes, *options))
    chance = random.Random(0)
    for attempt in range(KILLS):
        arguments = ["prepare", *own_data(tmp_path / str(attempt), "flickr30k", scenes, *options)]
        kill(arguments, chance, writes=55)
        assert "test: proposal ceiling 100.00%" in command(*arguments)
        assert entries(tmp_path / str(attempt)) == entries(tmp_path / "whole")


@pytest.mark.slow
def test_killed_training_resumes_to_the_result_of_an_unbroken_run(tiny, run, tmp_path):
    chance = random.Random(1)
    for attempt in range(KILLS):
        folder = RunFolder(tmp_path / str(attempt))
        arguments = ["train", *tiny, "trainer.max_epochs=3", f"output_dir={folder.path}"]
        kill(arguments, chance, writes=7)
        command(*(["train", f"resume={folder.path}"] if folder.config.exists() else arguments))
        for name in ("metrics.json", "test_predictions.json"):
            assert read_json(folder.path / name) == read_json(run / name)
        torch.testing.assert_close(
            *(torch.load(RunFolder(path).last)["state_dict"] for path in (folder.path, run)), atol=0, rtol=0
        )


@pytest.mark.parametrize("workers", [0, 1])
def test_a_moved_run_resumes_with_its_order_its_best_score_and_its_wandb_id(tiny, run, tmp_path, monkeypatch, workers):
    from grounding.training.module import GroundingModule

    def stop_in_the_last_epoch(module, *arguments):
        if module.current_epoch == 2:
            raise KeyboardInterrupt

    options = ["trainer.max_epochs=3", "logger.mode=offline", f"data.workers={workers}", f"output_dir={tmp_path}/a"]
    with monkeypatch.context() as patch, contextlib.suppress(SystemExit):
        patch.setattr(GroundingModule, "on_train_batch_end", stop_in_the_last_epoch)
        command("train", *tiny, *options)
    moved = RunFolder(shutil.move(tmp_path / "a", tmp_path / "b"))
    output = command("train", f"resume={moved.path}")
    assert "Epoch 3" in output and "Epoch 2" not in output
    resumed, unbroken = torch.load(moved.last), torch.load(RunFolder(run).last)
    torch.testing.assert_close(resumed["state_dict"], unbroken["state_dict"], atol=0, rtol=0)
    assert resumed["callbacks"] == unbroken["callbacks"]
    # The folders' names depend on the clock: two starts in one second get a suffix.
    starts = [path.name for path in moved.path.glob("wandb/offline-run-*/*.wandb")]
    assert starts == [f"run-{moved.read_settings().logger.id}.wandb"] * 2


@pytest.mark.slow
def test_two_runs_start_together_on_one_empty_cache(tmp_path):
    processes = [
        start(["train", *TINY, f"cache_dir={tmp_path}/cache", f"output_dir={tmp_path / name}"]) for name in "ab"
    ]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0]
    assert read_json(tmp_path / "a/metrics.json") == read_json(tmp_path / "b/metrics.json")


def test_a_step_budget_survives_sigterm_and_ends_with_a_validation(tiny, tmp_path, monkeypatch):
    from grounding.training.module import GroundingModule

    def terminate(module, *arguments):
        if module.global_step == 6:
            signal.raise_signal(signal.SIGTERM)

    budget = [*tiny, "trainer.max_epochs=-1", "trainer.max_steps=11", "trainer.check_val_every_n_epoch=2"]
    assert "Epoch 3, step 11" in command("train", *budget, f"output_dir={tmp_path}/whole")
    with monkeypatch.context() as patch:
        patch.setattr(GroundingModule, "on_train_batch_end", terminate)
        assert f"resume={tmp_path}/cut" in refusal("train", *budget, f"output_dir={tmp_path}/cut")
    assert "cannot change" in refusal("train", f"resume={tmp_path}/cut", "optimizer.lr=0.1")
    command("train", f"resume={tmp_path}/cut", "trainer=default", "trainer.accelerator=cpu", "data=scenes")
    assert "Epoch" not in command("train", f"resume={tmp_path}/cut")
    torch.testing.assert_close(
        *(torch.load(RunFolder(tmp_path / name).last)["state_dict"] for name in ("whole", "cut")), atol=0, rtol=0
    )
    assert "Epoch 4, step 13" in command("train", f"resume={tmp_path}/cut", "trainer.max_steps=13")
