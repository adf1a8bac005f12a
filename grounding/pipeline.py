"""From a run's settings to prepared splits."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from grounding.batch import InputSizes
from grounding.cache import ALONE, Team
from grounding.checkpoint import candidate_rule
from grounding.data.batching import reachable
from grounding.data.listing import list_split
from grounding.data.preparation import Examples, Preparation
from grounding.data.scenes import write_scenes
from grounding.data.splits import IMAGE_FOLDER, Corpus
from grounding.evaluation.recall import PROTOCOLS
from grounding.model.text import TextEncoder
from grounding.regions.extraction import Extractor, extract_missing, locate_images
from grounding.regions.importing import import_regions
from grounding.regions.owlvit import OwlViT
from grounding.regions.shapes import ShapeExtractor
from grounding.regions.store import RegionStore
from grounding.settings import Settings

log = logging.getLogger(__name__)

_PLAUSIBLE_CEILING = 0.5
_SCENES_NOTE = (
    "The data is synthetic: drawn shapes, each with a look-alike that only the caption's relation rules out. "
    "Its scores say nothing about photos."
)
_SHAPES_NOTE = "Candidates come from the pixels: a tight, a loose and a shifted box on each shape, and the whole image."


class Prepared(NamedTuple):
    corpus: Corpus
    splits: dict[str, Examples]
    sizes: InputSizes
    head_words: list[str]


def open_corpus(settings: Settings) -> Corpus:
    data = settings.data
    root, images, splits = (Path(path).expanduser() if path else None for path in (data.root, data.images, data.splits))
    if root is None:
        return Corpus.at("flickr30k", write_scenes(settings.cache, data.scenes or {}), images, splits)
    return Corpus.at(data.format, root, images, splits)


def image_folder(settings: Settings) -> Path:
    """Where a run found its images, whether or not they are still there."""
    if settings.data.root is None:
        return open_corpus(settings).images
    return Path(settings.data.images or Path(settings.data.root) / IMAGE_FOLDER)


def extractor_for(settings: Settings, device: torch.device | str) -> Extractor | None:
    """What computes regions from pixels. Imported regions have nothing that can."""
    regions = settings.regions
    if regions.kind == "owlvit":
        return OwlViT(regions.model, regions.keep, regions.int8, device)
    return ShapeExtractor() if regions.kind == "shapes" else None


def prepare(
    settings: Settings,
    names: Sequence[str],
    head_words: list[str] | None = None,
    device: torch.device | str = "cpu",
    team: Team = ALONE,
) -> Prepared:
    """Read the named splits and compute whatever the cache lacks.

    Args:
        head_words: a trained model's. By default they are counted in the first split.
    """
    if settings.data.format == "scenes":
        log.info(_SCENES_NOTE)
    if settings.regions.kind == "shapes":
        log.info(_SHAPES_NOTE)
    corpus = open_corpus(settings)
    unboxed = settings.data.unboxed_in_chain
    listings = {name: list_split(corpus, name, settings.cache, unboxed and name != "train") for name in names}
    for name, listing in listings.items():
        log.info("%s: %s images, %s phrases with a box", name, f"{len(listing.photos):,}", f"{listing.boxed_phrases:,}")
    files = {photo.id: photo.file for listing in listings.values() for photo in listing.photos}

    encoder = TextEncoder(settings.encoder.name, device)
    extractor = extractor_for(settings, device)
    detector = extractor if isinstance(extractor, OwlViT) else None
    store, keys = _stored_regions(settings, corpus, files, extractor, team)
    if head_words is None:
        head_words = listings[names[0]].head_words[: settings.candidates.head_words] if detector else []

    rule = candidate_rule(settings)
    preparation = Preparation(settings.cache, store, encoder, settings.frozen_states, detector, rule, head_words, team)
    splits = {name: preparation.examples(listing.photos, keys) for name, listing in listings.items()}
    return Prepared(corpus, splits, splits[names[0]][0].sizes, head_words)


def _stored_regions(
    settings: Settings, corpus: Corpus, files: Mapping[str, str], extractor: Extractor | None, team: Team
) -> tuple[RegionStore, dict[str, str]]:
    """The store, with regions for each image id of `files`, and each image's key in it."""
    if extractor is None:
        regions = settings.regions
        return import_regions(settings.cache, str(regions.source), list(files), regions.skip_damaged, team)
    store = RegionStore(settings.cache, extractor.settings)
    keys = locate_images(store, corpus.images, files, corpus.collection)
    extract_missing(store, extractor, corpus.images, {keys[name]: file for name, file in files.items()}, team)
    return store, keys


def report_ceiling(name: str, examples: Examples, most: int | None = None) -> None:
    """Log the share of phrases with a hit among their candidates, in at most `most` images, and warn if it is low."""
    if most and len(examples) > most:
        name = f"{name}, first {most} images"
        examples = Examples(examples.entries[:most], examples.store, examples.texts, examples.candidates)
    shares = {protocol: sum(flags) / len(flags) for protocol, flags in reachable(examples, PROTOCOLS).items()}
    log.info(
        "%s: proposal ceiling %.2f%% merged-box, %.2f%% any-box", name, 100 * shares["merged"], 100 * shares["any"]
    )
    if shares["any"] < _PLAUSIBLE_CEILING:
        log.warning(
            "Warning: that ceiling is implausibly low. Imported boxes must be x1, y1, x2, y2 in the original image's "
            "pixels, not in 0-1 or in resized pixels; and the gold boxes must be in their annotated frame."
        )
