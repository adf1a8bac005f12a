"""That the benchmark compares what it should. Nothing here is timed."""

import pytest
import torch

from grounding.benchmark import baselines, scale
from grounding.crf import ChainCRF, soft_label_loss
from grounding.data.scenes import write_scenes
from grounding.regions.owlvit import OwlViT
from grounding.run_folder import RunFolder
from tests.support import command, own_data, read_json


@pytest.mark.parametrize("loss", [baselines.batched_loss, baselines.looped_loss, baselines.unbound_loss])
def test_the_baselines_compute_what_the_crf_does(loss):
    torch.manual_seed(0)
    scores, targets = (torch.randn(3, 4, 5), torch.randn(3, 3, 5, 5)), torch.randn(3, 4, 5).softmax(2)
    crf = ChainCRF(*scores)
    torch.testing.assert_close(loss(*scores, targets), soft_label_loss(crf, targets))
    torch.testing.assert_close(baselines.looped_marginals(*scores), crf.marginals())
    assert torch.equal(baselines.looped_viterbi(*scores), crf.viterbi()[0])


def test_the_random_cache_trains_with_nothing_left_to_extract(tmp_path, monkeypatch):
    root = write_scenes(tmp_path, {"train": 1, "val": 1, "test": 1})
    real = own_data(tmp_path / "cache", "flickr30k", root, "test=false")
    command("train", *real, f"output_dir={tmp_path}/real")
    random = scale.fill(RunFolder(tmp_path / "real").read_settings(), tmp_path / "random")
    monkeypatch.delattr(OwlViT, "network")
    command("train", *real, *random, "logger.mode=offline", f"output_dir={tmp_path}/run")
    assert read_json(tmp_path / "run/metrics.json")["val"]["merged"]["ceiling"]["all"] == 1
    entry = next((tmp_path / "cache/regions").glob("*/*.safetensors"))
    assert {path.stat().st_size for path in (tmp_path / "random/regions").glob("*/*.safetensors")} == {
        entry.stat().st_size
    }
