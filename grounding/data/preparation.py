"""The slow work before training, each step done once an image and kept in the cache folder."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from torch.utils.data import Dataset

from grounding.batch import Candidates, Text
from grounding.cache import ALONE, Team, TensorFolder, Tensors
from grounding.data.examples import Example, encode_queries, encode_text
from grounding.data.listing import Listed
from grounding.data.records import Photo
from grounding.files import digest
from grounding.model.text import TextEncoder
from grounding.regions.candidates import CandidateRule, choose_candidates, every_region, used_regions
from grounding.regions.owlvit import OwlViT
from grounding.regions.store import RegionStore

# Raise one when the code behind that cache changes its output.
_TEXT_VERSION = 1
_QUERY_VERSION = 1
_CANDIDATE_VERSION = 2


class Entry(NamedTuple):
    listed: Listed
    region_key: str
    text_key: str

    @property
    def candidate_key(self) -> str:
        return f"{self.region_key}-{self.text_key}"


class Examples(Dataset[Example]):
    """A prepared split. It holds keys and no open file, so loader workers read what they need themselves."""

    def __init__(
        self, entries: Sequence[Entry], store: RegionStore, texts: TensorFolder, candidates: TensorFolder | None
    ) -> None:
        self.entries, self.store, self.texts, self.candidates = entries, store, texts, candidates

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: int) -> Example:
        entry = self.entries[index]
        photo, text = entry.listed.unpack(), Text(**self.texts.read(entry.text_key))
        if self.candidates is None:
            regions = self.store.regions(entry.region_key, photo.width, photo.height)
            return Example(photo, text, regions.features, every_region(regions, len(text.spans)))
        chosen = self.candidates.read(entry.candidate_key)
        return Example(photo, text, chosen.pop("features"), Candidates(**chosen))

    @property
    def photos(self) -> list[Photo]:
        return [entry.listed.unpack() for entry in self.entries]


class Preparation:
    """Turns photos whose regions are stored into examples.

    Args:
        with_states: whether to run the frozen encoder now. A fine-tuned one runs inside the model.
        detector: what scores the regions against text, if anything can. Without it `rule` and `head_words` are unused.
    """

    def __init__(
        self,
        cache_dir: Path,
        store: RegionStore,
        encoder: TextEncoder,
        with_states: bool,
        detector: OwlViT | None,
        rule: CandidateRule,
        head_words: Sequence[str],
        team: Team = ALONE,
    ) -> None:
        self.cache_dir, self.store, self.team = cache_dir, store, team
        self.encoder, self.with_states = encoder, with_states
        self.detector, self.rule, self.head_words = detector, rule, head_words

    def examples(self, photos: Sequence[Listed], region_keys: Mapping[str, str]) -> Examples:
        entries = [Entry(photo, region_keys[photo.id], photo.text_key) for photo in photos if photo.text_key]
        by_text = {entry.text_key: entry.listed for entry in entries}
        self.texts.fill(by_text, self._encode, chunk=64, label="Encoding captions", team=self.team)
        if self.detector is None:
            return Examples(entries, self.store, self.texts, None)
        self.queries.fill(by_text, self._embed, chunk=256, label="Embedding phrases", team=self.team)
        wanted = {entry.candidate_key: entry for entry in entries}
        self.candidates.fill(wanted, self._choose, chunk=16, label="Choosing candidates", team=self.team)
        return Examples(entries, self.store, self.texts, self.candidates)

    @cached_property
    def texts(self) -> TensorFolder:
        return self._folder("text", _TEXT_VERSION, self.encoder.fingerprint, self.with_states)

    @cached_property
    def queries(self) -> TensorFolder:
        assert self.detector is not None
        return self._folder("queries", _QUERY_VERSION, self.detector.settings["model"])

    @cached_property
    def candidates(self) -> TensorFolder:
        return self._folder("candidates", _CANDIDATE_VERSION, self.store.folder.name, self.rule, self.head_words)

    def _folder(self, name: str, *settings: object) -> TensorFolder:
        return TensorFolder(self.cache_dir / name / digest(settings))

    def _encode(self, photos: Sequence[Listed]) -> list[Tensors]:
        texts = encode_text([photo.unpack() for photo in photos], self.encoder, self.with_states)
        return [text._asdict() for text in texts]

    def _embed(self, photos: Sequence[Listed]) -> list[Tensors]:
        assert self.detector is not None
        return [{"queries": own} for own in encode_queries([photo.unpack() for photo in photos], self.detector)]

    def _choose(self, entries: Sequence[Entry]) -> Iterator[Tensors]:
        assert self.detector is not None
        vocabulary = self.detector.queries(self.head_words)
        for listed, region_key, text_key in entries:
            photo = listed.unpack()
            regions = self.store.regions(region_key, photo.width, photo.height)
            chosen = choose_candidates(regions, self.queries.read(text_key)["queries"], vocabulary, self.rule)
            # With its few regions beside it, an epoch reads an eighth of what the store holds.
            features, chosen = used_regions(regions.features, chosen)
            yield {"features": features, **chosen._asdict()}
