"""Which phrases a photo can be trusted not to show, judging by the annotations of the whole split."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from grounding.data.composing.nouns import CROWDS, PEOPLE, TAKEN_FOR_GRANTED, singular
from grounding.structures.records import Photo
from grounding.structures.words import head_word, words_of

# Two nouns are synonyms if they name the same boxes in this share of the rarer one's entities.
_SYNONYMOUS = 0.03
# A noun is implied by another if this share of the other's photos mention it too.
_IMPLIED = 0.3
_ENOUGH_PHOTOS = 8


def noun_of(phrase: str) -> str:
    return singular(head_word(phrase))


class Absence:
    """Captions leave things out. So a noun is absent only if no synonym, and nothing that implies it, is said."""

    def __init__(self, photos: Sequence[Photo]) -> None:
        self.said: dict[str, set[str]] = {}
        names: Counter[tuple[str, str]] = Counter()
        together: Counter[tuple[str, str]] = Counter()
        for photo in photos:
            entities: defaultdict[object, set[str]] = defaultdict(set)
            for phrase, words in zip(photo.phrases, photo.phrase_texts, strict=True):
                if phrase.boxes:
                    is_person = "people" in phrase.types or noun_of(words) in PEOPLE | CROWDS
                    entities[phrase.boxes] |= {noun_of(words), *["person"] * is_person}
            nouns = set().union(*entities.values())
            names.update((first, second) for own in entities.values() for first in own for second in own)
            together.update((first, second) for first in nouns for second in nouns)
            self.said[photo.id] = nouns | {singular(word) for one in photo.captions for word in words_of(one.text)}

        self.telltales: defaultdict[str, set[str]] = defaultdict(set)
        for (noun, other), count in together.items():
            synonymous = names[noun, other] >= _SYNONYMOUS * min(names[noun, noun], names[other, other])
            implied = together[other, other] >= _ENOUGH_PHOTOS and count >= _IMPLIED * together[other, other]
            if synonymous or implied:
                self.telltales[noun].add(other)

    def holds(self, phrase: str, photo: Photo) -> bool:
        noun, said = noun_of(phrase), self.said[photo.id]
        if noun in TAKEN_FOR_GRANTED and "person" in said:
            return False
        return noun not in said and self.telltales[noun].isdisjoint(said)
