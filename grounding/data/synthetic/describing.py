"""Captions that pick a thing out by what it wears, holds or has, or by its colour; or by what it has not."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from grounding.data.synthetic.things import Thing, phrase_of
from grounding.data.synthetic.wordings import WORDINGS, Writer, bare, filled, noun_forms
from grounding.structures.boxes import area, share_inside
from grounding.structures.records import Caption, Photo, Phrase
from grounding.text.english import (
    HE,
    OWNING,
    SHE,
    TAKEN_FOR_GRANTED,
    VAGUE,
    colours_in,
    head_word,
    pronouns_for,
    singular,
    with_article,
)


class Trait(NamedTuple):
    """What can be said of some look-alikes.

    Attributes:
        relation: a key of the wordings' `links`.
        owners: those that it is true of, each with the thing that `words` names.
        lacking: those that it is plainly not true of.
    """

    relation: str
    words: str
    owners: list[tuple[Thing, Thing]]
    lacking: list[Thing]

    @property
    def names_its_wearer(self) -> bool:
        is_garment = self.relation == "wears" and "person" in self.owners[0][0].nouns
        return is_garment and bool(colours_in(self.words)) and bare(self.words) != self.words


def _owner(item: Thing, alike: Sequence[Thing], things: Sequence[Thing]) -> Thing | None:
    *others, best = sorted(alike, key=lambda one: share_inside(item.box, one.box))
    inside, also_inside = share_inside(item.box, best.box), share_inside(item.box, others[-1].box) if others else 0
    if inside < (0.8 if item.worn else 0.25) or also_inside > inside - 0.25 or area(item.box) > 2 * area(best.box):
        return None
    # A hat inside a tree's box is worn by somebody in front of the tree.
    is_behind = any("person" in one.nouns and share_inside(item.box, one.box) for one in things)
    return None if (is_behind or best.is_scenery) and "person" not in best.nouns else best


def _names(item: Thing) -> set[str]:
    """Its own phrases, and its noun alone where captions would have mentioned another such thing."""
    own = {name for name in item.phrases if name.split()[0] not in VAGUE}
    heads = set(map(head_word, own))
    return own | {
        with_article(head) if singular(head) == head else head
        for head in heads
        if singular(head) not in TAKEN_FOR_GRANTED and not colours_in(head)
    }


def belongings(alike: Sequence[Thing], things: Sequence[Thing]) -> Iterator[Trait]:
    named = defaultdict(list)
    for item in things:
        if "person" not in item.nouns and set(item.nouns).isdisjoint(alike[0].nouns):
            for name in sorted(_names(item)):
                named[name].append(item)
    for name, items in named.items():
        if owners := [(owner, item) for item in items if (owner := _owner(item, alike, things))]:
            others = [one for one in alike if all(one is not owner for owner, _ in owners)]
            lacking = [one for one in others if all(share_inside(item.box, one.box) < 0.4 for item in items)]
            # "A shirt" tells nobody apart, though the captions mention only one.
            is_common = singular(bare(name)) in TAKEN_FOR_GRANTED
            relation = "wears" if items[0].worn else "has" if items[0].is_body_part else "holds"
            if not is_common:
                yield Trait(relation, name, owners, lacking)


def colourings(alike: Sequence[Thing]) -> Iterator[Trait]:
    """A colour is lacking where the captions give others. A person's colour is that of their clothes, so has none."""
    said = [(one, colours_in(" ".join(one.phrases))) for one in alike if "person" not in one.nouns]
    for colour in sorted({colour for _, own in said for colour in own}):
        owners = [(one, one) for one, own in said if colour in own]
        yield Trait("looks", colour, owners, [one for one, own in said if own and colour not in own])


def described(noun: str, trait: Trait, denied: bool, writer: Writer) -> Caption:
    """It is about those that it is true of. If there are none, it is about any of the others, and does not hold."""
    owners, items = ([pair[end] for pair in trait.owners] for end in (0, 1))
    holds = bool(trait.lacking if denied else owners)
    kind = ("without" if denied else "described") if holds else "untrue"
    if denied == holds:
        phrases = [phrase_of(kind, *trait.lacking, any_one=True), phrase_of("belonging", absent=True)]
    else:
        phrases = [phrase_of(kind, *owners, any_one=True), phrase_of("belonging", *items, any_one=True)]
    phrases[1] = phrases[1].with_role(describes=True, denied=denied)
    words = writer.description(trait.relation, trait.words, denied)
    return writer.caption(writer.pick(WORDINGS["described"]), phrases, **noun_forms(noun), **words)


