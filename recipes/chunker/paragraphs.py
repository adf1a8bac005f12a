"""Paragraphs that name a photo's entities again and again, by pronoun and by noun, for training the linker."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from grounding.data.dependencies import as_tree, is_animate, is_belonging
from grounding.data.synthetic.wordings import Writer, bare
from grounding.structures.boxes import Box
from grounding.structures.records import Caption, Photo, Phrase
from grounding.text.english import (
    HE,
    PRONOUNS,
    SHE,
    THEY,
    Pronouns,
    head_word,
    is_link,
    is_participle,
    plural,
    pronouns_for,
    split_possessor,
)
from recipes.chunker import PROSE

# A sentence in the making: words, each with the phrases that they hold, whose spans count from their start.
Piece = tuple[str, Sequence[Phrase]]
Boxes = tuple[Box, ...]


@dataclass(eq=False)
class _Entity:
    """`predicates` are the captions that begin with it, each with the place at which its verb starts."""

    phrase: Phrase
    is_animate: bool
    is_belonging: bool
    names: list[str] = field(default_factory=list)
    items: list["_Entity"] = field(default_factory=list)
    predicates: list[tuple[Caption, int]] = field(default_factory=list)
    pronouns: Pronouns = HE

    @property
    def heads(self) -> list[str]:
        return list(map(head_word, self.names))


def _verb_of(caption: Caption) -> int | None:
    """It follows the first phrase and what describes that, if any word does."""
    for phrase in caption.phrases:
        word = re.match(r"\W*(\w*)", caption.text[phrase.span[1] :])
        if word and word[1] and not is_link(word[1]) and word[1] not in ("and", "of", "s", "a", "the"):
            return phrase.span[1] + word.start(1)
    return None


def _entities_of(photo: Photo, chance: random.Random) -> dict[Boxes, _Entity]:
    entities: dict[Boxes, _Entity] = {}
    for caption in (as_tree(one._replace(phrases=tuple(one.boxed))) for one in photo.captions):
        for phrase, words in zip(caption.phrases, map(caption.words_of, caption.phrases), strict=True):
            plain = Phrase((0, 0), phrase.boxes, phrase.types)
            one = entities.setdefault(
                phrase.boxes, _Entity(plain, is_animate(plain, words), is_belonging(plain, words))
            )
            one.names.append(words.lower() if not split_possessor(words)[0] else split_possessor(words)[1].lower())
            if phrase.mention.parent is not None and phrase.mention.parent >= 0:
                if (owner := entities[caption.phrases[phrase.mention.parent].boxes]).is_animate and not one.is_animate:
                    # What is worn is drawn three times as often as what is held.
                    owner.items += [one] * (3 if one.is_belonging else "scene" not in phrase.types)
            elif phrase.span[0] == 0 and (verb := _verb_of(whole := photo.captions[caption.number])):
                one.predicates.append((whole, verb))
    for one in entities.values():
        one.pronouns = pronouns_for(one.heads[:1]) or pronouns_for(one.heads) or chance.choice([HE, SHE])
    return entities


class _Paragraph:
    def __init__(self, photo: Photo, nouns: Sequence[str], writer: Writer) -> None:
        self.photo, self.nouns, self.writer, self.chance = photo, nouns, writer, writer.chance
        self.entities = _entities_of(photo, writer.chance)
        # The entities so far with the noun of each mention, the subjects of the clauses, and that of this clause.
        self.said: list[tuple[_Entity, str]] = []
        self.subjects: list[_Entity] = []
        self.subject: _Entity | None = None

    def sentences(self) -> list[Caption]:
        opening = self._filled(self.writer.pick(PROSE["openings"]) + " ") if self.chance.random() < 0.5 else []
        first = self.chance.choice([one for one in self.photo.captions if one.boxed])
        self.subjects.append(self.entities[first.boxed[0].boxes])
        end = self.chance.choice([len(first.text), *(one.span[1] for one in first.boxed)])
        sentences = [opening + self._quoted(first, 0, end)]
        for _ in range(self.chance.randint(2, 5)):
            if not (clause := self._clause()):
                continue
            if self.chance.random() < 0.2:
                join = self.writer.pick(PROSE["joins"])
                sentences[-1] += [(" " * join[0].isalpha() + join + " ", ()), *clause]
            else:
                sentences.append(clause)
        return [_joined(number, pieces) for number, pieces in enumerate(sentences)]

    def _clause(self) -> list[Piece]:
        self.subject = None
        pick, known = self.writer.pick, list(dict.fromkeys(one for one, _ in self.said))
        if (draw := self.chance.random()) < 0.22:
            return self._filled(pick(PROSE["remarks"] if draw < 0.16 else PROSE["absences"]))
        weights = [
            (1 + 4 * one.is_animate) * (1 + (one is self.subjects[-1])) / (1 + 4 * one.is_belonging) for one in known
        ]
        subject = self.chance.choices(known, weights)[0]
        others = [one for one in known if one is not subject and not one.is_belonging]
        strangers = [one for one in self.entities.values() if one not in known and not one.is_belonging]
        nouns = {head for _, head in self.said}
        strangers += [one for one in strangers if one.is_animate for _ in range(9 if nouns & {*one.heads} else 3)]
        if draw < 0.42 and strangers:
            new = self.chance.choice(strangers)
            if new.predicates and (form := self.chance.random()) < 0.6:
                return self._predicated(new) if form < 0.35 else self._introduced(new)
            return self._filled(pick(PROSE["arrivals"]), subject, subject, new)
        if draw < 0.62 and subject.items:
            return self._filled(pick(PROSE["belongings"]), subject)
        if draw < 0.78 and subject.predicates:
            return self._predicated(subject)
        if draw < 0.92 and others:
            return self._filled(pick(PROSE["meetings"]), subject, self.chance.choice(others))
        return self._filled(pick(PROSE["states"]), subject)

    def _predicated(self, subject: _Entity) -> list[Piece]:
        """What one of the photo's own captions says of it."""
        caption, start = subject.predicates.pop(self.chance.randrange(len(subject.predicates)))
        copula = ("are " if subject.pronouns is THEY else "is ") * is_participle(caption.text[start:].split()[0])
        return [self._subject(subject), (" " + copula, ()), *self._quoted(caption, start, len(caption.text))]

    def _introduced(self, new: _Entity) -> list[Piece]:
        """As one of the photo's captions begins, with no verb: "a man in a white shirt"."""
        caption, verb = self.chance.choice(new.predicates)
        self.subjects.append(new)
        return self._quoted(caption, 0, len(caption.text[:verb].rstrip(" ,")))

    def _quoted(self, caption: Caption, start: int, end: int) -> list[Piece]:
        pieces, end = list[Piece](), len(caption.text[:end].rstrip(" ."))
        for phrase in (one for one in caption.phrases if start <= one.span[0] and one.span[1] <= end):
            words, entity = caption.words_of(phrase).lower(), self.entities.get(phrase.boxes)
            pieces.append((caption.text[start : phrase.span[0]], ()))
            if entity and self._is_known(entity):
                pieces.append(self._mention(entity, "object"))
            else:
                self.said += [(entity, head_word(words))] if entity else []
                pieces.append(_piece(words, phrase.with_mention(is_pronoun=words in PRONOUNS)))
            start = phrase.span[1]
        return [*pieces, (caption.text[start:end], ())]

    def _is_known(self, entity: _Entity) -> bool:
        return any(one is entity for one, _ in self.said)

    def _salient(self, pronouns: Pronouns, but: _Entity | None) -> _Entity | None:
        """What a reader takes a pronoun for: the last subject that fits, or else the last being, or thing."""
        recent = [one for one, _ in reversed(self.said[-6:]) if not one.is_belonging]
        ranked = [*self.subjects[:-3:-1], *(one for one in recent if one.is_animate), *recent]
        return next((one for one in ranked if one.pronouns is pronouns and one is not but), None)

    def _mention(self, entity: _Entity, case: str | None) -> Piece:
        """By the pronoun of that `case` if it leaves no doubt, and otherwise by a noun."""
        salient = self._salient(entity.pronouns, self.subject if case == "object" else None)
        if case and self._is_known(entity) and salient is entity and self.chance.random() < 0.75:
            self.said.append((entity, ""))
            return _piece(getattr(entity.pronouns, case), entity.phrase.with_mention(is_pronoun=True))
        name, taken = self.chance.choice(entity.names), {head for one, head in self.said if one is not entity}
        if used := [head for one, head in self.said if one is entity and head]:
            head = self.chance.choice([used[-1], head_word(name)])
            words = f"the {bare(name)}" if head in taken or self.chance.random() < 0.15 else f"the {head}"
        elif head_word(name) in taken and entity.pronouns is not THEY:
            words = f"{self.chance.choice(['another', 'another', 'a second', 'a different', 'a'])} {bare(name)}"
        else:
            words = name
        self.said.append((entity, head_word(words)))
        return _piece(words, entity.phrase)

    def _subject(self, entity: _Entity) -> Piece:
        piece = self._mention(entity, "subject")
        self.subject = entity
        self.subjects.append(entity)
        return piece

    def _owned(self, owner: _Entity, item: _Entity) -> Piece:
        possessor, (phrase,) = self._mention(owner, "possessive")
        words = possessor + "'s" * (not phrase.mention.is_pronoun) + f" {bare(self.chance.choice(item.names))}"
        self.said.append((item, head_word(words)))
        return words, (phrase, item.phrase._replace(span=(0, len(words))))

    def _filled(self, template: str, *roles: _Entity) -> list[Piece]:
        """`roles` are the subject, the other and the new one."""
        template = re.sub(r"\{(\w+)\}", lambda slot: self.writer.pick(PROSE["fillers"][slot[1]]), template)
        template = re.sub(r"\((\w+)/(\w+)\)", lambda verb: verb[1 + (roles[0].pronouns is THEY)], template)
        pieces: list[Piece] = []
        for index, part in enumerate(re.split(r"[\[\]]", template)):
            if index % 2 == 0:
                pieces.append((part, ()))
            elif part == "subject" or (part == "new" and "[subject]" not in template):
                pieces.append(self._subject(roles[0 if part == "subject" else 2]))
            elif part in ("other", "new"):
                pieces.append(self._mention(roles[1 if part == "other" else 2], "object"))
            elif part in ("item", "own item"):
                item = self.chance.choice([one for one in roles[0].items if not self._is_known(one)] or roles[0].items)
                pieces.append(self._mention(item, None) if part == "item" else self._owned(roles[0], item))
            elif part.startswith("absent"):
                noun = self.chance.choice(self.nouns)
                pieces.append(
                    _piece(plural(noun) if part == "absent" else noun, Phrase((0, 0)).with_mention(said_absent=True))
                )
            else:
                pieces.append(_piece(part, Phrase((0, 0), types=("notvisual",))))
        return pieces


def _piece(words: str, phrase: Phrase) -> Piece:
    return words, (phrase._replace(span=(0, len(words))),)


def _joined(number: int, pieces: Sequence[Piece]) -> Caption:
    text, phrases = "", []
    for words, own in pieces:
        phrases += [one._replace(span=(len(text) + one.span[0], len(text) + one.span[1])) for one in own]
        text += words
    return Caption(number, text[0].upper() + text[1:] + ".", tuple(phrases))


def paragraphs_of(photos: Sequence[Photo], held_out: bool = False) -> list[Photo]:
    """Each photo with the sentences of one paragraph as its captions."""
    photos = [photo for photo in photos if any(caption.boxed for caption in photo.captions)]
    named = (pair for photo in photos for pair in zip(photo.phrases, photo.phrase_texts, strict=True))
    nouns = [head_word(words) for phrase, words in named if len(phrase.boxes) == 1 and words.isascii()]
    return [
        photo._replace(captions=tuple(_Paragraph(photo, nouns, Writer(random.Random(photo.id), held_out)).sentences()))
        for photo in photos
    ]
