import pytest

from grounding import Predictor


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
