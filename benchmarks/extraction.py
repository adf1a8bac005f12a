"""The extractor's speed beside a plain transformers loop."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from benchmarks.timing import race
from grounding.io.devices import best_device
from grounding.io.images import read_image
from grounding.regions.owl import Owl


def speed(name: str, paths: Sequence[Path]) -> Iterator[str]:
    device = best_device()
    exact = Owl(name, device=device)
    rounded = Owl(name, int8=True, device=device)
    extractors = {"exact": exact} | ({"int8": rounded} if rounded.int8 else {})

    @torch.no_grad()
    def plain(chunk: Sequence[Path]) -> list[Tensor]:
        """One image at a time, through the image encoder and the box head alone."""
        features = []
        for path in chunk:
            pixels = exact.processor(images=Image.open(path).convert("RGB"), return_tensors="pt").pixel_values
            grid = exact.network.image_embedder(pixels.to(device))[0]
            exact.network.box_predictor(grid.flatten(1, 2), grid).cpu()
            features.append(grid.flatten(0, 2).cpu())
        return features

    def ours(extractor: Owl) -> Callable[[Sequence[Path]], list[Tensor]]:
        return lambda chunk: [regions.features for regions in extractor.extract([read_image(path) for path in chunk])]

    def in_turn(work: Callable[[Sequence[Path]], object]) -> Callable[[], object]:
        endless = itertools.cycle(paths)
        return lambda: work(list(itertools.islice(endless, exact.batch_size)))

    contenders = {name: ours(extractor) for name, extractor in extractors.items()}
    (wanted,) = plain(paths[:1])
    torch.testing.assert_close(contenders["exact"](paths[:1])[0].float(), wanted, atol=0.01, rtol=0.01)
    seconds = race({name: in_turn(work) for name, work in {"plain": plain, **contenders}.items()}, len(paths))
    for name, work in contenders.items():
        error = (work(paths[:1])[0] - wanted).norm() / wanted.norm()
        own, other = (1e3 * seconds[key] / exact.batch_size for key in (name, "plain"))
        yield f"Extraction, {name}: {own:.0f} ms an image against {other:.0f}: {other / own:.2f} times, {error:.2%} off"
