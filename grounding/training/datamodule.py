"""The LightningDataModule: from a run's settings to prepared splits and their loaders."""

import logging
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path

import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset, Sampler

from grounding.data.collating import collate, collate_labelled, reachable
from grounding.data.composing import Composer
from grounding.data.dataset import PreparedSplit, SingleCaptions
from grounding.data.listing import Listing, PackedPhoto, list_split
from grounding.data.preparing import Preparer, text_folder
from grounding.data.readers.base import Noted, Tested, collection_of
from grounding.errors import GroundingError
from grounding.evaluation.recall import PROTOCOLS
from grounding.io.cache import ONE_PROCESS, Processes
from grounding.model.text import TextEncoder
from grounding.regions.extraction import ExtractedRegions, extract_regions, locate_images
from grounding.regions.proposing import Proposer
from grounding.regions.protocols import Detector, Importer, Releasable
from grounding.regions.store import RegionStore, StoredRegions
from grounding.runs import parts
from grounding.runs.checkpoint import Checkpoint, ModelCard, checkpoint_path, load_checkpoint
from grounding.runs.settings import Settings
from grounding.runs.writing import Inputs
from grounding.structures.batch import Batch
from grounding.training.loaders import EvaluationOrder, ReadAhead, TrainingOrder

log = logging.getLogger(__name__)

# composed_val is the photos of val, with composed captions in wordings that no run trains on.
_COMPOSED = "composed_"
_CHECKING = Composer(captions=12, absent=4, held_out=True)
_SAMPLE_IMAGES = 48
_PLAUSIBLE_CEILING = 0.5


