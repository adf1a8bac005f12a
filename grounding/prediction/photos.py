"""The photos that a predictor has been shown lately, with all that it has extracted from them."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
import xxhash
from cachetools import LRUCache
from PIL import Image

from grounding.io.files import stamp
from grounding.io.images import ImageLike, image_source, read_image
from grounding.regions.efforts import Viewed, views_for
from grounding.regions.proposing import Proposer, Seen
from grounding.regions.store import Regions
from grounding.regions.tiling import Size, View, extract_views

_REMEMBERED = 16


class Views:
    """One photo's. Sentences and labels share them, so each is extracted once."""

    def __init__(self, picture: Callable[[], Image.Image], proposer: Proposer) -> None:
        self.size, self._picture, self._proposer = picture().size, picture, proposer
        self._extracted: dict[View, Regions] = {}

    def regions(self) -> Regions:
        return self.viewed(self._proposer.views(self.size)).regions

    @torch.no_grad()
    def viewed(self, views: Sequence[View]) -> Viewed:
        missing = [view for view in views if view not in self._extracted]
        found = extract_views(self._proposer.source, [(self._picture(), view) for view in missing])
        self._extracted.update(zip(missing, found, strict=True))
        return Viewed.of(self.size, views, [self._extracted[view] for view in views])


class KnownPhoto(NamedTuple):
    key: Hashable
    views: Views
    seen: Seen

    @property
    def size(self) -> Size:
        return self.views.size

    def viewed(self, effort: str) -> Viewed:
        return self.views.viewed(views_for(self.size, effort))


class Photos:
    def __init__(self, proposer: Proposer) -> None:
        self._proposer = proposer
        self.known: LRUCache[Hashable, KnownPhoto] = LRUCache(_REMEMBERED)
        # A decoded photo is far larger than its regions, so only the latest is kept.
        self._decoded: LRUCache[Hashable, Image.Image] = LRUCache(1)

    def __getitem__(self, image: ImageLike) -> KnownPhoto:
        source = image_source(image)
        key: Hashable
        if isinstance(source, Path):
            source = source.absolute() if source.is_file() else source
            key = (source, *stamp(source)) if source.is_file() else object()
        elif isinstance(source, bytes):
            key = xxhash.xxh3_128_digest(source)
        else:
            key = (source.size, xxhash.xxh3_128_digest(source.tobytes()))
        if key not in self.known:
            picture = partial(self._picture, key, source)
            views = Views(picture, self._proposer)
            self.known[key] = KnownPhoto(key, views, Seen(picture, views.regions))
        return self.known[key]

    def _picture(self, key: Hashable, source: Path | bytes | Image.Image) -> Image.Image:
        if key not in self._decoded:
            self._decoded[key] = source if isinstance(source, Image.Image) else read_image(source)
        return self._decoded[key]
