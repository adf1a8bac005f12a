"""An epoch on the full annotations, over a full-size cache of random features."""

import random
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from benchmarks.timing import watch_training
from benchmarks.training import last_epoch
from grounding.data.dataset import PreparedSplit
from grounding.data.encoding import encode_text
from grounding.data.listing import PackedPhoto, list_split
from grounding.data.preparing import Preparer
from grounding.data.readers import Flickr30k
from grounding.io.cache import Tensors
from grounding.regions.extraction import ExtractedRegions, locate_images
from grounding.regions.proposing import Proposer
from grounding.regions.store import RegionStore
from grounding.runs.settings import Settings
from grounding.structures.boxes import enclosing
from grounding.structures.records import Photo
from grounding.training import GroundingDataModule


def measure(overrides: Sequence[str], settings: Settings, scratch: Path) -> Iterator[str]:
    """`overrides` and `settings` describe the small set. `scratch` takes 45 GB, and can be used again."""
    full = [*overrides, *fill(settings, scratch)]
    starts = {name: _first_step(own) for name, own in (("scenes", []), ("full", full))}
    yield f"Seconds through the first batch: {starts['full']:.1f} on the full set, {starts['scenes']:.1f} on the scenes"
    before, large, after = last_epoch(overrides, 2), last_epoch(full, 1), last_epoch(overrides, 2)
    yield f"An epoch of the small set: {before}"
    yield f"An epoch of the full set: {large}"
    yield f"The small set again: {after}"
    small = (before.captions_per_second + after.captions_per_second) / 2
    yield f"Time a caption, full over small: {small / large.captions_per_second:.2f}"


def _first_step(overrides: Sequence[str]) -> float:
    """Seconds to the end of one training and one validation batch. The first start may have a cache to fill."""
    brief = [*overrides, "trainer.max_steps=1", "trainer.limit_train_batches=1", "trainer.limit_val_batches=1"]
    with tempfile.TemporaryDirectory() as folder:
        return min(watch_training([*brief, f"output_dir={folder}/{turn}"]).first_epoch for turn in range(3))


def fill(settings: Settings, scratch: Path) -> list[str]:
    """Write what `prepare` would, in the shapes of real examples, and give the overrides that train on it."""
    data = GroundingDataModule(settings, ["val"])
    data.prepare()
    small = data.splits["val"]
    real, text_size = small.preparer, small[0].sizes.text
    reader = Flickr30k(str(settings.data.root), scratch / "images")
    listings = [list_split(reader, name, scratch) for name in ("train", "val", "test")]
    photos = [photo for listing in listings for photo in listing.photos]
    reader.images.mkdir(parents=True, exist_ok=True)
    for photo in photos:
        (reader.images / photo.file).write_text(photo.id)

    source = real.proposer.source
    proposer = Proposer(source, real.proposer.rule, listings[0].head_words[: settings.candidates.head_words])
    store, files = RegionStore(scratch, source.settings), {photo.id: photo.file for photo in photos}
    keys = locate_images(store, reader.images, files, reader.collection)
    keys |= {photo.id: f"{keys[photo.id]}-tiled" for photo in photos if photo.is_long}
    stored = ExtractedRegions(store, keys, source, reader.images, files)
    preparer = Preparer(scratch, stored, proposer, reader.images, real.encoder, True)
    by_text = {photo.text_key: photo for photo in photos if photo.text_key}
    shapes = real.regions.store.read(real.regions.keys[small.packed[0].id])
    count, size = shapes["features"].shape
    noise = torch.randn(4096, max(size, text_size)).half()

    def regions(chunk: Sequence[str]) -> Iterator[Tensors]:
        for start in torch.randint(len(noise) - count, (len(chunk),)):
            yield shapes | {"features": noise[start : start + count, :size]}

    def texts(chunk: Sequence[PackedPhoto]) -> Iterator[Tensors]:
        for text in encode_text([photo.unpack() for photo in chunk], real.encoder, with_states=False):
            yield text._replace(states=noise[: len(text.tokens), :text_size])._asdict()

    store.fill({key: key for key in keys.values()}, regions, chunk=256, label="Regions")
    preparer.texts.fill(by_text, texts, chunk=256, label="Text")
    preparer.candidates.fill(
        {preparer.candidate_key(photo): photo for photo in photos if photo.text_key},
        lambda chunk: [_candidates(photo.unpack(), small) for photo in chunk],
        chunk=256,
        label="Candidates",
    )
    # The image files are only names, so none can be logged.
    return ["data.splits=null", f"data.images='{reader.images}'", f"cache_dir='{scratch}'", "logger.examples=0"]


def _candidates(photo: Photo, real: PreparedSplit) -> Tensors:
    """Some real image's candidates with the gold box among them, so that every phrase trains."""
    template = real[random.randrange(len(real))]
    gold = torch.tensor([enclosing(phrase.boxes) for phrase in photo.phrases])
    rows = torch.arange(len(gold)) % len(template.candidates.boxes)
    tensors = {name: part[rows] for name, part in template.candidates._asdict().items()}
    tensors["boxes"][:, 0] = gold / torch.tensor([photo.width, photo.height] * 2)
    return {"features": template.features, **tensors}
