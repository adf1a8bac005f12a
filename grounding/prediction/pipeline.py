"""From a text and a photo to the phrases' boxes. `Pipeline.ground` shows the steps."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from cachetools import LRUCache, cachedmethod
from torch import Tensor

from grounding.data.collating import collate, match_gold
from grounding.data.encoding import EncodedPhoto, encode_text
from grounding.model.decoding import answer
from grounding.model.ranking import Ranking, Reasons
from grounding.model.targets import known_targets
from grounding.prediction.answers import GroundedPhrase, numbered
from grounding.prediction.constraints import Constraints
from grounding.prediction.entities import Boxes, resolve, spread_pins
from grounding.prediction.ignored import warn_of_what_is_ignored
from grounding.prediction.loading import LoadedModel
from grounding.prediction.photos import KnownPhoto
from grounding.prediction.pins import with_pins
from grounding.regions.backbone import as_map, pixels_of
from grounding.runs import parts
from grounding.structures.boxes import Box
from grounding.structures.records import Caption, Photo, Phrase
from grounding.text.english import head_word, words_of
from grounding.text.finder import PhraseFinder
from grounding.text.passages import Passage

_REMEMBERED_QUESTIONS = 16
# Many captions are answered in parts, which bounds the memory.
_PHRASES_A_PASS = 64


class Grounded(NamedTuple):
    """A passage, and for each of its phrases an answer in pixels and the row of its entity's first mention."""

    passage: Passage
    rankings: list[Ranking]
    entities: list[int]

    def phrases(self, typed: str) -> list[GroundedPhrase]:
        """Those that were asked for, with their spans in the text as it was `typed`."""
        return numbered(self._phrase(row, typed) for row in self.passage.asked)

    def _phrase(self, row: int, typed: str) -> GroundedPhrase:
        plain, phrase = self.passage.caption.text, self.passage.caption.phrases[row]
        start, end = span = phrase.mention.marked or phrase.span
        text = plain[start:end]
        if text != typed[start:end]:
            # Markup has left spaces in it.
            text = " ".join(text.split())
        named = phrase.mention.words if phrase.mention.is_pronoun else None
        is_label = not words_of(plain[:start] + plain[end:])
        return GroundedPhrase.of(
            text, span, self.rankings[row], head=head_word(named or text), is_label=is_label, entity=self.entities[row]
        )


