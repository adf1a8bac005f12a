"""Answering sentences with the network and the CRF."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

import torch
from cachetools import LRUCache
from torch import Tensor

from grounding.data.collating import collate, match_gold
from grounding.data.encoding import EncodedPhoto, encode_text
from grounding.model.ours.answering import answer
from grounding.model.ours.ranking import Ranking, Reasons
from grounding.model.targets import known_targets
from grounding.model.text import TextEncoder
from grounding.prediction.answers import ALTERNATIVES, Alternative, GroundedPhrase, Instance
from grounding.prediction.photos import KnownPhoto
from grounding.prediction.pins import with_pins
from grounding.prediction.reading import Chain
from grounding.regions.proposing import Proposer
from grounding.runs import parts
from grounding.runs.checkpoint import Checkpoint
from grounding.structures.boxes import Box
from grounding.structures.english import head_word
from grounding.structures.records import Photo, Span

# By the number of their phrase.
Boxes = Mapping[int, Box | None]

_REMEMBERED_QUESTIONS = 16
# Longer lists are answered in parts, which bounds the memory.
_CHAINS_A_PASS = 64


class ChainAnswers:
    def __init__(self, model: Checkpoint, proposer: Proposer, encoder: TextEncoder, device: torch.device) -> None:
        self.card, self.proposer, self.encoder, self.device = model.card, proposer, encoder, device
        self.network = model.card.build(model.weights).to(device).eval()
        self._encoded: LRUCache[Hashable, EncodedPhoto] = LRUCache(_REMEMBERED_QUESTIONS)

    def phrases(self, photo: KnownPhoto, chains: Sequence[Chain], pins: Boxes) -> list[GroundedPhrase]:
        owners = [(chain, phrase.span) for chain in chains for phrase in chain.caption.phrases]
        rankings = [ranking for _, own in self._passes(photo, chains, pins, explain=False) for ranking in own]
        return [
            grounded(chain, span, Ranking([pin], [1.0], None) if (pin := pins.get(row)) else one.in_pixels(*photo.size))
            for row, ((chain, span), one) in enumerate(zip(owners, rankings, strict=True))
        ]

    def explained(
        self, photo: KnownPhoto, chains: Sequence[Chain], pins: Boxes, gold: Boxes
    ) -> list[tuple[Reasons, Tensor | None]]:
        """What decided each phrase, and its q if its gold box is known."""
        found: list[tuple[Reasons, Tensor | None]] = []
        for encoded, rankings in self._passes(photo, chains, pins, explain=True):
            targets = self._targets(encoded, [gold.get(len(found) + row) for row in range(len(rankings))])
            found += [(one.reasons, target) for one, target in zip(rankings, targets, strict=True) if one.reasons]
        return found

    def _passes(
        self, photo: KnownPhoto, chains: Sequence[Chain], pins: Boxes, explain: bool
    ) -> Iterator[tuple[EncodedPhoto, list[Ranking]]]:
        rows, decoding = range(0), parts.decoding_of(self.card.settings)
        for start in range(0, len(chains), _CHAINS_A_PASS):
            encoded, columns = self._encode(photo, chains[start : start + _CHAINS_A_PASS]), None
            rows = range(rows.stop, rows.stop + len(encoded.text.spans))
            if own := {index - rows.start: box for index, box in pins.items() if index in rows}:
                encoded, columns = with_pins(encoded, None if self.proposer.reads_captions else photo.seen.regions, own)
                columns = columns.to(self.device)
            yield encoded, answer(self.network, collate([encoded]).to(self.device), decoding, columns, explain)

    @torch.no_grad()
    def _encode(self, known: KnownPhoto, chains: Sequence[Chain]) -> EncodedPhoto:
        photo = Photo("", "", *known.size, tuple(chain.caption for chain in chains))
        if (key := (known.key, photo)) not in self._encoded:
            text = encode_text([photo], self.encoder, parts.reads_frozen_states(self.card.settings))[0]
            encoded = EncodedPhoto(photo, text, *self.proposer.propose(known.seen, photo))
            self.card.check_sizes(encoded.sizes)
            self._encoded[key] = encoded
        return self._encoded[key]

    def _targets(self, encoded: EncodedPhoto, gold: Sequence[Box | None]) -> list[Tensor | None]:
        boxes = iter(gold)
        captions = [
            caption._replace(
                phrases=tuple(one._replace(boxes=(box,) if (box := next(boxes)) else ()) for one in caption.phrases)
            )
            for caption in encoded.photo.captions
        ]
        matched = match_gold([encoded.photo._replace(captions=tuple(captions))], encoded.candidates, "merged")
        return known_targets(parts.build_targets(self.card.settings), matched.iou, encoded.candidates.mask)


def grounded(chain: Chain, span: Span, ranking: Ranking) -> GroundedPhrase:
    best, *others = map(Alternative, ranking.boxes, ranking.probabilities)
    text = chain.caption.text[slice(*span)]
    return GroundedPhrase(
        text,
        (chain.offset + span[0], chain.offset + span[1]),
        best.box,
        best.probability,
        others[:ALTERNATIVES],
        head_word(text),
        ranking.present,
        [Instance(*instance) for instance in ranking.instances],
        chain.is_label,
        chain.words is not None,
    )
