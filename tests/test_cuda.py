"""CUDA against the CPU, which the other tests check."""

import contextlib

import pytest
import torch
from hypothesis import given, settings

from grounding.crf import ChainCRF, soft_label_loss
from grounding.io.images import read_image
from grounding.regions.owl import Owl
from tests.crf.problems import problems
from tests.support import command, read_json

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device, so the CUDA path is not tested")


@pytest.fixture
def without_tf32(monkeypatch):
    """cuDNN rounds an LSTM to TF32 by default, which could turn a near tie."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@contextlib.contextmanager
def refusing_to_wait():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def everything(crf, scores, targets):
    loss = soft_label_loss(crf, targets)
    path, score = crf.viterbi()
    values = [loss, crf.log_partition(), crf.marginals(), crf.entropy(), score, crf.log_prob(path), crf.top_k(3)[1]]
    assert crf.sample(2).shape == (len(path), 2, path.shape[1])
    return values, torch.autograd.grad(loss.sum(), scores, allow_unused=True, materialize_grads=True)


@settings(max_examples=200)
@given(problems())
def test_the_crf_agrees_under_autocast_and_never_waits(problem):
    scores = [part for part in (problem.emissions, problem.transitions) if part is not None]
    moved, targets = [part.detach().cuda().requires_grad_() for part in scores], problem.targets.cuda()
    with refusing_to_wait(), torch.autocast("cuda", torch.bfloat16):
        values, gradients = everything(ChainCRF(*moved, **problem.masks), moved, targets)
    expected, expected_gradients = everything(problem.crf, scores, problem.targets)
    for found, wanted in zip([*values, *gradients], [*expected, *expected_gradients], strict=True):
        assert found.flatten().tolist() == problem.near(wanted.flatten().tolist())


def test_batched_extraction_fills_the_same_store(scenes):
    images = [read_image(scenes / f"flickr30k-images/val-{number}.jpg") for number in range(3)]
    cpu, cuda = (Owl("google/owlvit-base-patch32", device=device) for device in ("cpu", "cuda"))
    assert cpu.settings == cuda.settings
    found, wanted = cuda.extract(images)[2], cpu.extract(images[2:])[0]
    torch.testing.assert_close(found.features, wanted.features, atol=1e-3, rtol=2e-3)
    torch.testing.assert_close(found.boxes, wanted.boxes, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "variant",
    [
        "model.attention_layers=1",
        "model=paper trainer.max_steps=4",
        "encoder.finetune=true",
        "trainer.precision=16-mixed",
    ],
)
def test_a_gpu_trains_a_checkpoint_that_a_cpu_reads(tiny, tmp_path, variant, without_tf32):
    command("train", *tiny, "trainer=gpu", "trainer.accelerator=gpu", *variant.split(), f"output_dir={tmp_path}/run")
    results = {}
    for device in ("cpu", "gpu"):
        options = [f"trainer.accelerator={device}", "trainer.precision=32-true", f"output_dir={tmp_path}/{device}"]
        command("evaluate", f"checkpoint={tmp_path}/run/checkpoints/best.ckpt", *options)
        results[device] = read_json(tmp_path / device / "metrics.json")["test"]
    assert results["cpu"]["phrases"] == 40
    assert results["gpu"]["merged"]["recall@1"] == results["cpu"]["merged"]["recall@1"]