def described_whole(noun: str, trait: Trait, writer: Writer) -> Caption:
    phrases = [phrase_of("whole description", *(owner for owner, _ in trait.owners), any_one=True)]
    words = writer.description(trait.relation, trait.words)
    return writer.caption(writer.pick(WORDINGS["described_whole"]), phrases, **noun_forms(noun), **words)


def by_garment(noun: str, trait: Trait, writer: Writer) -> Caption:
    """Alone and with no article, "pink shirt" means its wearer."""
    text, (span,) = filled(writer.pick(WORDINGS["by_garment"]), noun=noun, bare_item=bare(trait.words))
    wearers = phrase_of("by garment", *(owner for owner, _ in trait.owners), any_one=True)
    return Caption(0, text, (wearers._replace(span=span),))


def with_another(noun: str, alike: Sequence[Thing], traits: Sequence[Trait], writer: Writer) -> Caption:
    """Any two, so that the words say nothing but that they are not the same one."""
    template = f"{writer.pick(WORDINGS['meets'])} [{writer.pick(WORDINGS['another'])}]"
    if traits and writer.chance.random() < 0.4:
        trait = writer.chance.choice(traits)
        first, item = writer.chance.choice(trait.owners)
        second = writer.chance.choice([one for one in alike if one is not first])
        phrases = [phrase_of("described", first), phrase_of("belonging", item), phrase_of("another", second)]
        words = writer.description(trait.relation, trait.words)
        return writer.caption(f"[{{a_noun}}] {{link}} [{{item}}] {template}", phrases, **noun_forms(noun), **words)
    phrases = [phrase_of("another", one) for one in writer.chance.sample(alike, 2)]
    return writer.caption(f"[{{a_noun}}] {template}", phrases, **noun_forms(noun))


def whole_descriptions(photo: Photo, writer: Writer) -> Iterator[Caption]:
    """The photo's own "[a man] in [a hat]" as one phrase, which means the man."""
    for caption in photo.captions:
        for owner, item in itertools.pairwise(caption.phrases):
            if owner.boxes and caption.text[owner.span[1] : item.span[0]].strip() in OWNING:
                whole = Phrase((0, 0), owner.boxes, ("whole description",))
                yield writer.caption("[{words}]", [whole], words=caption.text[owner.span[0] : item.span[1]])


def owned(noun: str, trait: Trait, writer: Writer) -> Caption:
    """As in "the woman's hat", "her hat" and "she wears a hat". A pronoun is looked for by its noun."""
    owners, items = ([pair[end] for pair in trait.owners] for end in (0, 1))
    owner, item = phrase_of("owner", *owners, any_one=True), phrase_of("belonging", *items, any_one=True)
    forms, draw = pronouns_for([noun, *owners[0].nouns]) or writer.chance.choice([HE, SHE]), writer.chance.random()
    if is_pronoun := draw >= 0.45:
        owner = owner.with_mention(words=with_article(noun))
    if draw >= 0.7:
        verb = writer.pick(WORDINGS["verbs"][trait.relation])
        text, spans = filled(f"[{forms.subject.title()}] {verb} [{{item}}].", item=trait.words)
        return Caption(0, text, (owner._replace(span=spans[0]), item._replace(span=spans[1])))
    possessor = forms.possessive if is_pronoun else writer.chance.choice([f"the {noun}", with_article(noun)])
    template = "[{possessor}] [{item}]" if is_pronoun else "[{possessor}]'s [{item}]"
    caption = writer.caption(template, [owner, item], possessor=possessor, item=bare(trait.words))
    # As in real text, the phrase of the belonging holds its owner's.
    owner, item = caption.phrases
    whole = item._replace(span=(owner.span[0], item.span[1])).with_mention(
        words=None if is_pronoun else bare(trait.words)
    )
    return caption._replace(phrases=(owner, whole))
