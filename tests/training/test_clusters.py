"""SLURM's variables and signals, with a stand-in for scontrol. None of this has met a real cluster."""

import os
import shutil
import signal
import sys

import pytest
import torch

from grounding.runs.folder import RunFolder
from grounding.training.callbacks.preemption import RequeuedError
from grounding.training.module import GroundingModule
from grounding.training.trainer import stopping_together
from tests.support import command, read_json, refusal, script

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGUSR1")

JOB = {
    "SLURM_JOB_ID": "4242",
    "SLURM_JOB_NAME": "job",
    "SLURM_NTASKS": "1",
    "SLURM_PROCID": "0",
    "SLURM_LOCALID": "0",
    "SLURM_NODEID": "0",
}


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """The working folder of a job of one task. What scontrol was asked lands in `asked`."""
    (tmp_path / "scontrol").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/asked\n')
    (tmp_path / "scontrol").chmod(0o755)
    for name, value in {**JOB, "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(("step", "workers"), [(2, 0), (6, 0), (7, 1), (8, 0), (12, 0)])
def test_a_pre_empted_job_saves_inside_its_run_and_goes_on_to_the_unbroken_result(
    tiny, run, slurm, monkeypatch, step, workers
):
    def warn(module, *arguments):
        if module.global_step + 1 == step:
            signal.raise_signal(signal.SIGUSR1)

    arguments, folder = (
        ["train", *tiny, "trainer.max_epochs=3", f"data.workers={workers}", "output_dir=run"],
        RunFolder("run"),
    )
    with monkeypatch.context() as patch:
        patch.setattr(GroundingModule, "on_train_batch_start", warn)
        assert "Job 4242 is requeued" in refusal(*arguments)
    assert (slurm / "asked").read_text() == "requeue 4242\n"
    assert torch.load(folder.last)["global_step"] == step and {path.parent.name for path in slurm.rglob("*.ckpt")} == {
        "checkpoints"
    }

    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert "already holds a run" in refusal(*arguments, "seed=1")
    command(*arguments)
    torch.testing.assert_close(
        *(torch.load(RunFolder(path).last)["state_dict"] for path in (folder.path, run)), atol=0, rtol=0
    )
    assert read_json(folder.metrics) == read_json(run / "metrics.json")


def test_another_job_does_not_take_over_a_folder(tiny, slurm, monkeypatch):
    command("train", *tiny, "output_dir=run")
    monkeypatch.setenv("SLURM_JOB_ID", "4243")
    assert "already holds a run" in refusal("train", *tiny, "output_dir=run")


def test_a_stray_hpc_checkpoint_is_never_loaded(tiny, run, slurm):
    command("train", *tiny, "seed=5", "output_dir=other")
    shutil.copy("other/checkpoints/last.ckpt", "hpc_ckpt_1.ckpt")
    command("evaluate", f"checkpoint={run}/checkpoints/best.ckpt", "output_dir=scored")
    command("train", *tiny, "trainer.max_epochs=3", "output_dir=trained")
    for name in ("scored", "trained"):
        assert read_json(f"{name}/test_predictions.json") == read_json(run / "test_predictions.json")


@pytest.mark.parametrize(
    ("variables", "overrides", "message"),
    [
        ({"SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "2"}, [], "SLURM has 2 tasks, and the trainer wants 1"),
        (
            {"SLURM_NTASKS": "4", "SLURM_NTASKS_PER_NODE": "4"},
            ["trainer=ddp"],
            "SLURM has 4 tasks, and the trainer wants 2",
        ),
        ({"SLURM_NTASKS": "2"}, ["trainer=ddp"], "--ntasks-per-node"),
        ({}, ["trainer=ddp", "trainer.num_nodes=2"], "SLURM has 1 tasks, and the trainer wants 4"),
    ],
)
def test_task_counts_that_do_not_match_are_named(tiny, slurm, monkeypatch, variables, overrides, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert message in refusal("train", *tiny, *overrides, "output_dir=run")


def test_a_task_that_fails_under_srun_stops_the_others(slurm, monkeypatch):
    shutil.copy(slurm / "scontrol", slurm / "scancel")
    for name, value in {"SLURM_NTASKS": "2", "SLURM_STEP_ID": "3"}.items():
        monkeypatch.setenv(name, value)
    for error in (RequeuedError, OSError):
        with pytest.raises(error), stopping_together():
            raise error
    assert (slurm / "asked").read_text() == "4242.3\n"


@pytest.mark.slow
def test_a_sweep_runs_through_submitit(tiny, run, tmp_path):
    pytest.importorskip("submitit")
    sweep = ["hydra/launcher=submitit_local", "seed=0,1", "trainer.max_epochs=3", f"output_dir={tmp_path}"]
    result = script("train.py", "-m", *[one for one in tiny if "max_epochs" not in one], *sweep)
    assert result.returncode == 0, result.stderr
    same, other = (read_json(tmp_path / job / "test_predictions.json") for job in "01")
    assert same == read_json(run / "test_predictions.json") != other
