"""The slow work before training, each step done once an image and kept in the cache folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from grounding.data.encoding import EncodedPhoto, encode_text
from grounding.data.listing import PackedPhoto
from grounding.io.cache import ONE_PROCESS, Processes, TensorFolder, Tensors
from grounding.io.files import digest
from grounding.io.images import read_image
from grounding.io.threads import torch_workers
from grounding.model.text import TextEncoder
from grounding.regions.candidates import (
    CandidateRule,
    choose_candidates,
    encode_queries,
    every_region,
    used_regions,
    with_colours,
)
from grounding.regions.colours import colour_table
from grounding.regions.protocols import Detector
from grounding.regions.store import Regions, StoredRegions
from grounding.structures.batch import Candidates, Text
from grounding.structures.records import Photo

# Raise one when the code behind that cache changes its output.
_TEXT_VERSION = 1
_QUERY_VERSION = 2
_CANDIDATE_VERSION = 3


def _folder(cache_dir: Path, name: str, *settings: object) -> TensorFolder:
    return TensorFolder(cache_dir / name / digest(settings))


def text_folder(cache_dir: Path, encoder: TextEncoder, with_states: bool) -> TensorFolder:
    return _folder(cache_dir, "text", _TEXT_VERSION, encoder.fingerprint, with_states)


class Ranker(NamedTuple):
    """All that chooses and describes a phrase's own candidates. The `images` folder is read only for colours."""

    detector: Detector
    rule: CandidateRule
    head_words: Sequence[str]
    images: Path


class Preparer:
    """Fills the cache for photos whose regions are stored, and reads it. What is damaged there is made again.

    Args:
        with_states: whether to run the frozen encoder now. A fine-tuned one runs inside the model.
        ranker: without one, every region is a candidate.
    """

    def __init__(
        self, cache_dir: Path, regions: StoredRegions, encoder: TextEncoder, with_states: bool, ranker: Ranker | None
    ) -> None:
        self.regions, self.encoder, self.with_states, self.ranker = regions, encoder, with_states, ranker
        self.texts = text_folder(cache_dir, encoder, with_states)
        if ranker:
            store, made_by = regions.store.folder.name, ranker.detector.settings
            # These two change the image side only.
            reader = {key: value for key, value in made_by.items() if key not in ("keep", "int8")}
            self.queries = _folder(cache_dir, "queries", _QUERY_VERSION, reader, ranker.rule.descriptions)
            self.candidates = _folder(
                cache_dir,
                "candidates",
                _CANDIDATE_VERSION,
                store,
                ranker.rule,
                ranker.head_words,
            )

    def candidate_key(self, photo: PackedPhoto) -> str:
        return f"{self.regions.keys[photo.id]}-{photo.text_key}"

    def fill(self, photos: Sequence[PackedPhoto], processes: Processes = ONE_PROCESS) -> None:
        by_text = {str(photo.text_key): photo for photo in photos}
        self.texts.fill(by_text, self._encode, chunk=128, label="Encoding captions", processes=processes)
        # The detector loads next, and the two need not be in memory together.
        self.encoder.release()
        if self.ranker:
            self.queries.fill(by_text, self._embed, chunk=1024, label="Embedding phrases", processes=processes)
            wanted = {self.candidate_key(photo): photo for photo in photos}
            self.candidates.fill(wanted, self._choose, chunk=16, label="Choosing candidates", processes=processes)

    def load(self, packed: PackedPhoto) -> EncodedPhoto:
        photo = packed.unpack()
        text = Text(**self.texts.read_or_make(str(packed.text_key), lambda: self._encode([packed])[0]))
        if self.ranker is None:
            regions = self._regions_of(photo)
            return EncodedPhoto(photo, text, regions.features, every_region(regions, len(text.spans)))
        chosen = self.candidates.read_or_make(self.candidate_key(packed), lambda: self._choose([packed])[0])
        return EncodedPhoto(photo, text, chosen.pop("features"), Candidates(**chosen))

    def _regions_of(self, photo: Photo) -> Regions:
        entry = self.regions.store.read_or_make(self.regions.keys[photo.id], lambda: self.regions.remake(photo.id))
        return Regions.from_entry(entry, photo.width, photo.height)

    def _encode(self, photos: Sequence[PackedPhoto]) -> list[Tensors]:
        texts = encode_text([photo.unpack() for photo in photos], self.encoder, self.with_states)
        return [text._asdict() for text in texts]

    def _embed(self, photos: Sequence[PackedPhoto]) -> list[Tensors]:
        assert self.ranker is not None
        phrases = [photo.unpack().phrase_texts for photo in photos]
        together = [phrase for own in phrases for phrase in own]
        queries = encode_queries(together, self.ranker.detector, self.ranker.rule.descriptions)
        return [{"queries": own} for own in queries.split([len(own) for own in phrases])]

    def _queries_of(self, photo: PackedPhoto) -> Tensors:
        return self.queries.read_or_make(str(photo.text_key), lambda: self._embed([photo])[0])

    def _choose(self, photos: Sequence[PackedPhoto]) -> list[Tensors]:
        assert self.ranker is not None
        detector, rule, head_words, images = self.ranker
        vocabulary = detector.queries(head_words)

        def choose(phrases: list[str], regions: Regions, queries: Tensor, image: Image.Image | None) -> Tensors:
            chosen = choose_candidates(regions, queries, vocabulary, rule)
            if image is not None:
                chosen = with_colours(chosen, colour_table(image), phrases)
            # With its few regions beside it, an epoch reads an eighth of what the store holds.
            features, chosen = used_regions(regions.features, chosen)
            return {"features": features, **chosen._asdict()}

        jobs = []
        with torch_workers(torch.get_num_threads()) as pool:
            # Reading stays in this thread, since a damaged entry runs the detector again.
            for packed in photos:
                photo, queries = packed.unpack(), self._queries_of(packed)["queries"]
                image = read_image(images / photo.file) if rule.colours else None
                jobs.append(pool.submit(choose, photo.phrase_texts, self._regions_of(photo), queries, image))
        return [job.result() for job in jobs]