class Pipeline:
    def __init__(self, model: LoadedModel, chunker: str | Path | None = None) -> None:
        trained = model.checkpoint.card
        self.card, self.proposer, self.device = trained._replace(settings=model.settings), model.proposer, model.device
        self.encoder = parts.build_encoder(model.settings, model.device)
        self.find = PhraseFinder(chunker, {trained.settings.encoder.name: self.encoder}, model.device)
        self.reader = parts.build_passage_reader(model.settings, self.find, trained.whole_expressions)
        self.network = self.card.build(model.checkpoint.weights).to(model.device).eval()
        self.decoding = parts.decoding_of(model.settings)
        self._maps = parts.build_feature_maps(model.settings, model.device)
        self._images: LRUCache[Hashable, Tensor] = LRUCache(1)
        self._passages: LRUCache[Hashable, list[Passage]] = LRUCache(_REMEMBERED_QUESTIONS)
        self._encoded: LRUCache[Hashable, EncodedPhoto] = LRUCache(_REMEMBERED_QUESTIONS)

    def ground(
        self, photo: KnownPhoto, caption: Caption, pins: Boxes, constraints: Constraints, explain: bool = False
    ) -> Grounded:
        """`pins` and `constraints` go by the numbers of the phrases that are asked for."""
        (passage,) = self.read(caption)
        passage = constraints.applied(passage)
        rankings = self._answers(photo, [passage], {}, explain)
        entities = resolve(passage, rankings, {})
        if pins:
            pins = spread_pins({passage.asked[number]: box for number, box in pins.items()}, entities)
            rankings = self._answers(photo, [passage], pins, explain)
            entities = resolve(passage, rankings, pins)
        return Grounded(passage, rankings, entities)

    @cachedmethod(lambda self: self._passages)
    def read(self, *captions: Caption) -> list[Passage]:
        return self.reader.read(captions)

    @torch.no_grad()
    def _answers(self, photo: KnownPhoto, passages: Sequence[Passage], pins: Boxes, explain: bool) -> list[Ranking]:
        """For every phrase of the passages, by whose rows the `pins` go."""
        captions = tuple(passage.caption for passage in passages if passage.caption.phrases)
        if not captions:
            return []
        encoded = self._encode(photo, captions)
        columns = None
        if pins:
            encoded, columns = with_pins(encoded, None if self.proposer.reads_captions else photo.seen.regions, pins)
            columns = columns.to(self.device)
        batch = collate([encoded]).to(self.device)
        scores = self.network(batch)
        rankings = answer(batch, scores, self.decoding, columns, explain)
        warn_of_what_is_ignored(encoded.photo, rankings)
        return [_in_pixels(ranking, pins.get(row), photo.size) for row, ranking in enumerate(rankings)]

    def ground_many(self, photo: KnownPhoto, passages: Sequence[Passage]) -> Iterator[Grounded]:
        """Each as `ground` would, and with fewer passes of the network."""
        for some in _in_passes(passages):
            answers = iter(self._answers(photo, some, {}, explain=False))
            for passage in some:
                rankings = list(itertools.islice(answers, len(passage.caption.phrases)))
                yield Grounded(passage, rankings, resolve(passage, rankings, {}))

    def reasons(self, photo: KnownPhoto, grounded: Grounded, gold: Boxes) -> list[tuple[Reasons, Tensor | None]]:
        """What decided each phrase that was asked for, and its q if its gold box is known."""
        numbers = {row: number for number, row in enumerate(grounded.passage.asked)}
        found = []
        for row, number in numbers.items():
            reasons = grounded.rankings[row].reasons
            assert reasons is not None
            parent = numbers.get(row - reasons.back)
            # τ from a phrase that is not given back is left out.
            reasons = reasons._replace(transitions=None) if parent is None else reasons._replace(back=number - parent)
            found.append((reasons, self._targets(photo, reasons, gold.get(number))))
        return found

    def _targets(self, photo: KnownPhoto, reasons: Reasons, gold: Box | None) -> Tensor | None:
        if gold is None or reasons.candidates is None:
            return None
        caption = Caption(0, "", (Phrase((0, 0), (gold,)),))
        matched = match_gold([Photo("", "", *photo.size, (caption,))], reasons.candidates, "merged")
        return known_targets(parts.build_targets(self.card.settings), matched, reasons.candidates)[0]

    @cachedmethod(lambda self: self._encoded, key=lambda _, photo, captions: (photo.key, captions))
    def _encode(self, known: KnownPhoto, captions: tuple[Caption, ...]) -> EncodedPhoto:
        photo = Photo("", "", *known.size, captions)
        (text,) = encode_text([photo], self.encoder, parts.reads_frozen_states(self.card.settings))
        features, candidates = self.proposer.propose(known.seen, photo)
        encoded = EncodedPhoto(photo, text, features, candidates, self._image(known))
        self.card.check_sizes(encoded.sizes, self.card.settings)
        return encoded

    def _image(self, known: KnownPhoto) -> Tensor | None:
        if self._maps and known.key not in self._images:
            picture, is_tuned = known.seen.picture(), self.card.settings.image_encoder.finetune
            self._images[known.key] = (
                pixels_of(picture, self._maps.size) if is_tuned else as_map(self._maps.extract([picture])[0])
            )
        return self._images.get(known.key)


def _in_pixels(ranking: Ranking, pin: Box | None, size: tuple[int, int]) -> Ranking:
    return Ranking([pin], [1.0], None, reasons=ranking.reasons) if pin else ranking.in_pixels(*size)


def _in_passes(passages: Sequence[Passage]) -> Iterator[list[Passage]]:
    some, count = list[Passage](), 0
    for passage in passages:
        if count >= _PHRASES_A_PASS:
            yield some
            some, count = [], 0
        some.append(passage)
        count += len(passage.caption.phrases)
    yield some
