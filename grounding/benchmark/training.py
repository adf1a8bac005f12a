"""The speed of a training epoch beside a plain step of the authors' size."""

import statistics
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from grounding import pipeline
from grounding.batch import Gold
from grounding.benchmark.timing import race, watch_training
from grounding.checkpoint import Blueprint
from grounding.data.batching import SingleCaptions, collate_for_training
from grounding.hub import best_device
from grounding.model.objective import Objective
from grounding.run_folder import RunFolder
from grounding.settings import Settings

_AUTHORS_FEATURES = 2048
_TURNS = 3


class Epoch(NamedTuple):
    captions_per_second: float
    data_wait: float
    memory: int

    def __str__(self) -> str:
        return (
            f"{self.captions_per_second:.0f} captions a second, waiting for data {self.data_wait:.1%} of the time, "
            f"in {self.memory / 1e9:.2f} GB"
        )


def last_epoch(overrides: Sequence[str], epochs: int) -> Epoch:
    with tempfile.TemporaryDirectory() as folder:
        watched = watch_training([*overrides, "test=false", f"trainer.max_epochs={epochs}", f"output_dir={folder}"])
        curves = RunFolder(folder).read_curves()
    return Epoch(curves["speed/captions_per_second"][-1][1], curves["speed/data_wait"][-1][1], watched.memory)


def _plain_step(paper: Settings, feature_size: int | None) -> float:
    """Captions a second on 16 captions of 16 images, loading left out."""
    prepared = pipeline.prepare(paper, ["val"])
    captions = SingleCaptions(prepared.splits["val"])
    firsts = [place for place, (_, index) in enumerate(captions.places) if index == 2][:16]
    batch, gold, _ = collate_for_training([captions[place] for place in firsts], paper.protocol)
    if feature_size:
        batch = batch._replace(features=torch.randn(len(batch.features), feature_size))
    device = best_device()
    model = Blueprint(paper, prepared.sizes._replace(features=batch.features.shape[1]), []).build().to(device)
    batch, gold = batch.to(device), Gold(*(part.to(device) for part in gold))
    optimizer, objective = torch.optim.Adam(model.parameters(), paper.optimizer.lr), Objective("soft", 10, 1)

    def step() -> None:
        optimizer.zero_grad()
        objective(batch, model(batch), gold).total.backward()
        optimizer.step()

    return len(firsts) / race({"step": step}, 7)["step"]


def speed(overrides: Sequence[str], paper: Settings) -> Iterator[str]:
    """Epochs and plain steps take turns, and the medians are compared."""
    sizes = {"our features": None, f"the authors' {_AUTHORS_FEATURES} features": _AUTHORS_FEATURES}
    turns = [(last_epoch(overrides, 2), *(_plain_step(paper, size) for size in sizes.values())) for _ in range(_TURNS)]
    epochs, *steps = zip(*turns, strict=True)
    epoch = Epoch(*map(statistics.median, zip(*epochs, strict=True)))
    yield f"An epoch of the default model: {epoch}"
    for name, plain in zip(sizes, map(statistics.median, steps), strict=True):
        ratio = epoch.captions_per_second / plain
        yield f"A plain model=paper step, 100 regions with {name}: {plain:.1f} captions a second: {ratio:.1f} times"
