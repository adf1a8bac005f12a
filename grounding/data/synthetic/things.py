"""The things that a photo's annotations show, gathered across its captions."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from grounding.structures.boxes import Box, area, overlap
from grounding.structures.records import Photo, Phrase, Role
from grounding.text.english import BODY_PARTS, CROWDS, PEOPLE, WORN, head_word, singular, with_article

_SAME_THING = 0.7
_APART = 0.45
# Nobody counts a thing that is this much smaller than the largest of its kind.
_BACKGROUND = 1 / 7


@dataclass
class Thing:
    """One box, the singular nouns that it goes by, and the phrases that name it alone."""

    box: Box
    worn: bool
    is_scenery: bool = False
    nouns: list[str] = field(default_factory=list)
    phrases: list[str] = field(default_factory=list)

    @property
    def is_body_part(self) -> bool:
        return not BODY_PARTS.isdisjoint(self.nouns)


def things_of(photo: Photo) -> list[Thing]:
    things: list[Thing] = []
    for phrase, words in zip(photo.phrases, photo.phrase_texts, strict=True):
        head, alone = head_word(words), len(phrase.boxes) == 1
        noun, worn = singular(head), head in WORN or "clothing" in phrase.types
        # One box around many things is no single thing, and a singular with many boxes does not name each.
        many = head in CROWDS or noun != head
        if not head.replace("-", "").isalpha() or (many == alone and not worn):
            continue
        is_person = noun in PEOPLE or head in CROWDS or "people" in phrase.types
        for box in phrase.boxes:
            same = (thing for thing in things if thing.worn == worn and overlap(thing.box, box) > _SAME_THING)
            if (thing := next(same, None)) is None:
                things.append(thing := Thing(box, worn, "scene" in phrase.types))
            known = [] if head in CROWDS else [head if alone else noun]
            thing.nouns = list(dict.fromkeys([*thing.nouns, *known, *["person"] * is_person]))
            thing.phrases += [words.lower()] * alone
    return things


def labelled_things(photo: Photo) -> list[Thing]:
    """Of a photo whose phrases are classes. A class that also has a phrase with no box cannot be counted."""
    labelled = list(zip(photo.phrases, photo.phrase_texts, strict=True))
    uncounted = {label for phrase, label in labelled if not phrase.boxes}
    return [
        Thing(box, head_word(label) in WORN, nouns=[label.lower()], phrases=[with_article(label.lower())])
        for phrase, label in labelled
        for box in phrase.boxes
        if label not in uncounted and area(box) > _BACKGROUND * max(map(area, phrase.boxes))
    ]


def kinds(things: Sequence[Thing]) -> list[tuple[list[str], list[Thing]]]:
    """Each set of things that go by one noun, with all the nouns that name just that set."""
    by_noun = defaultdict(list)
    for thing in things:
        # "The left hand" and "the left shoe" are their owner's left.
        if not thing.worn and not thing.is_body_part:
            for noun in thing.nouns:
                by_noun[noun].append(thing)
    nouns_of = defaultdict(list)
    for noun, alike in by_noun.items():
        nouns_of[tuple(thing.box for thing in alike)].append(noun)
    return [(nouns, by_noun[nouns[0]]) for nouns in nouns_of.values()]


def stand_apart(alike: Sequence[Thing]) -> bool:
    """Two boxes that overlap much may be one thing that was boxed twice."""
    return all(overlap(first.box, second.box) < _APART for first, second in itertools.combinations(alike, 2))


def phrase_of(
    kind: str, *things: Thing, peers: Sequence[Thing] = (), any_one: bool = False, absent: bool = False
) -> Phrase:
    """A phrase that has yet to get its span. Its type names the ability that it needs."""
    boxes, others = (tuple(thing.box for thing in own) for own in (things, peers))
    return Phrase((0, 0), boxes, (kind,), absent, Role(any_one=any_one, peers=others))
