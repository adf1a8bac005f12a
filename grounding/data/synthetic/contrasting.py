"""The same words, asked of a photo that they are true of and of one that they are not.

So the words alone do not give the answer away. Each function yields (the photo's id, a caption for it).
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from grounding.data.synthetic.absence import Absence, noun_of
from grounding.data.synthetic.describing import Trait, described
from grounding.data.synthetic.things import Thing
from grounding.data.synthetic.wordings import Writer, bare
from grounding.structures.boxes import share_inside
from grounding.structures.records import Caption, Photo, Phrase
from grounding.text.english import colours_in

Placed = Iterator[tuple[str, Caption]]

_TRIES = 30


class Contrasts:
    """Knows a whole split. `things` has each photo's, by its id."""

    def __init__(self, photos: Sequence[Photo], things: Mapping[str, Sequence[Thing]], absence: Absence) -> None:
        self.photos, self.things, self.absence = photos, things, absence
        self.showing: defaultdict[str, list[Photo]] = defaultdict(list)
        for photo in photos:
            for noun in {noun for thing in things[photo.id] for noun in thing.nouns}:
                self.showing[noun].append(photo)

    def _some(self, photos: Sequence[Photo], writer: Writer) -> list[Photo]:
        return writer.chance.choices(photos, k=_TRIES) if photos else []

    def similar(self, photo: Photo, writer: Writer) -> list[Photo]:
        """Some that share a thing with it. What they show would be no surprise in it, and the other way round."""
        nouns = [noun for thing in self.things[photo.id] if "person" not in thing.nouns for noun in thing.nouns]
        lists: list[Sequence[Photo]] = [self.showing[noun] for noun in nouns] or [self.photos]
        return [writer.chance.choice(own) for own in writer.chance.choices(lists, k=_TRIES)]

    def phrases(self, photo: Photo, count: int, writer: Writer) -> Placed:
        """Some of its phrases, each alone, in a photo that has no such thing or has it in another colour."""
        boxed = [(one, words) for one, words in zip(photo.phrases, photo.phrase_texts, strict=True) if one.boxes]
        for index, (phrase, words) in enumerate(writer.chance.sample(boxed, min(count, len(boxed)))):
            # A bare garment stands for its wearer.
            words = bare(words) if writer.chance.random() < 0.3 and "clothing" not in phrase.types else words
            others = self.similar(photo, writer) if index % 2 else self._some(self.photos, writer)
            lacking = (other for other in others if self.absence.holds(words, other))
            if colours_in(words) and writer.chance.random() < 0.5:
                alike = self._some(self.showing[noun_of(words)], writer)
                lacking = (other for other in alike if self.absence.differs_in_colour(words, other))
            if other := next(lacking, None):
                yield other.id, Caption(0, words, (Phrase((0, len(words)), absent=True),))
            # Real captions are sentences, so one phrase is also shown standing alone.
            if index == 0:
                yield photo.id, writer.caption("[{words}]", [phrase._replace(types=("alone",))], words=words)

    def description(self, photo: Photo, noun: str, trait: Trait, writer: Writer) -> Placed:
        """Said of this photo, and then of things that lack it: of another kind here, or of this kind elsewhere."""
        denied, owners = writer.chance.random() < 0.35, [owner for owner, _ in trait.owners]
        if lacking := self._bystanders(photo, trait, writer) if writer.chance.random() < 0.3 else None:
            other, (their_noun, theirs) = photo, lacking
        else:
            lacks = self._lacks_colour if trait.relation == "looks" else self._lacks
            others = (one for one in self._some(self.showing[noun], writer) if lacks(noun, trait.words, one))
            if (found := next(others, None)) is None:
                return
            other, their_noun, theirs = found, noun, self._called(noun, found)
        # A negation is only sure to be untrue if every one has the thing.
        if not denied or trait.lacking or len(owners) == len(self._called(noun, photo)):
            yield photo.id, described(noun, trait, denied, writer)
        yield other.id, described(their_noun, trait._replace(owners=[], lacking=theirs), denied, writer)

    def _called(self, noun: str, photo: Photo) -> list[Thing]:
        return [thing for thing in self.things[photo.id] if noun in thing.nouns]

    def _lacks(self, noun: str, item: str, photo: Photo) -> bool:
        return self.absence.holds(item, photo) or self.absence.differs_in_colour(item, photo)

    def _lacks_colour(self, noun: str, colour: str, photo: Photo) -> bool:
        return self.absence.differs_in_colour(f"{colour} {noun}", photo)

    def _bystanders(self, photo: Photo, trait: Trait, writer: Writer) -> tuple[str, list[Thing]] | None:
        """A noun that names no owner, with its things: "the woman", where a man has the hat."""
        things = [one for one in self.things[photo.id] if "person" in one.nouns]
        options = [
            (noun, self._called(noun, photo))
            for noun in sorted({noun for one in things for noun in one.nouns})
            if not any(self.absence.may_be(noun, owner.nouns) for owner, _ in trait.owners)
        ]
        apart = [
            (noun, theirs)
            for noun, theirs in options
            if all(share_inside(item.box, one.box) < 0.1 for one in theirs for _, item in trait.owners)
        ]
        return writer.chance.choice(apart) if apart else None
