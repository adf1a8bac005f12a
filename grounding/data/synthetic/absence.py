"""Which phrases a photo can be trusted not to show, judging by the annotations of the whole split."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from grounding.data.synthetic.wordings import bare
from grounding.structures.records import Photo
from grounding.text.english import CROWDS, PEOPLE, TAKEN_FOR_GRANTED, colours_in, head_word, singular, words_of

# Two nouns are synonyms if they name the same boxes in this share of the rarer one's entities.
_SYNONYMOUS = 0.03
# A noun is implied by another if this share of the other's photos mention it too.
_IMPLIED = 0.3
_ENOUGH_PHOTOS = 8
# A word is a noun if it heads a phrase in this share of the photos that say it. A slip makes even "a" head one.
_NOUN = 0.05
# With fewer photos of people, it is not known which words can name the same one.
_ENOUGH_PEOPLE = 500
# These fit any person, and say nothing of who is there.
_ANYBODY = CROWDS | {"person", "someone"}


def noun_of(phrase: str) -> str:
    return singular(head_word(phrase))


class Absence:
    """Captions leave things out. So a noun is absent only if no synonym, and nothing that implies it, is said.

    They seldom leave out people, so nothing implies those: "a woman" is absent from a photo of a dog on a leash.
    """

    def __init__(self, photos: Sequence[Photo]) -> None:
        self.said: dict[str, set[str]] = {}
        self.peopled: set[str] = set()
        names: Counter[tuple[str, str]] = Counter()
        together: Counter[tuple[str, str]] = Counter()
        as_person: Counter[str] = Counter()
        for photo in photos:
            entities: defaultdict[object, set[str]] = defaultdict(set)
            for phrase, words in zip(photo.phrases, photo.phrase_texts, strict=True):
                is_person = "people" in phrase.types or noun_of(words) in PEOPLE | CROWDS
                as_person[noun_of(words)] += 1 if is_person else -1
                if is_person:
                    self.peopled.add(photo.id)
                if phrase.boxes:
                    entities[phrase.boxes].add(noun_of(words))
            nouns = set().union(*entities.values())
            names.update((first, second) for own in entities.values() for first in own for second in own)
            together.update((first, second) for first in nouns for second in nouns)
            self.said[photo.id] = nouns | {singular(word) for one in photo.captions for word in words_of(one.text)}

        self.people = set(+as_person)
        saying = Counter(word for said in self.said.values() for word in said)
        self.telltales: defaultdict[str, set[str]] = defaultdict(set)
        for (noun, other), count in together.items():
            synonymous = names[noun, other] >= _SYNONYMOUS * min(names[noun, noun], names[other, other])
            implied = together[other, other] >= _ENOUGH_PHOTOS and count >= _IMPLIED * together[other, other]
            is_noun = together[other, other] >= _NOUN * saying[other]
            if is_noun and (synonymous or (implied and noun not in self.people)):
                self.telltales[noun].add(other)

    def holds(self, phrase: str, photo: Photo) -> bool:
        noun, said = noun_of(phrase), self.said[photo.id]
        if photo.id in self.peopled:
            if noun in TAKEN_FOR_GRANTED or noun in _ANYBODY:
                return False
            if noun in self.people and (len(self.peopled) < _ENOUGH_PEOPLE or not _ANYBODY.isdisjoint(said)):
                return False
        return noun not in said and self.telltales[noun].isdisjoint(said)

    def differs_in_colour(self, phrase: str, photo: Photo) -> bool:
        """Whether the photo has such a thing, always said to be of other colours than those of "a blue bus"."""
        wanted, noun = colours_in(phrase), noun_of(phrase)
        if not wanted or noun in self.people or noun not in self.said[photo.id]:
            return False
        given = colours_in(" ".join(words for words in photo.phrase_texts if noun_of(words) == noun))
        return bool(given) and wanted.isdisjoint(colours_in(" ".join(self.said[photo.id])))

    def may_be(self, noun: str, others: Collection[str]) -> bool:
        """Whether it could name a thing that goes by those other nouns."""
        return noun in others or not self.telltales[noun].isdisjoint(set(others) - _ANYBODY) or set(others) <= _ANYBODY


class LabelledAbsence(Absence):
    """A set of labels leaves nothing out: a class that has no box is not there."""

    def __init__(self, photos: Sequence[Photo]) -> None:
        self.said = {
            photo.id: {name for label in photo.phrase_texts for name in (label.lower(), head_word(label))}
            for photo in photos
        }

    def holds(self, phrase: str, photo: Photo) -> bool:
        return self.said[photo.id].isdisjoint({phrase.lower(), bare(phrase.lower())})

    def differs_in_colour(self, phrase: str, photo: Photo) -> bool:
        return False

    def may_be(self, noun: str, others: Collection[str]) -> bool:
        return noun in others
