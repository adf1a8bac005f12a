"""Text as people type it to a detector, with its phrases marked, for training the chunker."""

import random
from collections.abc import Sequence

from grounding.data.synthetic.wordings import ORDINALS, SIDES, WORDINGS, Writer, bare, filled
from grounding.structures.records import Caption, Phrase
from grounding.text.english import COLOURS, DETERMINERS, PEOPLE, last_word
from recipes.chunker import PROSE

_PLACES = [
    *SIDES,
    *(f"{level} {side}" for level in (2, 3, 4, "top", "bottom") for side in SIDES),
    *("middle", "top", "bottom", "large", "small", "tall", "short", "near", "far"),
    *SIDES * 4,
    "middle",
]
_SEPARATORS = (", ", ", ", " . ", ". ", "; ", ",", " | ", " and ", " or ")


def typed_captions(real: Sequence[Caption], count: int) -> list[Caption]:
    """Questions, commands, lists, bare nouns, places, descriptions and landmarks, from the phrases of `real` ones."""
    chance = random.Random(0)
    writer = Writer(chance, held_out=False)
    phrases = sorted(
        {caption.words_of(one).lower() for caption in real for one in caption.phrases if "notvisual" not in one.types}
    )
    nouns = sorted({last_word(phrase) for phrase in phrases if phrase.split()[0] in DETERMINERS} - DETERMINERS)

    def thing() -> str:
        phrase = chance.choice(phrases)
        return chance.choice([phrase, phrase, bare(phrase), f"the {chance.choice(nouns)}", chance.choice(nouns)])

    def subject() -> str:
        noun = chance.choice([chance.choice(sorted(PEOPLE)), "{x}"])
        return chance.choice([f"the {noun}", f"the {noun}", noun, "{a}"])

    def placed() -> str:
        way = chance.choice(_PLACES)
        ordinal, side = chance.choice(ORDINALS[chance.randint(1, 4)]), chance.choice(SIDES)
        return chance.choice(
            [
                *[f"[{subject()}] {writer.singling_out(way, 'tail')}"] * 4,
                f"[the {writer.singling_out(way, 'adjective')} {{x}}]",
                f"[{writer.singling_out(way, 'adjective')} {{x}}]",
                f"[{chance.choice(['the ', ''])}{ordinal} {{x}}] from {chance.choice(['the ', ''])}{side}",
            ]
        )

    def described() -> str:
        relation = chance.choice(sorted(WORDINGS["links"]))
        link = writer.pick(WORDINGS["links"][relation]["denied" if chance.random() < 0.7 else "affirmed"])
        item = chance.choice(COLOURS) if relation == "looks" else "{y}" if link.endswith(" no") else "{b}"
        return f"[{subject()}] {link} [{item}]"

    def related() -> str:
        way = chance.choice([*sorted(WORDINGS["relations"]), "side", "side"])
        link = writer.pick(WORDINGS["relations"][way]).format(side=chance.choice(SIDES))
        return f"[{subject()}] {link} [{chance.choice(['the {y}', 'the {y}', '{b}'])}]"

    def listed(names: str, separator: str) -> str:
        return separator.join(f"[{{{name}}}]" for name in names[: chance.randint(2, len(names))])

    forms = [
        *[
            lambda: writer.pick(PROSE["commands"]).replace(
                "{}", chance.choice(["[{a}]", "[{a}]", "[{a}] and [{b}]", placed(), described(), related()])
            )
        ]
        * 4,
        *[placed, described, related] * 2,
        lambda: chance.choice(["[{a}]", "[{x}]"]),
        lambda: listed(chance.choice(["abc", "xyzw"]), chance.choice(_SEPARATORS)) + chance.choice(["", "", " ."]),
        lambda: chance.choice(["[{x}] [{y}] [{z}]", "[{x}] [{y}] [{z}] [{w}]"]),
    ]
    captions = []
    for _ in range(count if nouns else 0):
        words = {name: thing() for name in "abc"} | {name: chance.choice(nouns) for name in "xyzw"}
        text, spans = filled(chance.choice(forms)(), **words)
        captions.append(Caption(0, text, tuple(map(Phrase, spans))))
    return captions
