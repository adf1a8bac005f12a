"""Choosing each photo's composed captions."""

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from grounding.data.composing import telling_apart
from grounding.data.composing.absence import Absence
from grounding.data.composing.things import look_alikes, stand_apart, things_of
from grounding.data.composing.wordings import Writer
from grounding.structures.english import DETERMINERS
from grounding.structures.records import Caption, Photo, Phrase

# Raise it when the captions change: listings are cached under it.
VERSION = 2
_TRIES = 30


class Composer(NamedTuple):
    """The same photos always get the same captions, whatever the run's seed, so their encodings are cached.

    Attributes:
        captions: at most this many for a photo tell look-alikes apart.
        absent: this many of each photo's phrases are asked of another photo, which lacks them.
        held_out: use the wordings that training never sees.
    """

    captions: int
    absent: int
    held_out: bool = False

    def compose(self, photos: Sequence[Photo]) -> list[Photo]:
        """The photos with composed captions in place of their own."""
        composed: defaultdict[str, list[Caption]] = defaultdict(list)
        absence = Absence(photos) if self.absent else None
        for photo in photos:
            writer = Writer(random.Random(photo.id), self.held_out)
            composed[photo.id] += self._telling_apart(photo, writer)
            if absence:
                for owner, caption in self._present_and_absent(photo, photos, absence, writer):
                    composed[owner.id].append(caption)
        return [
            photo._replace(captions=tuple(one._replace(number=number) for number, one in enumerate(composed[photo.id])))
            for photo in photos
        ]

    def _telling_apart(self, photo: Photo, writer: Writer) -> list[Caption]:
        things, choose = things_of(photo), writer.chance.choice
        described: list[Caption] = []
        others: list[Caption] = []
        for nouns, alike in look_alikes(things):
            for noun in (choose(nouns), choose(nouns)):
                described += telling_apart.by_belongings(noun, alike, things, writer)
            if stand_apart(alike):
                others += telling_apart.by_place_or_size(choose(nouns), alike, (photo.width, photo.height), writer)
                others += telling_apart.by_number(choose(nouns), alike, writer)
        if whole := list(telling_apart.whole_descriptions(photo, writer)):
            described.append(choose(whole))
        for captions in (described, others):
            writer.chance.shuffle(captions)
        return (described[: self.captions // 2] + others)[: self.captions]

    def _present_and_absent(
        self, photo: Photo, photos: Sequence[Photo], absence: Absence, writer: Writer
    ) -> list[tuple[Photo, Caption]]:
        """Absent phrases are drawn from the present ones, so that the words alone do not give the answer away."""
        boxed = [(one, words) for one, words in zip(photo.phrases, photo.phrase_texts, strict=True) if one.boxes]
        placed = []
        for index, (phrase, words) in enumerate(writer.chance.sample(boxed, min(self.absent, len(boxed)))):
            first, _, rest = words.partition(" ")
            if rest.strip() and first.lower() in DETERMINERS and writer.chance.random() < 0.3:
                words = rest.strip()
            lacking = (other for other in writer.chance.choices(photos, k=_TRIES) if absence.holds(words, other))
            if other := next(lacking, None):
                placed.append((other, Caption(0, words, (Phrase((0, len(words)), absent=True),))))
            # Real captions are sentences, so one phrase is also shown standing alone.
            if index == 0:
                alone = Phrase((0, len(words)), phrase.boxes, ("alone",))
                placed.append((photo, writer.caption("[{words}]", [alone], words=words)))
        return placed
