"""What a GPU needs, as far as a CPU can check it. test_cuda.py needs a real one."""

import pytest
import torch

from grounding import GroundingError
from grounding.model.decoding import answer
from grounding.model.ranking import Decoding
from grounding.runs.configuration import compose_settings
from grounding.structures.batch import Scores
from grounding.text.encoder import Bert
from grounding.training.trainer import build_trainer
from tests.model.test_null_label import batch_of
from tests.support import SMALL_BERT


def test_no_model_may_fetch_kernels_from_the_hub(monkeypatch):
    monkeypatch.setenv("USE_HUB_KERNELS", "YES")
    assert not Bert(SMALL_BERT).train().eval().network.use_kernels


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_a_mac_uses_its_gpu_only_when_that_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr("pytorch_lightning.accelerators.MPSAccelerator.is_available", lambda *_: True)
    with pytest.raises(GroundingError, match="CUDA"):
        build_trainer(compose_settings("trainer=gpu"), tmp_path)


def test_autocast_rounds_no_box_and_no_probability():
    torch.manual_seed(0)
    scores = Scores(torch.randn(3, 3), torch.randn(2, 3, 3), 0.1 * torch.randn(3, 3, 4), presence=torch.ones(3))
    asked = batch_of(3), scores, Decoding("viterbi", True, 0.3, 0.3)
    with torch.autocast("cpu", torch.bfloat16):
        rounded = answer(*asked)
    assert rounded == answer(*asked)
