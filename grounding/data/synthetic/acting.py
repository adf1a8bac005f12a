"""Captions that pick a person or an animal out by what a real caption says that it does."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from grounding.data.dependencies import is_animate, is_belonging
from grounding.data.synthetic.things import Thing
from grounding.data.synthetic.wordings import WORDINGS, Writer, filled, moved, noun_forms
from grounding.structures.boxes import Box, area, overlap
from grounding.structures.records import Caption, Photo, Phrase, Span
from grounding.text.english import OWNING, is_link, is_participle, singular, words_of

_OPENS_A_CLAUSE = re.compile(r"(^|\b(while|whilst|as|and|but)|[,;])\W*$", re.IGNORECASE)
_CLOSES_A_CLAUSE = re.compile(r"\s*(\b(while|whilst|as|and|but|who|that)\b|[,;.]|$)")
_VERB = re.compile(r"\W*(?:(?:who|that) )?(?:is )?([a-z]+)")
_DRESSING = {"", "and", "is", "who", *" ".join(OWNING).split(), "wears"}
# Another of its kind is no rival if it is smaller than this share of it, or overlaps it by more.
_RIVAL_SIZE, _RIVAL_OVERLAP = 0.3, 0.3


class Clause(NamedTuple):
    """What a caption says that one thing does. `span` runs from the verb to the clause's end."""

    caption: Caption
    subject: Phrase
    span: Span

    @property
    def text(self) -> str:
        return self.caption.text[slice(*self.span)]

    @property
    def verb(self) -> str:
        return words_of(self.text)[0]

    @property
    def stem(self) -> str:
        return self.verb[:3]


def clauses_of(photo: Photo) -> Iterator[Clause]:
    """Of each single person or animal. What it wears is left out, since that would give the answer away."""
    for caption in photo.captions:
        for number, subject in enumerate(caption.phrases):
            words = caption.words_of(subject)
            is_single = len(subject.boxes) == 1 and singular(words.lower()) == words.lower()
            if is_single and is_animate(subject, words) and (span := _predicate(caption, number)):
                yield Clause(caption, subject, span)


def _predicate(caption: Caption, number: int) -> Span | None:
    text, (start, end) = caption.text, caption.phrases[number].span
    for later in caption.phrases[number + 1 :]:
        if not is_belonging(later, caption.words_of(later)) or not _DRESSING.issuperset(
            words_of(text[end : later.span[0]])
        ):
            break
        end = later.span[1]
    if not (match := _VERB.match(text, end)) or match[1] in _DRESSING:
        return None
    verb = match[1]
    is_finite = singular(verb) != verb and not is_link(verb) and verb not in ("has", "was", "his", "its", "across")
    if not (is_participle(verb) or (is_finite and _OPENS_A_CLAUSE.search(text[:start]))):
        return None
    closing = _CLOSES_A_CLAUSE.search(text, match.end())
    assert closing is not None
    return match.start(1), closing.start()


def shared_nouns(box: Box, things: Sequence[Thing]) -> list[str]:
    """The nouns of the thing in that box that also name a rival."""
    own = max(things, key=lambda thing: overlap(thing.box, box))
    rivals = [
        one for one in things if overlap(one.box, box) < _RIVAL_OVERLAP if area(one.box) > _RIVAL_SIZE * area(box)
    ]
    return [noun for noun in own.nouns if any(noun in one.nouns for one in rivals)]


def telling_clauses(photo: Photo, things: Sequence[Thing]) -> dict[Box, list[Clause]]:
    """By the box of their subject, those that tell it from a rival: no caption gives their verb to anybody else."""
    clauses, by_subject = list(clauses_of(photo)) if things else [], defaultdict(list)
    for clause in clauses:
        (box,) = clause.subject.boxes
        others = [one for one in clauses if overlap(one.subject.boxes[0], box) < _RIVAL_OVERLAP]
        if shared_nouns(box, things) and all(one.stem != clause.stem for one in others):
            by_subject[box].append(clause)
    return by_subject


def actions(photo: Photo, things: Sequence[Thing], count: int, writer: Writer) -> Iterator[Caption]:
    """Captions mostly speak of the most prominent one. So each subject gets an equal share, and a lone one gets few."""
    by_subject = telling_clauses(photo, things)
    share = count // (len(by_subject) if len(by_subject) > 1 else 3)
    for box, clauses in by_subject.items():
        writer.chance.shuffle(clauses)
        for clause in itertools.islice(itertools.cycle(clauses), share):
            nouns = shared_nouns(box, things)
            is_anybody = "person" in nouns and writer.chance.random() < 0.6
            yield _asked(clause, "person" if is_anybody else writer.chance.choice(nouns), writer)


def _asked(clause: Clause, noun: str, writer: Writer) -> Caption:
    template = writer.pick(WORDINGS["acting"]["participle" if is_participle(clause.verb) else "finite"])
    opening, (span,) = filled(template + " ", **noun_forms(noun))
    start, end = clause.span
    objects = [one for one in clause.caption.boxed if start <= one.span[0] and one.span[1] <= end]
    subject = Phrase(span, clause.subject.boxes, ("action",) if writer.held_out else clause.subject.types)
    phrases = (subject, *(moved(one, len(opening) - start) for one in objects))
    return Caption(0, opening + clause.text + writer.chance.choice(["", "."]), phrases)
