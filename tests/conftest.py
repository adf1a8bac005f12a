import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from grounding import Predictor
from tests.support import TINY, command

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# The models here are tiny, and one thread keeps sums in one order.
torch.set_num_threads(1)
for name in [name for name in os.environ if name.startswith("WANDB_")]:
    del os.environ[name]


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session")
def tiny(cache):
    """Overrides for a run of a second or two on a few scenes."""
    return [*TINY, f"cache_dir={cache}"]


@pytest.fixture(scope="session")
def run(tiny, tmp_path_factory):
    """A finished run, with W&B in its default mode. Tests must leave it unchanged."""
    folder = tmp_path_factory.mktemp("runs") / "run"
    command("train", *tiny, "logger.mode=offline", "trainer.max_epochs=3", f"output_dir={folder}")
    return folder


@pytest.fixture(scope="session")
def paint_model(tiny, tmp_path_factory):
    """A checkpoint on the detector of `prediction.paint`. It opens with trust."""
    folder = tmp_path_factory.mktemp("paint")
    detector = "regions._target_=tests.prediction.paint.Paint"
    command(
        "train", *tiny, detector, "data.scenes.train=8", "trainer.max_steps=1", "test=false", f"output_dir={folder}"
    )
    return folder / "checkpoints/best.ckpt"


@pytest.fixture(scope="session")
def scenes(cache):
    from grounding.data.scenes import write_scenes

    return write_scenes(cache, {"train": 32, "val": 7, "test": 5})


@pytest.fixture(scope="session")
def flickr():
    if "FLICKR30K_ROOT" not in os.environ:
        pytest.skip("FLICKR30K_ROOT is unset, so the real data is not tested")
    return Path(os.environ["FLICKR30K_ROOT"]).resolve()


@pytest.fixture(scope="session")
def shipped():
    return Predictor(device="cpu")


@pytest.fixture(scope="session")
def small(run):
    """The tiny model of the scenes, which is quick."""
    return Predictor(run / "checkpoints/best.ckpt", device="cpu")


@pytest.fixture(scope="session")
def scene(scenes):
    return scenes / "flickr30k-images/val-0.jpg"


@pytest.fixture(scope="session")
def find_phrases(shipped):
    return shipped._pipeline.find
