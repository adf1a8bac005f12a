"""What a run must know about a split before its first batch.

Building records of the full training split's half a million phrases takes many seconds. So a listing is kept until the
annotations change, and each photo stays packed in it until a batch asks for that photo.
"""

import json
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from grounding.data.dependencies import as_tree
from grounding.data.readers.base import Reader, read_split, stamp_of
from grounding.data.readers.collecting import bad_boxes_in
from grounding.data.synthetic import VERSION as COMPOSING_VERSION
from grounding.data.synthetic import Composer
from grounding.io.files import digest, read_derived, write_derived
from grounding.regions.anchors import clustered
from grounding.regions.tiling import is_long
from grounding.structures.records import Caption, Mention, Photo, Phrase, Role
from grounding.text.english import commonest_last_words
from grounding.text.passages import PassageReader
from grounding.text.sentences import LONGEST_SENTENCE, holding, sentences_of

# Raise it when a reader, `chained` or `last_word` changes what it returns.
_VERSION = 11
_CLUSTERED_PHOTOS = 3000


def chained(photo: Photo, unboxed: bool = False, tree: bool = False) -> Photo:
    """Keep the phrases that are scored, or with `unboxed` all that are marked, in the captions that have any.

    `tree` gives each phrase a parent from the annotations, so it is for training alone.
    """
    captions = []
    for caption in photo.captions:
        if scored := tuple(phrase for phrase in caption.phrases if phrase.scored):
            caption = caption if unboxed else caption._replace(phrases=scored)
            if len(caption.text.split()) > LONGEST_SENTENCE:
                spans = [phrase.span for phrase in caption.phrases]
                caption = caption._replace(sentences=holding(sentences_of(caption.text, spans), spans))
            captions.append(as_tree(caption) if tree else caption)
    return photo._replace(captions=tuple(captions))


class PackedPhoto(NamedTuple):
    """One photo as JSON text, with just the phrases of its chains.

    Attributes:
        text_key: stands for its captions, spans and queries. None if no caption is left, and so nothing to predict.
    """

    id: str
    file: str
    text_key: str | None
    packed: str
    is_long: bool

    @classmethod
    def of(cls, photo: Photo) -> "PackedPhoto":
        text = [
            (
                caption.text,
                [(*one.span, *filter(None, [one.mention.words])) for one in caption.phrases],
                *caption.sentences,
            )
            for caption in photo.captions
        ]
        packed = json.dumps(photo, separators=(",", ":"))
        return cls(photo.id, photo.file, digest(text) if text else None, packed, is_long(photo.width, photo.height))

    def unpack(self) -> Photo:
        _, _, width, height, captions = json.loads(self.packed)
        return Photo(self.id, self.file, width, height, tuple([_caption(*fields) for fields in captions]))


def _caption(number: int, text: str, phrases: list, sentences: list, bad_boxes: int) -> Caption:
    return Caption(number, text, tuple(map(_phrase, _frozen(phrases))), _frozen(sentences), bad_boxes)


def _phrase(fields: tuple) -> Phrase:
    *gold, role, mention = fields
    return Phrase._make([*gold, Role(*role), Mention(*mention)])


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _annotated(caption: Caption) -> tuple:
    """Stored runs know their data by a digest of this."""
    phrases = [(one.span, one.boxes, one.types, one.absent, one.role.any_one) for one in caption.phrases]
    return caption.number, caption.text, phrases


