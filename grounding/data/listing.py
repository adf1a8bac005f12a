"""What a run must know about a split before its first batch.

Building records of the full training split's half a million phrases takes many seconds. So a listing is kept until the
annotations change, and each photo stays packed in it until a batch asks for that photo.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from grounding.data.examples import chained, phrase_texts
from grounding.data.records import Caption, Photo, Phrase
from grounding.data.splits import Corpus
from grounding.files import digest, write_json
from grounding.regions.candidates import commonest_head_words

# Raise it when a reader, `chained` or `head_word` changes what it returns.
_VERSION = 1


class Listed(NamedTuple):
    """One photo, with just the phrases of its chains.

    Attributes:
        text_key: stands for its captions and their spans. None if no caption is left, and so nothing to predict.
    """

    id: str
    file: str
    text_key: str | None
    packed: str

    @classmethod
    def of(cls, photo: Photo) -> "Listed":
        text = [(caption.text, [phrase.span for phrase in caption.phrases]) for caption in photo.captions]
        return cls(photo.id, photo.file, digest(text) if text else None, json.dumps(photo, separators=(",", ":")))

    def unpack(self) -> Photo:
        identifier, file, width, height, captions = json.loads(self.packed)
        return Photo(identifier, file, width, height, tuple([_caption(*fields) for fields in captions]))


def _caption(number: int, text: str, phrases: list) -> Caption:
    parsed = [Phrase(tuple(span), tuple(map(tuple, boxes)), tuple(types)) for span, boxes, types in phrases]
    return Caption(number, text, tuple(parsed))


class Listing(NamedTuple):
    """A split's photos, the count of its phrases that have a box, and all its head words from the commonest down."""

    photos: list[Listed]
    boxed_phrases: int
    head_words: list[str]

    @classmethod
    def of(cls, photos: Sequence[Photo]) -> "Listing":
        boxed = sum(len(caption.boxed) for photo in photos for caption in photo.captions)
        head_words = commonest_head_words(text for photo in photos for text in phrase_texts(photo))
        return cls([Listed.of(photo) for photo in photos], boxed, head_words)


def list_split(corpus: Corpus, split: str, cache_dir: Path, unboxed: bool = False) -> Listing:
    """With `unboxed`, the chains also hold the phrases that have no box."""
    stamp = corpus.stamp(split)
    kept = cache_dir / "annotations" / f"listing-{digest([_VERSION, stamp, unboxed])}.json"
    if stamp and kept.is_file():
        photos, *rest = json.loads(kept.read_bytes())
        return Listing([Listed(*fields) for fields in photos], *rest)
    listing = Listing.of([chained(photo, unboxed) for photo in corpus.read(split)])
    if stamp:
        write_json(kept, listing)
    return listing
