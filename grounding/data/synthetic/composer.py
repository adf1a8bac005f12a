"""Choosing each photo's synthetic captions."""

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from grounding.data.synthetic import acting, describing, relating, telling_apart
from grounding.data.synthetic.absence import Absence, LabelledAbsence
from grounding.data.synthetic.contrasting import Contrasts, Placed
from grounding.data.synthetic.describing import Trait
from grounding.data.synthetic.falsifying import Falsifier, unboxed_phrases
from grounding.data.synthetic.things import Thing, kinds, labelled_things, stand_apart, things_of
from grounding.data.synthetic.wordings import Writer
from grounding.structures.records import Caption, Photo
from grounding.text.english import with_article

# Raise it when the captions change: listings are cached under it.
VERSION = 7


class _Kind(NamedTuple):
    """The things that go by some nouns, and what can be said of them."""

    nouns: list[str]
    alike: list[Thing]
    traits: list[Trait]


class Composer(NamedTuple):
    """The same photos always get the same captions, whatever the run's seed, so their encodings are cached.

    Attributes:
        captions: at most this many for a photo tell look-alikes apart.
        absent: this many of each photo's phrases are asked of another photo, which lacks them.
        logic: about this many for a photo negate something, are untrue, or name another one.
        owners: at most this many for a photo name a thing by its owner, or an owner by a pronoun.
        swaps: at most this many of a photo's own captions are made false in one phrase.
        actions: at most this many for a photo pick somebody out by what they do.
        relations: at most this many for a photo pick things out by a landmark, a whole or their number.
        held_out: use the wordings that training never sees.
        labelled: the phrases are the classes of a detection set, whose boxes leave nothing out.
    """

    captions: int
    absent: int
    logic: int = 0
    owners: int = 0
    swaps: int = 0
    actions: int = 0
    relations: int = 0
    held_out: bool = False
    labelled: bool = False

    def compose(self, photos: Sequence[Photo]) -> list[Photo]:
        """The photos with synthetic captions in place of their own."""
        composed: defaultdict[str, list[Caption]] = defaultdict(list)
        things = {photo.id: (labelled_things if self.labelled else things_of)(photo) for photo in photos}
        contrasts = Contrasts(photos, things, (LabelledAbsence if self.labelled else Absence)(photos))
        falsifier = Falsifier(contrasts)
        for photo in photos:
            writer, own = Writer(random.Random(photo.id), self.held_out), things[photo.id]
            found = [
                _Kind(nouns, alike, [*describing.belongings(alike, own), *describing.colourings(alike)])
                for nouns, alike in kinds(own)
            ]
            composed[photo.id] += self._telling_apart(photo, found, writer)
            asked = _with_articles(photo) if self.labelled else photo
            placed = [*contrasts.phrases(asked, self.absent, writer), *self._logic(photo, found, contrasts, writer)]
            for identifier, caption in placed:
                composed[identifier].append(caption)
            composed[photo.id] += self._owners(found, writer)
            composed[photo.id] += falsifier.sentences(photo, self.swaps, writer)
            if self.swaps and not (self.labelled or self.held_out):
                composed[photo.id] += unboxed_phrases(photo)
            composed[photo.id] += acting.actions(photo, own, self.actions, writer)
            composed[photo.id] += self._relations(photo, found, writer)
        return [
            photo._replace(captions=tuple(one._replace(number=number) for number, one in enumerate(composed[photo.id])))
            for photo in photos
        ]

    def _telling_apart(self, photo: Photo, found: Sequence[_Kind], writer: Writer) -> list[Caption]:
        choose, described, others = writer.chance.choice, list[Caption](), list[Caption]()
        for nouns, alike, traits in (kind for kind in found if len(kind.alike) > 1):
            for trait in (trait for trait in traits if len(trait.owners) < len(alike)):
                described.append(describing.described(choose(nouns), trait, False, writer))
                if trait.relation != "looks" and writer.chance.random() < 0.6:
                    described.append(describing.described_whole(choose(nouns), trait, writer))
            if stand_apart(alike):
                others += telling_apart.by_place_or_size(choose(nouns), alike, (photo.width, photo.height), writer)
                others += telling_apart.by_number(choose(nouns), alike, writer)
        if garments := [(kind.nouns, trait) for kind in found for trait in kind.traits if trait.names_its_wearer]:
            nouns, trait = choose(garments)
            described.append(describing.by_garment(choose(nouns), trait, writer))
        if whole := list(describing.whole_descriptions(photo, writer)):
            described.append(choose(whole))
        for captions in (described, others):
            writer.chance.shuffle(captions)
        return (described[: (self.captions + 2) // 3] + others)[: self.captions]

    def _owners(self, found: Sequence[_Kind], writer: Writer) -> list[Caption]:
        """With one possible owner in the photo, the words would not be needed."""
        if sum(len(kind.alike) for kind in found if "person" in kind.nouns or kind.traits) < 2:
            return []
        said = [(kind.nouns, trait) for kind in found for trait in kind.traits if trait.relation != "looks"]
        chosen = writer.chance.sample(said, min(self.owners, len(said)))
        return [describing.owned(writer.chance.choice(nouns), trait, writer) for nouns, trait in chosen]

    def _logic(self, photo: Photo, found: Sequence[_Kind], contrasts: Contrasts, writer: Writer) -> Placed:
        def some(options: Sequence, share: float) -> list:
            return writer.chance.sample(options, min(round(share * self.logic), len(options)))

        choose, said = writer.chance.choice, [(kind.nouns, trait) for kind in found for trait in kind.traits]
        for nouns, trait in some([pair for pair in said if pair[1].lacking] * 2, 0.3):
            yield photo.id, describing.described(choose(nouns), trait, True, writer)
        for nouns, trait in some(said * (1 + self.labelled), 0.2):
            yield from contrasts.description(photo, choose(nouns), trait, writer)
        for nouns, alike, traits in some([one for one in found if len(one.alike) > 1 and stand_apart(one.alike)], 0.1):
            yield photo.id, describing.with_another(choose(nouns), alike, traits, writer)

    def _relations(self, photo: Photo, found: Sequence[_Kind], writer: Writer) -> list[Caption]:
        choose, size = writer.chance.choice, (photo.width, photo.height)
        landmarks = [kind for kind in found if len(kind.alike) == 1 and not kind.alike[0].is_scenery]
        related, counted = list[Caption](), list[Caption]()
        for nouns, alike, _ in (kind for kind in found if len(kind.alike) > 1 and stand_apart(kind.alike)):
            counted += telling_apart.by_count(choose(nouns), alike, photo.width, writer)
            for names, (landmark,), _ in landmarks:
                related += relating.by_landmark(choose(nouns), alike, choose(names), landmark, size, writer)
        parts = [(kind.nouns, trait) for kind in found for trait in kind.traits if trait.relation != "looks"]
        owned = [relating.part_of(choose(nouns), trait, writer) for nouns, trait in parts]
        for captions in (related, counted, owned):
            writer.chance.shuffle(captions)
        return (owned[: self.relations // 8] + counted[: self.relations // 3] + related)[: self.relations]


def _with_articles(photo: Photo) -> Photo:
    """Each class as "a dog", which accepts any one, so that absence is not learnt of bare nouns alone.

    A photo has few classes, so each can be drawn twice.
    """
    captions = []
    for phrase, label in zip(photo.phrases, photo.phrase_texts, strict=True):
        text = with_article(label)
        captions.append(Caption(0, text, (phrase._replace(span=(0, len(text))).with_role(any_one=True),)))
    return photo._replace(captions=tuple(captions) * 2)
