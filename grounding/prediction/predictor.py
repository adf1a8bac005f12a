"""From a photo and a caption to a box for each phrase."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch
import xxhash
from cachetools import LRUCache
from PIL import Image
from torch import Tensor

from grounding.data.collating import collate, match_gold
from grounding.data.encoding import EncodedPhoto, encode_text
from grounding.errors import GroundingError
from grounding.io.devices import best_device
from grounding.io.files import stamp, user_path
from grounding.io.images import ImageLike, image_source, load_image, read_image
from grounding.io.weight_files import SHIPPED
from grounding.model.ours.answering import answer
from grounding.model.ours.chunker import Chunker, encode_words
from grounding.model.ours.ranking import Ranking
from grounding.model.targets import known_targets
from grounding.model.text import TextEncoder
from grounding.prediction.answers import Alternative, GroundedPhrase, Instance
from grounding.prediction.explanation import Explanation
from grounding.prediction.pins import Pins, checked_boxes, with_pins
from grounding.prediction.reading import Chain, Typed, read_typed
from grounding.regions.proposing import Proposer, Seen
from grounding.regions.protocols import Importer
from grounding.runs import parts
from grounding.runs.checkpoint import checkpoint_path, load_checkpoint
from grounding.structures.boxes import Box
from grounding.structures.english import head_word
from grounding.structures.records import Photo, Span

_ALTERNATIVES = 4
_REMEMBERED_PHOTOS = 16
_REMEMBERED_QUESTIONS = 16
# Longer lists are answered in parts, which bounds the memory.
_CHAINS_A_PASS = 64


class _SeenPhoto(NamedTuple):
    key: Hashable
    size: tuple[int, int]
    seen: Seen


class Predictor:
    """Grounds captions in photos. It remembers the latest few of each, so a second question or a pin is quick.

    Args:
        checkpoint: a run's checkpoint or exported weights. By default, the model that ships with the package.
        chunker: a file from `train_chunker`, in place of the shipped one.
        encoder, detector: local folders for BERT and OWL-ViT, in place of the names that the checkpoint holds.
        device: by default CUDA, if there is one.
        trust: let the checkpoint import classes from outside this package.
    """

    def __init__(
        self,
        checkpoint: str | Path | None = None,
        *,
        chunker: str | Path | None = None,
        encoder: str | None = None,
        detector: str | None = None,
        device: str | torch.device | None = None,
        trust: bool = False,
    ) -> None:
        self._card, weights = load_checkpoint(checkpoint_path(checkpoint or "shipped"), trust)
        settings = self._settings = self._card.settings
        self._device = torch.device(device or best_device())
        settings.regions.model = detector or settings.regions.model
        source = parts.build_regions(settings, self._device)
        if isinstance(source, Importer):
            raise GroundingError(
                f"{checkpoint} was trained on imported features, which cannot be computed for a new photo. "
                "Use a checkpoint that was trained with regions=owlvit."
            )
        self._proposer = Proposer(source, parts.candidate_rule(settings), self._card.head_words)
        self._chunker_file = user_path(chunker or SHIPPED / "chunker.safetensors")
        self._trained_encoder = settings.encoder.name
        settings.encoder.name = encoder or settings.encoder.name
        self._encoder = TextEncoder(settings.encoder.name, self._device)
        self._network = self._card.build(weights).to(self._device).eval()
        self._photos: LRUCache[Hashable, _SeenPhoto] = LRUCache(_REMEMBERED_PHOTOS)
        self._read: LRUCache[Hashable, list[Chain]] = LRUCache(_REMEMBERED_QUESTIONS)
        self._encoded: LRUCache[Hashable, EncodedPhoto] = LRUCache(_REMEMBERED_QUESTIONS)

    def predict(self, image: ImageLike, caption: Typed, pins: Pins | None = None) -> list[GroundedPhrase]:
        """Ground the phrases in [square brackets], or those that the chunker finds, or each label of a list.

        Args:
            image: a path, a PIL image, an array, a tensor, bytes or an open file.
            pins: boxes in pixels, by the number of their phrase, or None for one that is absent. The rest follow.
        """
        chains = self._chains(caption)
        return self._answer(self._see(image), chains, pins)[0]

    def predict_many(self, image: ImageLike, captions: Sequence[Typed]) -> list[list[GroundedPhrase]]:
        """Ground several captions of one photo, which is encoded once."""
        if isinstance(captions, str):
            raise TypeError("predict_many takes a list of captions; use predict for one")
        read = [self._chains(caption) for caption in captions]
        phrases = iter(self._answer(self._see(image), [chain for chains in read for chain in chains])[0])
        return [[next(phrases) for chain in chains for _ in chain.caption.phrases] for chains in read]

    def explain(
        self, image: ImageLike, caption: Typed, pins: Pins | None = None, gold: Pins | None = None
    ) -> Explanation:
        """Why `predict` answers as it does. With `gold` boxes by phrase number, it also has their targets, q."""
        picture = load_image(image)
        seen, chains = self._see(picture), self._chains(caption)
        phrases, rankings, encoded = self._answer(seen, chains, pins, explain=True)
        known = checked_boxes(gold, len(phrases), seen.size, "gold")
        targets: list[Tensor | None] = []
        for one in encoded:
            targets += self._targets(one, [known.get(len(targets) + row) for row in range(len(one.text.spans))])
        return Explanation.of(picture, phrases, [one.reasons for one in rankings if one.reasons], targets)

    def _chains(self, typed: Typed) -> list[Chain]:
        if not isinstance(typed, str):
            return read_typed(typed, self._find_phrases)
        if typed not in self._read:
            self._read[typed] = read_typed(typed, self._find_phrases)
        return self._read[typed]

    @cached_property
    def _chunker(self) -> tuple[Chunker, TextEncoder]:
        chunker = Chunker.load(self._chunker_file)
        shared = chunker.encoder_name == self._trained_encoder
        return chunker, self._encoder if shared else TextEncoder(chunker.encoder_name, self._device)

    def _find_phrases(self, texts: Sequence[str]) -> list[list[Span]]:
        chunker, encoder = self._chunker
        for text, pieces in zip(texts, encoder.pieces(texts), strict=True):
            if len(pieces.tokens) >= encoder.tokenizer.model_max_length:
                raise GroundingError(f"The caption {text!r:.80} is longer than the encoder can read. Shorten it.")
        return chunker.find(encode_words(texts, encoder))

    def _see(self, image: ImageLike) -> _SeenPhoto:
        source = image_source(image)
        key: Hashable
        if isinstance(source, Path):
            key = (source.absolute(), *stamp(source)) if source.is_file() else None
        elif isinstance(source, bytes):
            key = xxhash.xxh3_128_digest(source)
        else:
            key = (source.size, xxhash.xxh3_128_digest(source.tobytes()))
        if key is None or key not in self._photos:
            picture = source if isinstance(source, Image.Image) else read_image(source)
            seen = Seen(lambda: picture, lambda: self._proposer.extractor.extract([picture])[0])
            self._photos[key] = _SeenPhoto(key or object(), picture.size, seen)
        return self._photos[key]

    @torch.no_grad()
    def _encode(self, seen: _SeenPhoto, chains: Sequence[Chain]) -> EncodedPhoto:
        photo = Photo("", "", *seen.size, tuple(chain.caption for chain in chains))
        if (key := (seen.key, photo)) not in self._encoded:
            text = encode_text([photo], self._encoder, parts.reads_frozen_states(self._settings))[0]
            encoded = EncodedPhoto(photo, text, *self._proposer.propose(seen.seen, photo))
            self._card.check_sizes(encoded.sizes)
            self._encoded[key] = encoded
        return self._encoded[key]

    def _answer(
        self, seen: _SeenPhoto, chains: Sequence[Chain], pins: Pins | None = None, explain: bool = False
    ) -> tuple[list[GroundedPhrase], list[Ranking], list[EncodedPhoto]]:
        owners = [(chain, phrase.span) for chain in chains for phrase in chain.caption.phrases]
        fixed = checked_boxes(pins, len(owners), seen.size)
        rankings: list[Ranking] = []
        parts_encoded = []
        for start in range(0, len(chains), _CHAINS_A_PASS):
            encoded, columns = self._encode(seen, chains[start : start + _CHAINS_A_PASS]), None
            rows = range(len(rankings), len(rankings) + len(encoded.text.spans))
            if own := {index - rows.start: box for index, box in fixed.items() if index in rows}:
                encoded, columns = with_pins(encoded, None if self._proposer.reads_captions else seen.seen.regions, own)
                columns = columns.to(self._device)
            parts_encoded.append(encoded)
            batch = collate([encoded])
            rankings += answer(
                self._network, batch.to(self._device), parts.decoding_of(self._settings), columns, explain
            )
        phrases = [
            _grounded(chain, span, ranking.in_pixels(*seen.size), fixed.get(index))
            for index, ((chain, span), ranking) in enumerate(zip(owners, rankings, strict=True))
        ]
        return phrases, rankings, parts_encoded

    def _targets(self, encoded: EncodedPhoto, gold: Sequence[Box | None]) -> list[Tensor | None]:
        boxes = iter(gold)
        captions = [
            caption._replace(
                phrases=tuple(one._replace(boxes=(box,) if (box := next(boxes)) else ()) for one in caption.phrases)
            )
            for caption in encoded.photo.captions
        ]
        matched = match_gold([encoded.photo._replace(captions=tuple(captions))], encoded.candidates, "merged")
        return known_targets(parts.build_targets(self._settings), matched.iou, encoded.candidates.mask)


def _grounded(chain: Chain, span: Span, ranking: Ranking, pin: Box | None) -> GroundedPhrase:
    if pin:
        ranking = Ranking([pin], [1.0], None)
    best, *others = map(Alternative, ranking.boxes, ranking.probabilities)
    text = chain.caption.text[slice(*span)]
    return GroundedPhrase(
        text,
        (chain.offset + span[0], chain.offset + span[1]),
        best.box,
        best.probability,
        others[:_ALTERNATIVES],
        head_word(text),
        ranking.present,
        [Instance(*instance) for instance in ranking.instances],
        chain.is_label,
    )
