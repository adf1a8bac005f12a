"""The LightningDataModule: from a run's settings to prepared splits and their loaders."""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path

import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset, Sampler

from grounding.data.collating import collate, collate_labelled, reachable
from grounding.data.dataset import PreparedSplit, SingleCaptions
from grounding.data.leaks import keep_apart
from grounding.data.listing import Listing, PackedPhoto, anchors_of, as_read
from grounding.data.preparing import Preparer, read_pixels, stored_map, text_folder
from grounding.data.readers.base import Tested, collection_of
from grounding.data.synthetic.rehearsing import rehearsal
from grounding.errors import GroundingError, listed
from grounding.evaluation.recall import PROTOCOLS
from grounding.io.cache import ONE_PROCESS, Processes
from grounding.io.files import digest
from grounding.regions.extraction import ExtractedRegions, extract_regions, locate_images
from grounding.regions.proposing import Proposer
from grounding.regions.protocols import Detector, Importer, Releasable
from grounding.regions.store import RegionStore, StoredRegions
from grounding.runs import parts
from grounding.runs.checkpoint import Checkpoint, ModelCard, checkpoint_path, load_checkpoint
from grounding.runs.settings import Settings
from grounding.runs.writing import Inputs
from grounding.structures.batch import Batch
from grounding.structures.records import Photo
from grounding.text.finder import PhraseFinder
from grounding.training.loaders import EvaluationOrder, ReadAhead, TrainingOrder
from grounding.training.sets import DataSets