class Listing(NamedTuple):
    """A split's photos, its counts of phrases, its head words from the commonest down, and a digest of it all."""

    photos: list[PackedPhoto]
    boxed_phrases: int
    absent_phrases: int
    lone_phrases: int
    boxed_lone_phrases: int
    head_words: list[str]
    identity: str
    bad_boxes: int = 0

    @classmethod
    def of(cls, photos: Sequence[Photo]) -> "Listing":
        phrases = [phrase for photo in photos for phrase in photo.phrases]
        lone = [caption for photo in photos for caption in photo.captions if caption.is_lone_phrase]
        return cls(
            [PackedPhoto.of(photo) for photo in photos],
            sum(bool(phrase.boxes) for phrase in phrases),
            sum(phrase.absent for phrase in phrases),
            len(lone),
            sum(bool(caption.boxed) for caption in lone),
            commonest_last_words(text for photo in photos for text in photo.phrase_texts),
            digest([(photo.id, list(map(_annotated, photo.captions))) for photo in photos]),
        )

    def without(self, ids: Container[str]) -> "Listing":
        """Its counts and its identity stay those of the annotations."""
        return self._replace(photos=[photo for photo in self.photos if photo.id not in ids])

    @property
    def is_of_expressions(self) -> bool:
        """Whether most of its boxed phrases are whole captions, as RefCOCO's are."""
        return 2 * self.boxed_lone_phrases > self.boxed_phrases

    def under(self, name: str, images: Path) -> "Listing":
        """Fit to stand beside another set's photos: `name` leads each id, and each file is a whole path."""
        moved = [one._replace(id=f"{name}/{one.id}", file=str(images / one.file)) for one in self.photos]
        return self._replace(photos=moved)

    def joined(self, other: "Listing") -> "Listing":
        """With the other's photos and absent phrases too. All else still describes this one alone."""
        absent = self.absent_phrases + other.absent_phrases
        return self._replace(photos=self.photos + other.photos, absent_phrases=absent)


def list_split(
    reader: Reader,
    split: str,
    cache_dir: Path,
    unboxed: bool = False,
    composer: Composer | None = None,
    tree: bool = False,
) -> Listing:
    """With `unboxed`, the chains also hold the phrases that have no box. A `composer` replaces the captions."""
    stamp = stamp_of(reader, split)
    key = [_VERSION, type(reader).__qualname__, stamp, unboxed, tree, composer and (COMPOSING_VERSION, composer)]
    kept = cache_dir / "annotations" / f"listing-{digest(key)}.json"
    if stamp and (fields := read_derived(kept)):
        return Listing(**fields)._replace(photos=[PackedPhoto(*photo) for photo in fields["photos"]])
    photos = read_split(reader, split)
    listing = Listing.of(
        [chained(photo, unboxed, tree) for photo in (composer.compose(photos) if composer else photos)]
    )
    listing = listing._replace(bad_boxes=0 if composer else bad_boxes_in(photos))
    if stamp:
        write_derived(kept, listing._asdict())
    return listing


def as_read(listing: Listing, reader: PassageReader, cache_dir: Path) -> Listing:
    """With each caption as prediction reads it when its phrases are marked. That is cached too."""
    kept = cache_dir / "annotations" / f"listing-{digest([_VERSION, listing.photos, reader.fingerprint])}.json"
    if not (packed := read_derived(kept).get("photos")):
        photos = [one.unpack() for one in listing.photos]
        chains = iter(reader.read([caption for photo in photos for caption in photo.captions]))
        packed = [
            PackedPhoto.of(one._replace(captions=tuple(next(chains).caption for _ in one.captions))) for one in photos
        ]
        write_derived(kept, {"photos": packed})
    return listing._replace(photos=[PackedPhoto(*one) for one in packed])


def anchors_of(listing: Listing, protocol: str, count: int) -> list[list[float]]:
    """Clustered from the gold boxes of a few thousand photos from all over the split."""
    photos = (one.unpack() for one in listing.photos[:: len(listing.photos) // _CLUSTERED_PHOTOS + 1])
    boxes = [
        [x / side for x, side in zip(box, (photo.width, photo.height) * 2, strict=True)]
        for photo in photos
        for phrase in photo.phrases
        for box in phrase.accepted(protocol)
    ]
    return clustered(torch.tensor(boxes).clamp(0, 1), count)
