"""Answering sentences with the network and the CRF."""

import itertools
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path

import torch
from cachetools import LRUCache
from torch import Tensor

from grounding.data.collating import collate, match_gold
from grounding.data.encoding import EncodedPhoto, encode_text
from grounding.model.decoding import answer
from grounding.model.ranking import Ranking, Reasons
from grounding.model.targets import known_targets
from grounding.prediction.answers import ALTERNATIVES, Alternative, GroundedPhrase, Instance
from grounding.prediction.loading import LoadedModel
from grounding.prediction.photos import KnownPhoto
from grounding.prediction.pins import with_pins
from grounding.regions.backbone import as_map, pixels_of
from grounding.runs import parts
from grounding.structures.boxes import Box
from grounding.structures.records import Photo, Span
from grounding.text.english import head_word
from grounding.text.expressions import Parted, parted
from grounding.text.finder import PhraseFinder
from grounding.text.reading import Chain
from grounding.text.sentences import sentences_of

# By the number of their phrase.
Boxes = Mapping[int, Box | None]

_REMEMBERED_QUESTIONS = 16
# Longer lists are answered in parts, which bounds the memory.
_PHRASES_A_PASS = 64


class ChainAnswers:
    """`find` is the chunker, with which a model that reasons reads all the parts of a marked caption."""

    def __init__(self, model: LoadedModel, chunker: str | Path | None) -> None:
        trained = model.checkpoint.card
        self.card, self.proposer, self.device = trained._replace(settings=model.settings), model.proposer, model.device
        self.encoder = parts.build_encoder(model.settings, model.device)
        self.find = PhraseFinder(chunker, {trained.settings.encoder.name: self.encoder}, model.device)
        self.network = self.card.build(model.checkpoint.weights).to(model.device).eval()
        self._maps, self._images = parts.build_feature_maps(model.settings, model.device), LRUCache[Hashable, Tensor](1)
        self._encoded: LRUCache[Hashable, tuple[EncodedPhoto, list[int]]] = LRUCache(_REMEMBERED_QUESTIONS)

    def phrases(self, photo: KnownPhoto, chains: Sequence[Chain], pins: Boxes) -> list[GroundedPhrase]:
        owners = [(chain, phrase.span) for chain in chains for phrase in chain.caption.phrases]
        found: list[GroundedPhrase] = []
        entities = 0
        for encoded, rows, rankings in self._passes(photo, chains, pins, explain=False):
            pinned = {
                rankings[row].leader: pin for place, row in enumerate(rows, len(found)) if (pin := pins.get(place))
            }
            phrases = encoded.photo.phrases
            for row in rows:
                ranking = rankings[row]
                pin, entity = pinned.get(ranking.leader), entities + ranking.leader
                ranking = Ranking([pin], [1.0], None) if pin else ranking.in_pixels(*photo.size)
                found.append(grounded(*owners[len(found)], ranking, phrases[row].words, entity))
            entities += len(rankings)
        return found

    def explained(
        self, photo: KnownPhoto, chains: Sequence[Chain], pins: Boxes, gold: Boxes
    ) -> list[tuple[Reasons, Tensor | None]]:
        """What decided each phrase, and its q if its gold box is known. τ from a part that is not given is left out."""
        found: list[tuple[Reasons, Tensor | None]] = []
        for encoded, rows, rankings in self._passes(photo, chains, pins, explain=True):
            known = {row: gold.get(number) for number, row in enumerate(rows, len(found))}
            shared = encoded._replace(candidates=encoded.candidates.of(torch.tensor([one.leader for one in rankings])))
            targets = self._targets(shared, [known.get(row) for row in range(len(rankings))])
            places = {row: place for place, row in enumerate(rows)}
            for row, place in places.items():
                reasons = rankings[row].reasons
                assert reasons is not None
                if (parent := places.get(row - reasons.back)) is None:
                    found.append((reasons._replace(transitions=None), targets[row]))
                else:
                    found.append((reasons._replace(back=place - parent), targets[row]))
        return found

    def _passes(
        self, photo: KnownPhoto, chains: Sequence[Chain], pins: Boxes, explain: bool
    ) -> Iterator[tuple[EncodedPhoto, list[int], list[Ranking]]]:
        """Each has a ranking for every part, and the rows of the phrases that were asked for."""
        done, decoding = 0, parts.decoding_of(self.card.settings)
        for some in _in_passes(chains):
            (encoded, rows), columns = self._encode(photo, some), None
            if own := {row: pins[number] for number, row in enumerate(rows, done) if number in pins}:
                encoded, columns = with_pins(encoded, None if self.proposer.reads_captions else photo.seen.regions, own)
                columns = columns.to(self.device)
            rankings = answer(self.network, collate([encoded]).to(self.device), decoding, columns, explain)
            _warn_of_negations(encoded.photo, rankings)
            yield encoded, rows, rankings
            done += len(rows)

    @torch.no_grad()
    def _encode(self, known: KnownPhoto, chains: Sequence[Chain]) -> tuple[EncodedPhoto, list[int]]:
        if (key := (known.key, *chains)) not in self._encoded:
            each = list(map(self._read, chains))
            photo = Photo("", "", *known.size, tuple(one.caption for one in each))
            text = encode_text([photo], self.encoder, parts.reads_frozen_states(self.card.settings))[0]
            encoded = EncodedPhoto(photo, text, *self.proposer.propose(known.seen, photo), self._image(known))
            self.card.check_sizes(encoded.sizes, self.card.settings)
            starts = itertools.accumulate((len(one.caption.phrases) for one in each), initial=0)
            self._encoded[key] = (
                encoded,
                [start + row for start, one in zip(starts, each, strict=False) for row in one.rows],
            )
        return self._encoded[key]

    def _read(self, chain: Chain) -> Parted:
        """A sentence whose phrases are marked is a plain chain to a model that was scored on such chains."""
        caption, tree = chain.caption, parts.has_tree(self.card.settings)
        if chain.is_marked and self.card.reads_parts:
            return parted([caption], self.find, tree)[0]
        spans = [phrase.span for phrase in caption.phrases]
        is_plain = chain.is_marked and len(sentences_of(caption.text, spans)) == 1
        is_plain |= chain.words is not None or (chain.is_label and self.card.whole_expressions)
        return Parted.whole(caption) if is_plain else Parted.whole(caption).linked(self.find, tree)

    def _image(self, known: KnownPhoto) -> Tensor | None:
        if self._maps and known.key not in self._images:
            picture, is_tuned = known.seen.picture(), self.card.settings.image_encoder.finetune
            self._images[known.key] = (
                pixels_of(picture, self._maps.size) if is_tuned else as_map(self._maps.extract([picture])[0])
            )
        return self._images.get(known.key)

    def _targets(self, encoded: EncodedPhoto, gold: Sequence[Box | None]) -> list[Tensor | None]:
        boxes = iter(gold)
        captions = [
            caption._replace(
                phrases=tuple(one._replace(boxes=(box,) if (box := next(boxes)) else ()) for one in caption.phrases)
            )
            for caption in encoded.photo.captions
        ]
        matched = match_gold([encoded.photo._replace(captions=tuple(captions))], encoded.candidates, "merged")
        return known_targets(parts.build_targets(self.card.settings), matched, encoded.candidates)