class GroundingDataModule(LightningDataModule):
    """Reads the splits, and computes whatever the cache lacks.

    Args:
        splits: by default, those that a training run needs.
        trained: the card of the model that will read the data. By default that of `start`, or a new one.
        start: the checkpoint that training starts from. By default that of `init`, if there is one.
    """

    def __init__(
        self,
        settings: Settings,
        splits: Sequence[str] | None = None,
        trained: ModelCard | None = None,
        *,
        start: Checkpoint | None = None,
    ) -> None:
        super().__init__()
        parts.check_parts(settings)
        self.settings, self.reader = settings, parts.build_reader(settings)
        if settings.init and not (trained or start):
            # Only its weights and sizes are used, so there is nothing to trust.
            start = load_checkpoint(checkpoint_path(settings.init), trust=True)
        self.start, self.trained = start, trained or (start and start.card)
        if self.trained:
            self.trained.check_regions(settings)
        tests = self.reader.test_splits if isinstance(self.reader, Tested) else ["test"]
        self.names = list(splits or [*["train"] * parts.trains(settings), "val", *tests * settings.test])
        # An evaluation that names the training split scores the data's own captions.
        self.composer = Composer(settings.compose.captions, settings.compose.absent) if not splits else Composer(0, 0)
        self.splits: dict[str, PreparedSplit] = {}
        # The epoch and the batch at which a resumed run goes on.
        self.position = (0, 0)

    @cached_property
    def listings(self) -> dict[str, Listing]:
        if isinstance(self.reader, Noted):
            log.info(self.reader.note)
        return {name: self._list(name) for name in self.names}

    @property
    def inputs(self) -> Inputs:
        # A hub name and a copy in a folder differ in fingerprint, so the models are told apart by what they give.
        signature = self.splits["val"][0].signature() if "val" in self.splits else []
        return Inputs({name: listing.identity for name, listing in self.listings.items()}, signature)

    def setup(self, stage: str | None = None) -> None:
        if not self.splits:
            self.prepare(self.trainer.strategy.root_device if self.trainer else "cpu", self._processes())

    def prepare(self, device: torch.device | str = "cpu", processes: Processes = ONE_PROCESS) -> None:
        """Unlike in `prepare_data`, all the processes share this work."""
        settings, listings, frozen = self.settings, self.listings, parts.reads_frozen_states(self.settings)
        encoder = TextEncoder(settings.encoder.name, device, settings.encoder.bf16)
        if parts.trains(settings) and not text_folder(settings.cache, encoder, frozen).stored():
            # An encoder that cannot work must fail before the regions are extracted.
            encoder.states(encoder.pieces(["a photo"]))
        source = parts.build_regions(settings, device)
        counted = listings[self.names[0]].head_words[: settings.candidates.head_words] * isinstance(source, Detector)
        self.head_words = self.trained.head_words if self.trained else counted
        proposer = Proposer(source, parts.candidate_rule(settings), self.head_words)
        regions = self._stored_regions(proposer, [one for own in listings.values() for one in own.photos], processes)

        preparer = Preparer(settings.cache, regions, proposer, Path(self.reader.images), encoder, frozen)
        splits = {name: PreparedSplit(listing.photos, preparer) for name, listing in listings.items()}
        preparer.fill([photo for split in splits.values() for photo in split.packed], processes)
        if isinstance(source, Releasable):
            source.release()
        self.sizes = splits[self.names[0]][0].sizes
        if self.trained:
            self.trained.check_sizes(self.sizes)
        self.splits = splits

    def _list(self, name: str) -> Listing:
        settings, split = self.settings, name.removeprefix(_COMPOSED)
        unboxed = settings.data.unboxed_in_chain and name != "train"
        listing = list_split(self.reader, split, settings.cache, unboxed, _CHECKING if name != split else None)
        if not listing.boxed_phrases:
            raise GroundingError(f"No caption can be composed from the boxes of {split}.")
        log.info("%s: %s images, %s phrases with a box", name, f"{len(listing.photos):,}", f"{listing.boxed_phrases:,}")
        if name != "train" or not (self.composer.captions or self.composer.absent):
            return listing
        composed = list_split(self.reader, name, settings.cache, composer=self.composer)
        log.info(
            "Composed: %s phrases with a box, %s absent", f"{composed.boxed_phrases:,}", f"{composed.absent_phrases:,}"
        )
        absent = listing.absent_phrases + composed.absent_phrases
        return listing._replace(photos=listing.photos + composed.photos, absent_phrases=absent)

    def _stored_regions(self, proposer: Proposer, photos: Sequence[PackedPhoto], processes: Processes) -> StoredRegions:
        cache, files = self.settings.cache, {photo.id: photo.file for photo in photos}
        if isinstance(proposer.source, Importer):
            return proposer.source.fill(cache, list(files), processes)
        extractor, folder, collection = proposer.extractor, Path(self.reader.images), collection_of(self.reader)
        if proposer.reads_captions:
            # Its regions belong to a caption, so the store only tells which photo each id is.
            store = RegionStore(cache, extractor.settings)
            return ExtractedRegions(store, locate_images(store, folder, files, collection), extractor, folder, files)
        tiled = {photo.id for photo in photos if photo.is_long and proposer.detector}
        return extract_regions(extractor, cache, folder, files, collection, processes, tiled)

    def sample(self) -> Batch:
        """Photos from all over the training split."""
        split = self.splits["train"]
        spaced = range(0, len(split), max(len(split) // _SAMPLE_IMAGES, 1))
        return collate([split[index] for index in spaced[:_SAMPLE_IMAGES]])

    def report_ceiling(self, name: str, most: int | None = None) -> None:
        """Log the share of phrases with a hit among their candidates, in at most `most` images. Warn if it is low."""
        split, found = self.splits[name], []
        for photo, _, _, candidates in map(split.__getitem__, range(len(split))[:most]):
            found += [
                one for one, phrase in zip(reachable([photo], candidates), photo.phrases, strict=True) if phrase.boxes
            ]
        merged, single = (sum(one[protocol] for one in found) / max(len(found), 1) for protocol in PROTOCOLS)
        name += f", first {most} images" if most and len(split) > most else ""
        log.info("%s: proposal ceiling %.2f%% merged-box, %.2f%% any-box", name, 100 * merged, 100 * single)
        if single < _PLAUSIBLE_CEILING:
            log.warning(
                "Warning: that ceiling is implausibly low. Imported boxes must be x1, y1, x2, y2 in the original "
                "image's pixels, not in 0-1 or in resized pixels; and the gold boxes must be in their annotated frame."
            )

    def train_dataloader(self) -> DataLoader:
        data, split = self.settings.data, self.splits["train"]
        dataset = SingleCaptions(split) if data.batch_unit == "captions" else split
        epoch, batches = self.position
        order = TrainingOrder(dataset, self._processes(), self.settings.seed, (epoch, batches * data.batch_size))
        return self._loader(dataset, data.batch_size, order, persistent=data.workers > 0)

    def val_dataloader(self) -> DataLoader:
        return self.evaluation_loader("val")

    def test_dataloader(self) -> DataLoader:
        """The first test split."""
        return self.evaluation_loader(next((name for name in self.names if name not in ("train", "val")), "test"))

    def evaluation_loader(self, name: str) -> DataLoader:
        data, split = self.settings.data, self.splits[name]
        # An image has about five captions.
        size = data.batch_size if data.batch_unit == "images" else max(data.batch_size // 5, 1)
        return self._loader(split, size, EvaluationOrder(split, self._processes()))

    def _processes(self) -> Processes:
        if self.trainer is None:
            return ONE_PROCESS
        return Processes(self.trainer.global_rank, self.trainer.world_size, self.trainer.strategy.barrier)

    def _loader(self, dataset: Dataset, size: int, order: Sampler, persistent: bool = False) -> DataLoader:
        return ReadAhead(
            dataset,
            size,
            sampler=order,
            collate_fn=partial(collate_labelled, protocol=self.settings.protocol),
            num_workers=self.settings.data.workers,
            persistent_workers=persistent,
            pin_memory=self.trainer is not None and self.trainer.strategy.root_device.type == "cuda",
            generator=torch.Generator(),
        )