log = logging.getLogger(__name__)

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
        if settings.task != "grounding":
            raise GroundingError("GroundingDataModule is for task=grounding. A `Detector` learns classes.")
        self.settings, self.sets = settings, DataSets(settings)
        self.reader = self.sets.main.reader
        if settings.init and not (trained or start):
            # Only its weights and sizes are used, so there is nothing to trust.
            start = load_checkpoint(checkpoint_path(settings.init), trust=True)
        self.start, self.trained = start, trained or (start and start.card)
        if self.trained:
            self.trained.check_regions(settings)
            settings.revisions = self.trained.settings.revisions | settings.revisions
        tests = self.reader.test_splits if isinstance(self.reader, Tested) else ["test"]
        # The val split of each set of `mix`. They are scored beside val, which alone picks the best checkpoint.
        self.other_vals = [] if splits else [one.full_name("val") for one in self.sets.mixed]
        self.names = list(
            splits or [*["train"] * parts.trains(settings), "val", *self.other_vals, *tests * settings.test]
        )
        # An evaluation that names the training split scores the data's own captions.
        self._trains = not splits and parts.trains(settings)
        self.splits: dict[str, PreparedSplit] = {}
        # The epoch and the batch at which a resumed run goes on.
        self.position = (0, 0)
        self._device: torch.device | str = "cpu"

    @cached_property
    def _by_set(self) -> dict[str, Listing]:
        other_trains = [one.full_name("train") for one in self.sets.mixed if self._trains]
        listings = self.sets.listings([*self.names, *other_trains], self._trains)
        copies = self._copies_to_leave_out(listings)
        return {name: own.without(copies.get(name, ()) if self._trains else ()) for name, own in listings.items()}

    @cached_property
    def listings(self) -> dict[str, Listing]:
        """For each of `names`. That of train has the photos of every set."""
        listings = {name: self._by_set[name] for name in self.names}
        for name in [name for name in self._by_set if name not in listings]:
            listings["train"] = listings["train"].joined(self._by_set[name])
        if self.rehearses:
            listings["train"] = listings["train"].joined(self._rehearsal(self._by_set["train"]))
        if parts.reads_parts(self.settings) and not self.has_whole_expressions:
            # What is scored is the chain that prediction makes of each caption.
            trained_with = (self.trained or self).settings.encoder.name
            encoders = {trained_with: parts.build_encoder(self.settings, self._device)}
            reader = parts.build_passage_reader(
                self.settings, PhraseFinder(self.settings.chunker, encoders, self._device)
            )
            for name in listings.keys() - ({"train"} if self._trains else set()):
                # A set of expressions in `mix` is scored as it was trained on, with each one whole.
                if self.sets.owner(name)[0] is self.sets.main or not listings[name].is_of_expressions:
                    listings[name] = as_read(listings[name], reader, self.settings.cache)
        return listings

    @property
    def rehearses(self) -> bool:
        return self._trains and self.settings.rehearses and bool(self.trained and self.trained.head_words)

    def _rehearsal(self, train: Listing) -> Listing:
        known, photos = self.trained.head_words if self.trained else [], [one.unpack() for one in train.photos]
        return Listing.of(rehearsal(photos, known, train.head_words, self.settings.rehearsal))

    @property
    def has_whole_expressions(self) -> bool:
        if self._trains:
            return self._by_set["train"].is_of_expressions
        return self.trained is not None and self.trained.whole_expressions

    @property
    def has_lone_phrases(self) -> bool:
        return self._trains and self._by_set["train"].lone_phrases > 0

    @property
    def has_absent_phrases(self) -> bool:
        training = (own for name, own in self._by_set.items() if self.sets.owner(name)[1] == "train")
        return any(listing.absent_phrases for listing in training)

    @property
    def inputs(self) -> Inputs:
        # A hub name and a copy in a folder differ in fingerprint, so the models are told apart by what they give.
        signature = self.splits["val"][0].signature() if "val" in self.splits else []
        keys = next(iter(self.splits.values())).preparer.regions.keys
        return Inputs(
            data={name: listing.identity for name, listing in self._by_set.items()},
            photos={name: digest([keys[one.id] for one in own.photos]) for name, own in self._by_set.items()},
            signature=signature,
        )

    def setup(self, stage: str | None = None) -> None:
        if not self.splits:
            self.prepare(self.trainer.strategy.root_device if self.trainer else "cpu", self._processes())

    def prepare(self, device: torch.device | str = "cpu", processes: Processes = ONE_PROCESS) -> None:
        """Unlike in `prepare_data`, all the processes share this work."""
        self._device = device
        settings, listings, frozen = self.settings, self.listings, parts.reads_frozen_states(self.settings)
        parts.pin_revisions(settings)
        encoder = parts.build_encoder(settings, device)
        if parts.trains(settings) and not text_folder(settings.cache, encoder, frozen).stored():
            # An encoder that cannot work must fail before the regions are extracted.
            encoder.states(encoder.pieces(["a photo"]))
        anchors, photos = self.anchors, [one for own in listings.values() for one in own.photos]
        image_of = self._image_inputs(photos, device, processes)
        source = parts.build_regions(settings, device, anchors)
        counted = listings[self.names[0]].head_words if isinstance(source, Detector) else []
        self.head_words = self.trained.head_words if self.trained else counted[: settings.candidates.head_words]
        proposer = Proposer(source, parts.candidate_rule(settings), self.head_words)
        regions = self._stored_regions(proposer, photos, processes)

        preparer = Preparer(settings.cache, regions, proposer, Path(self.reader.images), encoder, frozen, image_of)
        splits = {name: PreparedSplit(listing.photos, preparer) for name, listing in listings.items()}
        preparer.fill([photo for split in splits.values() for photo in split.packed], processes)
        if isinstance(source, Releasable):
            source.release()
        self.sizes = splits[self.names[0]][0].sizes
        if self.trained:
            self.trained.check_sizes(self.sizes, settings)
        self.splits = splits

    def _copies_to_leave_out(self, listings: dict[str, Listing]) -> dict[str, set[str]]:
        splits = self.sets.splits(listings)
        if self.trained and parts.trains(self.trained.settings) and not any(split.is_training for split in splits):
            # A run need not have scored the split that is evaluated now.
            trained_with = self.trained.settings.model_copy(update={"cache_dir": self.settings.cache_dir})
            splits = [*DataSets(trained_with).training_splits(), *splits]
        return keep_apart(splits, self.settings.cache)

    @cached_property
    def anchors(self) -> Sequence[Sequence[float]]:
        if self.trained or not parts.has_anchors(self.settings):
            return self.trained.anchors if self.trained else []
        return anchors_of(
            self.listings[self.names[0]], self.settings.protocol, parts.build_regions(self.settings).count
        )

    def _image_inputs(
        self, photos: Sequence[PackedPhoto], device: torch.device | str, processes: Processes
    ) -> Callable[[Photo], torch.Tensor] | None:
        """It comes before the detector, so that a backbone which cannot work fails early."""
        if (maps := parts.build_feature_maps(self.settings, device)) is None:
            return None
        folder, files = Path(self.reader.images), {photo.id: photo.file for photo in photos}
        if self.settings.image_encoder.finetune or not RegionStore(self.settings.cache, maps.settings).stored():
            log.info("The backbone gives a map of %d channels.", maps.backbone.channels)
        if self.settings.image_encoder.finetune:
            if missing := [file for file in files.values() if not (folder / file).is_file()]:
                raise GroundingError(f"image_encoder.finetune reads the photos, and {folder} lacks {listed(missing)}.")
            return partial(read_pixels, folder, maps.size)
        cells = extract_regions(maps, self.settings.cache, folder, files, collection_of(self.reader), processes)
        maps.release()
        return partial(stored_map, cells)

    def _stored_regions(self, proposer: Proposer, photos: Sequence[PackedPhoto], processes: Processes) -> StoredRegions:
        cache, files = self.settings.cache, {photo.id: photo.file for photo in photos}
        if isinstance(proposer.source, Importer):
            if self.other_vals:
                raise GroundingError("mix needs regions that are extracted: imported ones belong to one set's ids.")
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
        for photo, _, _, candidates, _ in map(split.__getitem__, range(len(split))[:most]):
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

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        loaders = [self.evaluation_loader(name) for name in ("val", *self.other_vals)]
        return loaders if self.other_vals else loaders[0]

    def test_dataloader(self) -> DataLoader:
        """The first test split."""
        others = (name for name in self.names if name not in ("train", "val", *self.other_vals))
        return self.evaluation_loader(next(others, "test"))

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
