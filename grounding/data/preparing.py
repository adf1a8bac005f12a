"""The slow work before training, each step done once an image and kept in the cache folder."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from grounding.data.encoding import EncodedPhoto, encode_text
from grounding.data.listing import PackedPhoto
from grounding.io.cache import ONE_PROCESS, Processes, TensorFolder, Tensors
from grounding.io.files import digest
from grounding.io.images import read_image
from grounding.io.threads import torch_workers
from grounding.regions.backbone import as_map, pixels_of
from grounding.regions.proposing import Proposer, Seen
from grounding.regions.store import Regions, StoredRegions
from grounding.structures.batch import Candidates, Text
from grounding.structures.records import Photo
from grounding.text.encoder import TextEncoder

# Raise one when the code behind that cache changes its output.
_TEXT_VERSION = 1
_CANDIDATE_VERSION = 4


def _folder(cache_dir: Path, name: str, *settings: object) -> TensorFolder:
    return TensorFolder(cache_dir / name / digest(settings))


def text_folder(cache_dir: Path, encoder: TextEncoder, with_states: bool) -> TensorFolder:
    return _folder(cache_dir, "text", _TEXT_VERSION, encoder.fingerprint, with_states)


def stored_regions(regions: StoredRegions, photo: Photo) -> Regions:
    entry = regions.store.read_or_make(regions.keys[photo.id], lambda: regions.remake(photo.id))
    return Regions.from_entry(entry, photo.width, photo.height)


def stored_map(cells: StoredRegions, photo: Photo) -> Tensor:
    return as_map(stored_regions(cells, photo))


def read_pixels(images: Path, size: int, photo: Photo) -> Tensor:
    return pixels_of(read_image(images / photo.file), size)


class Preparer:
    """Fills the cache for photos whose regions are stored, and reads it. What is damaged there is made again.

    Args:
        images: the folder of the photos, for a proposer that reads pixels.
        with_states: whether to run the frozen encoder now. A fine-tuned one runs inside the model.
        image_of: gives what an image encoder reads of a photo.
    """

    def __init__(
        self,
        cache_dir: Path,
        regions: StoredRegions,
        proposer: Proposer,
        images: Path,
        encoder: TextEncoder,
        with_states: bool,
        image_of: Callable[[Photo], Tensor] | None = None,
    ) -> None:
        self.regions, self.proposer, self.images = regions, proposer, images
        self.encoder, self.with_states, self.image_of = encoder, with_states, image_of
        self.texts = text_folder(cache_dir, encoder, with_states)
        if proposer.ranks:
            made_by = (_CANDIDATE_VERSION, regions.store.folder.name, proposer.rule, proposer.head_words)
            self.candidates = _folder(cache_dir, "candidates", *made_by)

    def candidate_key(self, photo: PackedPhoto) -> str:
        return f"{self.regions.keys[photo.id]}-{photo.text_key}"

    def fill(self, photos: Sequence[PackedPhoto], processes: Processes = ONE_PROCESS) -> None:
        by_text = {str(photo.text_key): photo for photo in photos}
        self.texts.fill(by_text, self._encode, chunk=128, label="Encoding captions", processes=processes)
        # The detector loads next, and the two need not be in memory together.
        self.encoder.release()
        if self.proposer.ranks:
            wanted = {self.candidate_key(photo): photo for photo in photos}
            self.candidates.fill(wanted, self._choose, chunk=64, label="Choosing candidates", processes=processes)

    def load(self, packed: PackedPhoto) -> EncodedPhoto:
        photo = packed.unpack()
        text = Text(**self.texts.read_or_make(str(packed.text_key), lambda: self._encode([packed])[0]))
        image = self.image_of(photo) if self.image_of else None
        if not self.proposer.ranks:
            return EncodedPhoto(photo, text, *self.proposer.propose(self.seen(photo), photo), image)
        # With its few regions beside it, an entry is an eighth of what the store holds.
        chosen = self.candidates.read_or_make(self.candidate_key(packed), lambda: self._choose([packed])[0])
        return EncodedPhoto(photo, text, chosen.pop("features"), Candidates(**chosen), image)

    def seen(self, photo: Photo) -> Seen:
        return Seen(lambda: read_image(self.images / photo.file), partial(stored_regions, self.regions, photo))

    def _encode(self, photos: Sequence[PackedPhoto]) -> list[Tensors]:
        texts = encode_text([photo.unpack() for photo in photos], self.encoder, self.with_states)
        return [text._asdict() for text in texts]

    def _choose(self, packed: Sequence[PackedPhoto]) -> list[Tensors]:
        photos = [one.unpack() for one in packed]
        self.proposer.expect([phrase for photo in photos for phrase in photo.queries])
        evidence = [self.proposer.look(self.seen(photo), photo) for photo in photos]
        with torch_workers(torch.get_num_threads()) as pool:
            chosen = list(pool.map(self.proposer.choose, evidence))
        return [{"features": features, **candidates._asdict()} for features, candidates in chosen]
