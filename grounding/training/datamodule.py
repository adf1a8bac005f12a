"""The LightningDataModule: from a run's settings to prepared splits and their loaders."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset, Sampler

from grounding.data.collating import collate, collate_labelled, reachable
from grounding.data.composing import Composer
from grounding.data.dataset import PreparedSplit, SingleCaptions
from grounding.data.listing import Listing, list_split
from grounding.data.preparing import Preparer, Ranker, text_folder
from grounding.data.readers.base import collection_of
from grounding.errors import GroundingError
from grounding.evaluation.recall import PROTOCOLS
from grounding.io.cache import ONE_PROCESS, Processes
from grounding.model.text import TextEncoder
from grounding.regions.extraction import extract_regions
from grounding.regions.protocols import as_detector
from grounding.regions.store import StoredRegions
from grounding.runs import parts
from grounding.runs.checkpoint import ModelCard, checkpoint_path, load_checkpoint, take_weights
from grounding.runs.settings import Settings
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
        trained: the card of the model that will read the data. By default that of `init`, or a new one.
    """

    def __init__(
        self, settings: Settings, splits: Sequence[str] | None = None, trained: ModelCard | None = None
    ) -> None:
        super().__init__()
        parts.check_parts(settings)
        self.settings, self.reader = settings, parts.build_reader(settings)
        if trained is None and settings.init:
            # Composing these settings has already asked for trust.
            trained, weights = load_checkpoint(checkpoint_path(settings.init), trust=True)
            # Weights that do not fit must fail before the slow work.
            take_weights(trained._replace(settings=settings).build(), weights)
        if trained:
            trained.check_regions(settings)
        self.trained = trained
        tests = getattr(self.reader, "test_splits", ["test"]) if settings.test and not splits else []
        self.names = list(splits or [*["train"] * parts.trains(settings), "val", *tests])
        # An evaluation that names the training split scores the data's own captions.
        self.composer = Composer(settings.compose.captions, settings.compose.absent) if not splits else Composer(0, 0)
        self.splits: dict[str, PreparedSplit] = {}
        self.signature: list[float] = []
        self.identities: dict[str, str] = {}
        # The epoch and the batch at which a resumed run goes on.
        self.start = (0, 0)

    def setup(self, stage: str | None = None) -> None:
        if not self.splits:
            self.prepare(self.trainer.strategy.root_device if self.trainer else "cpu", self._processes())

    def prepare(self, device: torch.device | str = "cpu", processes: Processes = ONE_PROCESS) -> None:
        """Unlike in `prepare_data`, all the processes share this work."""
        settings = self.settings
        if note := getattr(self.reader, "note", None):
            log.info(note)
        listings = {name: self._list(name) for name in self.names}
        encoder = TextEncoder(settings.encoder.name, device, settings.encoder.bf16)
        if (
            parts.trains(settings)
            and not text_folder(settings.cache, encoder, parts.reads_frozen_states(settings)).stored()
        ):
            # An encoder that cannot work must fail before the regions are extracted.
            encoder.states(encoder.pieces(["a photo"]))
        source = parts.build_regions(settings, device)
        files = {photo.id: photo.file for listing in listings.values() for photo in listing.photos}
        regions = self._stored_regions(source, files, processes)

        detector, first = as_detector(source), listings[self.names[0]]
        counted = first.head_words[: settings.candidates.head_words] if detector else []
        head_words = self.trained.head_words if self.trained else counted
        ranker = (
            Ranker(detector, parts.candidate_rule(settings), head_words, Path(self.reader.images)) if detector else None
        )
        preparer = Preparer(settings.cache, regions, encoder, parts.reads_frozen_states(settings), ranker)
        splits = {name: PreparedSplit(listing.photos, preparer) for name, listing in listings.items()}
        preparer.fill([photo for split in splits.values() for photo in split.packed], processes)
        getattr(source, "release", lambda: None)()

        sizes = splits[self.names[0]][0].sizes
        if self.trained:
            self.trained.check_sizes(sizes)
        learns_presence = "train" in listings and first.absent_phrases > 0
        self.card = ModelCard(
            settings, sizes, head_words, learns_presence or bool(self.trained and self.trained.presence)
        )
        self.splits, self.identities = splits, {name: listing.identity for name, listing in listings.items()}
        # A hub name and a copy in a folder differ in fingerprint, so the models are told apart by what they give.
        self.signature = splits["val"][0].signature() if "val" in splits else []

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

    def _stored_regions(self, source: object, files: Mapping[str, str], processes: Processes) -> StoredRegions:
        if fill := getattr(source, "fill", None):
            return fill(self.settings.cache, list(files), processes)
        folder, collection = Path(self.reader.images), collection_of(self.reader)
        return extract_regions(source, self.settings.cache, folder, files, collection, processes)  # type: ignore[arg-type]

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
        epoch, batches = self.start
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
