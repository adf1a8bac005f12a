"""The photos that a predictor has been shown lately, with all that it has extracted from them."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
import xxhash
from cachetools import LRUCache
from PIL import Image

from grounding.io.files import digest, stamp
from grounding.io.images import ImageLike, image_source, read_image
from grounding.regions.proposing import Proposer, Seen
from grounding.regions.store import Regions, RegionStore
from grounding.regions.tiling import Size, View, extract_views, joined

_REMEMBERED = 16


class Views:
    """One photo's. Sentences and classes share them, so each is extracted once. `kept` is a store and its key there."""

    def __init__(
        self, picture: Callable[[], Image.Image], proposer: Proposer, kept: tuple[RegionStore, str] | None
    ) -> None:
        self.size, self._picture, self._proposer, self._kept = picture().size, picture, proposer, kept
        self._extracted: dict[View, Regions] = {}

    def regions(self) -> Regions:
        views = self._proposer.views(self.size)
        return joined([view.placed(regions, self.size) for view, regions in zip(views, self.of(views), strict=True)])

    @torch.no_grad()
    def of(self, views: Sequence[View]) -> list[Regions]:
        """Each in the frame of its own view."""
        missing = [view for view in views if view not in self._extracted]
        self._extracted.update(
            zip(missing, map(self._stored, missing) if self._kept else self._extract(missing), strict=True)
        )
        return [self._extracted[view] for view in views]

    def _extract(self, views: Sequence[View]) -> Iterator[Regions]:
        return extract_views(self._proposer.source, [(self._picture(), view) for view in views])

    def _stored(self, view: View) -> Regions:
        assert self._kept is not None
        store, key = self._kept[0], view.key(self._kept[1], self.size)
        return Regions(**store.read_or_make(key, lambda: next(self._extract([view])).tensors(), expected=False))


class KnownPhoto(NamedTuple):
    key: Hashable
    views: Views
    seen: Seen

    @property
    def size(self) -> Size:
        return self.views.size


class Photos:
    def __init__(self, proposer: Proposer, cache_dir: Path | None) -> None:
        self._proposer, self.cache_dir = proposer, cache_dir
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
            kept = None
            if self.cache_dir and isinstance(source, Path) and source.is_file():
                kept = RegionStore(self.cache_dir, self._proposer.source.settings), digest(source.read_bytes())
            views = Views(picture, self._proposer, kept)
            self.known[key] = KnownPhoto(key, views, Seen(picture, views.regions))
        return self.known[key]

    def _picture(self, key: Hashable, source: Path | bytes | Image.Image) -> Image.Image:
        if key not in self._decoded:
            self._decoded[key] = source if isinstance(source, Image.Image) else read_image(source)
        return self._decoded[key]
