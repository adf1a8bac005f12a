"""An epoch on the full annotations, over a full-size cache of random features."""

import random
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from grounding import pipeline
from grounding.benchmark.timing import watch_training
from grounding.benchmark.training import last_epoch
from grounding.boxes import enclosing
from grounding.cache import Tensors
from grounding.checkpoint import candidate_rule
from grounding.data.examples import encode_text
from grounding.data.listing import Listed, list_split
from grounding.data.preparation import Entry, Examples, Preparation
from grounding.data.records import Photo
from grounding.data.splits import Corpus
from grounding.model.text import TextEncoder
from grounding.regions.extraction import locate_images
from grounding.regions.owlvit import OwlViT
from grounding.regions.store import RegionStore
from grounding.settings import Settings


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
    small = pipeline.prepare(settings, ["val"]).splits["val"]
    text_size = small[0].sizes.text
    corpus = Corpus.at("flickr30k", Path(str(settings.data.root)), scratch / "images")
    listings = [list_split(corpus, name, scratch) for name in ("train", "val", "test")]
    photos = [photo for listing in listings for photo in listing.photos]
    corpus.images.mkdir(parents=True, exist_ok=True)
    for photo in photos:
        (corpus.images / photo.file).write_text(photo.id)

    detector, encoder = OwlViT(settings.regions.model), TextEncoder(settings.encoder.name)
    store = RegionStore(scratch, detector.settings)
    keys = locate_images(store, corpus.images, {photo.id: photo.file for photo in photos}, corpus.collection)
    words = listings[0].head_words[: settings.candidates.head_words]
    preparation = Preparation(scratch, store, encoder, True, detector, candidate_rule(settings), words)
    entries = [Entry(photo, keys[photo.id], photo.text_key) for photo in photos if photo.text_key]
    by_text = {entry.text_key: entry.listed for entry in entries}
    shapes = small.store.read(small.entries[0].region_key)
    count, size = shapes["features"].shape
    noise = torch.randn(4096, max(size, text_size)).half()

    def regions(chunk: Sequence[str]) -> Iterator[Tensors]:
        for start in torch.randint(len(noise) - count, (len(chunk),)):
            yield shapes | {"features": noise[start : start + count, :size]}

    def texts(chunk: Sequence[Listed]) -> Iterator[Tensors]:
        for text in encode_text([photo.unpack() for photo in chunk], encoder, with_states=False):
            yield text._replace(states=noise[: len(text.tokens), :text_size])._asdict()

    store.fill({key: key for key in keys.values()}, regions, chunk=256, label="Regions")
    preparation.texts.fill(by_text, texts, chunk=256, label="Text")
    preparation.queries.fill(by_text, lambda chunk: [{} for _ in chunk], chunk=256, label="Queries")
    by_candidates = {entry.candidate_key: entry.listed for entry in entries}
    preparation.candidates.fill(
        by_candidates,
        lambda chunk: [_candidates(photo.unpack(), small) for photo in chunk],
        chunk=256,
        label="Candidates",
    )
    # The image files are only names, so none can be logged.
    return ["data.splits=null", f"data.images='{corpus.images}'", f"cache_dir='{scratch}'", "logger.examples=0"]


def _candidates(photo: Photo, real: Examples) -> Tensors:
    """Some real image's candidates with the gold box among them, so that every phrase trains."""
    template = real[random.randrange(len(real))]
    gold = torch.tensor([enclosing(phrase.boxes) for caption in photo.captions for phrase in caption.phrases])
    rows = torch.arange(len(gold)) % len(template.candidates.boxes)
    tensors = {name: part[rows] for name, part in template.candidates._asdict().items()}
    tensors["boxes"][:, 0] = gold / torch.tensor([photo.width, photo.height] * 2)
    return {"features": template.features, **tensors}