def _in_passes(chains: Sequence[Chain]) -> Iterator[list[Chain]]:
    some, count = list[Chain](), 0
    for chain in chains:
        if count >= _PHRASES_A_PASS:
            yield some
            some, count = [], 0
        some, count = [*some, chain], count + len(chain.caption.phrases)
    yield from [some] * bool(some)


def _warn_of_negations(photo: Photo, rankings: Sequence[Ranking]) -> None:
    """In a paragraph, a negation that is lost says little about which thing is meant."""
    captions = (caption for caption in photo.captions for _ in caption.phrases)
    doubted = (one for one, ranking in zip(captions, rankings, strict=True) if ranking.doubtful_negation)
    for text in dict.fromkeys(one.text for one in doubted if len(one.sentences) < 2):
        warnings.warn(
            f"{' '.join(text.split())!r:.80} seems to negate something, which the model has ignored. It can negate "
            'a thing, as in "the man without a hat".',
            stacklevel=2,
        )


def grounded(
    chain: Chain, span: Span, ranking: Ranking, words: str | None = None, entity: int | None = None
) -> GroundedPhrase:
    best, *others = map(Alternative, ranking.boxes, ranking.probabilities)
    text = chain.caption.text[slice(*span)]
    return GroundedPhrase(
        text,
        (chain.offset + span[0], chain.offset + span[1]),
        best.box,
        best.probability,
        others[:ALTERNATIVES],
        head_word(words or text),
        ranking.present,
        [Instance(*instance) for instance in ranking.instances],
        chain.is_label,
        chain.words is not None,
        entity,
    )
