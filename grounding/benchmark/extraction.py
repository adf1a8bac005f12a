"""The extractor's speed beside a plain transformers loop."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from PIL import Image

from grounding.benchmark.timing import race
from grounding.images import read_image
from grounding.regions.owlvit import OwlViT


def speed(name: str, paths: Sequence[Path]) -> Iterator[str]:
    exact, int8 = OwlViT(name), OwlViT(name, int8=True)
    query = exact.tokenizer(["a man"], return_tensors="pt")

    @torch.no_grad()
    def plain(path: Path) -> torch.Tensor:
        pixels = exact.processor(images=Image.open(path).convert("RGB"), return_tensors="pt")
        return exact.network(**query, **pixels).logits[0].T

    logits = exact.extract([read_image(paths[0])])[0].logits(exact.queries(["a man"]))
    torch.testing.assert_close(logits, plain(paths[0]), atol=0.05, rtol=0)
    turns = [itertools.cycle(paths) for _ in range(3)]
    contenders = {
        "plain": lambda: plain(next(turns[0])),
        "exact": lambda: exact.extract([read_image(next(turns[1]))]),
        "int8": lambda: int8.extract([read_image(next(turns[2]))]),
    }
    seconds = race(contenders, len(paths))
    for name in ("exact", "int8"):
        own, other = seconds[name], seconds["plain"]
        yield f"Extraction, {name}: {own:.2f} s an image against {other:.2f}: {other / own:.2f} times"
