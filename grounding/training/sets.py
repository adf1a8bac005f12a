"""A run's data sets, and the listing of each split by its name.

`val` is a split of `data`, and `coco_val` one of `mix.coco`. `composed_` before either asks synthetic captions of its
photos, in wordings that no run trains on.
"""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from grounding.data.leaks import Split
from grounding.data.listing import Listing, list_split
from grounding.data.readers.base import Exhaustive, Noted, Reader, collection_of
from grounding.data.readers.collecting import bad_boxes_note
from grounding.data.synthetic import Composer
from grounding.errors import GroundingError
from grounding.runs import parts
from grounding.runs.settings import Settings

log = logging.getLogger(__name__)

_COMPOSED = "composed_"
_DATA_KEY = re.compile(r"(?<![\w./\\])data\.(?=(?!yaml|yml|json)\w)")
_CHECKING = Composer(captions=12, absent=4, logic=10, swaps=1, actions=4, relations=8, held_out=True)


class DataSet:
    """`name` is its key in `mix`, and is empty for `data`."""

    def __init__(self, settings: Settings, name: str = "") -> None:
        self.settings, self.name = settings, name

    @cached_property
    def reader(self) -> Reader:
        try:
            parts.check_parts(self.settings)
            reader = parts.build_reader(self.settings)
        except GroundingError as error:
            raise self._renamed(error) from None
        return reader

    def _renamed(self, error: GroundingError) -> GroundingError:
        """A reader names the keys of `data`. A path such as set/data.yaml stays as it is."""
        return GroundingError(_DATA_KEY.sub(f"mix.{self.name}.", str(error))) if self.name else error

    def full_name(self, split: str) -> str:
        return f"{self.name}_{split}" if self.name else split

    def listing(self, split: str, composer: Composer | None = None, trains: bool = False) -> Listing:
        """With a `composer`, of the captions that it makes in place of the set's own."""
        is_exhaustive = isinstance(self.reader, Exhaustive) and self.reader.is_exhaustive
        settings, composer = self.settings, composer and composer._replace(labelled=is_exhaustive)
        unboxed = settings.data.unboxed_in_chain and split != "train"
        try:
            listing = list_split(
                self.reader, split, settings.cache, unboxed, composer, trains and parts.has_tree(settings)
            )
        except GroundingError as error:
            raise self._renamed(error) from None
        name = _COMPOSED * bool(composer) + self.full_name(split)
        absent = f", {listing.absent_phrases:,} absent" * bool(listing.absent_phrases)
        counts = (f"{len(listing.photos):,}", f"{listing.boxed_phrases:,}")
        log.info("%s: %s images, %s phrases with a box%s", name, *counts, absent)
        if listing.bad_boxes:
            log.warning("%s: %s", name, bad_boxes_note(listing.bad_boxes))
        return listing.under(self.name, Path(self.reader.images).absolute()) if self.name else listing

    def training(self) -> Listing:
        """Its own captions, and those that the settings compose."""
        composer, listing = Composer(**self.settings.compose.model_dump()), self.listing("train", trains=True)
        return listing.joined(self.listing("train", composer, True)) if any(composer) else listing


class DataSets:
    def __init__(self, settings: Settings) -> None:
        self.main = DataSet(settings)
        self.mixed = [DataSet(settings.of_set(name), name) for name in settings.mix]
        if taken := [one.name for one in self.mixed if one.full_name("").startswith(_COMPOSED)]:
            raise GroundingError(f"mix.{taken[0]} needs another name: {_COMPOSED} is for splits of synthetic captions.")

    def listings(self, names: list[str], trains: bool) -> dict[str, Listing]:
        """If it `trains`, each set's train split has its synthetic captions too."""
        if isinstance(self.main.reader, Noted):
            log.info(self.main.reader.note)
        found = {}
        for name in names:
            owner, split = self.owner(name.removeprefix(_COMPOSED))
            if name.startswith(_COMPOSED):
                found[name] = owner.listing(split, _CHECKING)
            else:
                found[name] = owner.training() if trains and split == "train" else owner.listing(split)
            if not found[name].boxed_phrases:
                raise GroundingError(f"No caption can be composed from the boxes of {split}.")
        return found

    def owner(self, name: str) -> tuple[DataSet, str]:
        """The set that has a split of this full name, and its own name for it."""
        prefix, _, split = name.rpartition("_")
        return next(((one, split) for one in self.mixed if one.name == prefix), (self.main, name))

    def splits(self, listings: Mapping[str, Listing]) -> list[Split]:
        """As the check for leaks takes them."""
        found = []
        for name, listing in listings.items():
            owner, split = self.owner(name.removeprefix(_COMPOSED))
            files = {photo.id: photo.file for photo in listing.photos}
            data_set = (owner.name, collection_of(owner.reader))
            found.append(Split(owner.full_name(split), split == "train", data_set, Path(owner.reader.images), files))
        return list({split.name: split for split in found}.values())

    def training_splits(self) -> list[Split]:
        """Those that can still be read. A checkpoint may be far from the data that it was trained on."""
        listings = {}
        for data_set in (self.main, *self.mixed):
            # A run stores whole paths. An export has only a stand-in, which could name any folder here.
            if (root := data_set.settings.data.root) and not Path(root).is_absolute():
                continue
            with suppress(GroundingError, OSError):
                listings[data_set.full_name("train")] = data_set.listing("train", trains=True)
        return self.splits(listings)
