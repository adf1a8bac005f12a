"""Training on the full annotations, over a full-size cache of random features."""

import itertools
import os
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from benchmarks.training import last_epoch
from grounding.data.dataset import PreparedSplit
from grounding.data.encoding import encode_text
from grounding.data.listing import PackedPhoto
from grounding.data.preparing import Preparer
from grounding.data.readers import Flickr30k
from grounding.io.cache import Tensors
from grounding.regions.extraction import ExtractedRegions, locate_images
from grounding.regions.proposing import Proposer
from grounding.regions.store import RegionStore
from grounding.runs.configuration import path_override
from grounding.runs.settings import Settings
from grounding.structures.boxes import enclosing
from grounding.structures.records import Photo
from grounding.training import GroundingDataModule

_STEPS = 50
# A file system allows only so many links to one file.
_LINKS = 500


def measure(overrides: Sequence[str], settings: Settings, scratch: Path) -> Iterator[str]:
    """`overrides` and `settings` describe a subset. `scratch` takes up to 50 GB, and can be used again."""
    full = [*overrides, *fill(settings, scratch)]
    for name in ("regions", "text", "candidates", "annotations"):
        sizes = [path.stat().st_size for path in (scratch / name).rglob("*") if path.is_file()]
        yield f"The cache's {name}: {len(sizes):,} files, {sum(sizes) / 1e9:.1f} GB"
    brief = [
        f"trainer.limit_train_batches={_STEPS}",
        "trainer.check_val_every_n_epoch=1",
        "trainer.limit_val_batches=1",
    ]
    yield f"{_STEPS} steps on the full set, and scoring its val split: {last_epoch([*full, *brief], 1)}"


def fill(settings: Settings, scratch: Path) -> list[str]:
    """Write what `prepare` would, in the shapes of real examples, and give the overrides that train on it."""
    data = GroundingDataModule(settings, ["val"])
    data.prepare()
    small = data.splits["val"]
    real, text_size = small.preparer, small[0].sizes.text
    reader = Flickr30k(str(settings.data.root), scratch / "images")
    reader.images.mkdir(parents=True, exist_ok=True)
    whole = settings.model_copy(deep=True, update={"cache_dir": str(scratch), "test": False})
    whole.data.splits, whole.data.images = None, str(reader.images)
    listings = list(GroundingDataModule(whole).listings.values())
    photos = [photo for listing in listings for photo in listing.photos]
    # The photos of a mixed set have whole paths, and are there already.
    for photo in (photo for photo in photos if not (reader.images / photo.file).exists()):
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
    noise = torch.randn(4096, text_size).half()

    def texts(chunk: Sequence[PackedPhoto]) -> Iterator[Tensors]:
        for text in encode_text([photo.unpack() for photo in chunk], real.encoder, with_states=False):
            yield text._replace(states=noise[: len(text.tokens), :text_size])._asdict()

    # Training reads the candidates' own copy of the features, so the regions can share their disk.
    missing = iter(set(keys.values()) - store.stored())
    for first in missing:
        store.write(first, shapes)
        for key in itertools.islice(missing, _LINKS):
            os.link(store.path(first), store.path(key))
    preparer.texts.fill(by_text, texts, chunk=256, label="Text")
    preparer.candidates.fill(
        {preparer.candidate_key(photo): photo for photo in photos if photo.text_key},
        lambda chunk: [_candidates(photo.unpack(), small) for photo in chunk],
        chunk=256,
        label="Candidates",
    )
    # The image files are only names, so none can be logged.
    return [
        "data.splits=null",
        path_override("data.images", reader.images),
        path_override("cache_dir", scratch),
        "logger.examples=0",
        "test=false",
    ]


def _candidates(photo: Photo, real: PreparedSplit) -> Tensors:
    """Some real image's candidates with the gold box among them, so that every phrase trains."""
    template = real[random.randrange(len(real))]
    gold = torch.tensor([enclosing(phrase.boxes or [(0.0, 0.0, 1.0, 1.0)]) for phrase in photo.phrases])
    rows = torch.arange(len(gold)) % len(template.candidates.boxes)
    tensors = {name: part[rows] for name, part in template.candidates._asdict().items()}
    tensors["boxes"][:, 0] = gold / torch.tensor([photo.width, photo.height] * 2)
    return {"features": template.features, **tensors}
