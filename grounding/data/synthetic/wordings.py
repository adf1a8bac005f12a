"""The many ways to say each thing. Those after `HELD_OUT` are never trained on, so that they can check the rest."""

import random
from collections.abc import Sequence

from grounding.structures.records import Caption, Phrase
from grounding.text.english import DETERMINERS, plural, with_article

HELD_OUT = "|"
SIDES = ("left", "right")
ORDINALS = {1: ("first", "1st"), 2: ("second", "2nd"), 3: ("third", "3rd"), 4: ("fourth", "4th")}


def _sides(side: str) -> tuple[list[str], list[str]]:
    adjectives = (
        f"{side}, {side}, {side}, {side}most, {side}most, {side}most, {side}-hand, far {side}, {side} side, "
        f"extreme {side}, {side} most, very {side}, |, {side}-most"
    )
    tails = (
        f"on the {side}, on the {side}, to the {side}, at the {side}, on {side}, on the {side} side, "
        f"on the far {side}, furthest to the {side}, on the {side} of the picture, at the {side} edge of the photo, "
        f"first from the {side}, that is on the {side}, standing on the {side}, "
        f"in the {side} half of the image, farthest {side}, at {side}, further {side}, more to the {side}, "
        f"closest to the {side} edge, in the {side} part of the frame, located on the {side} side of the photo, "
        f"on our {side}, on the {side}, on {side}, {side}, far {side}, to {side}, on far {side}, "
        f"|, toward the {side}-hand side, who is over to the {side}, seen at far {side}"
    )
    return adjectives.split(", "), tails.split(", ")


def _ranked(rank: int, side: str) -> tuple[list[str], list[str]]:
    word, figure = ORDINALS[rank]
    adjectives = f"{word} {side}most, {word}-from-{side}, {figure} {side}, |, {word}-to-{side}"
    tails = (
        f"{word} from the {side}, {word} from the {side}, {word} from {side}, {figure} from {side}, "
        f"that is {word} from the {side}, who is {word} from the {side}, standing {word} from the {side}, "
        f"in {word} place from the {side}, {figure} from the {side}, {word} counting from the {side}, "
        f"|, {word} in line from the {side}"
    )
    return adjectives.split(", "), tails.split(", ")


def _corner(level: str, other_word: str, side: str) -> tuple[list[str], list[str]]:
    return _listed(
        f"{level} {side}, {level} {side}, {other_word} {side}, |, {level}-{side}",
        f"{level} {side}, on {level} {side}, in the {level} {side} corner, at the {other_word} {side}, "
        f"|, toward the {level} {side}",
    )


def _listed(adjectives: str, tails: str) -> tuple[list[str], list[str]]:
    return adjectives.split(", "), tails.split(", ")


# For each way to single one out: the words that go before its noun, and those that go after.
SINGLING_OUT = {
    "left": _sides("left"),
    "right": _sides("right"),
    **{f"{rank} {side}": _ranked(rank, side) for rank in (2, 3, 4) for side in SIDES},
    **{f"top {side}": _corner("top", "upper", side) for side in SIDES},
    **{f"bottom {side}": _corner("bottom", "lower", side) for side in SIDES},
    "middle": _listed(
        "middle, middle, center, central, |, centre",
        "in the middle, in the center, in middle, in center, between the others, at the center, |, in between",
    ),
    "top": _listed(
        "top, upper, highest, topmost, higher, |, uppermost",
        "at the top, on top, higher up, at the top of the picture, |, near the top",
    ),
    "bottom": _listed(
        "bottom, lower, lowest, bottommost, |, lowermost",
        "at the bottom, on the bottom, lower down, at the bottom of the picture, |, near the bottom",
    ),
    "large": _listed(
        "larger, larger, larger, largest, bigger, bigger, biggest, big, large, massive, bigger-looking, |, huge",
        "that is larger, that looks biggest, that takes up the most space, which is the largest, who appears bigger, "
        "that is bigger in size, that fills more of the picture, with the larger size, |, of greater size",
    ),
    "small": _listed(
        "smaller, smaller, smaller, smallest, smallest, littlest, tiniest, small, littler, smaller-looking, |, tiny",
        "that is smaller, that looks smallest, that takes up the least space, which is the smallest, "
        "who appears smaller, that is smaller in size, that fills less of the picture, with the smaller size, "
        "|, of lesser size",
    ),
    "tall": _listed("taller, tallest, tall, |, towering", "that is taller, who is tallest, |, of greater height"),
    "short": _listed(
        "shorter, shortest, short, |, least tall", "that is shorter, who is shortest, |, of lesser height"
    ),
    "near": _listed(
        "nearest, closest, closest, closer, nearer, front, front, foreground, |, frontmost",
        "in front, in the foreground, closest to the camera, at the front, up front, closest to us, |, nearest to us",
    ),
    "far": _listed(
        "farthest, furthest, distant, farther, rear, back, |, most distant",
        "in the back, in back, in the background, farthest from the camera, in the distance, |, far away",
    ),
}
SINGLED_OUT = [
    *("[the {adjective} {noun}]",) * 5,
    *("[the {noun}] {tail}",) * 4,
    *("[{adjective} {noun}]", "[{noun}] {tail}") * 3,
    *("[the {noun} {tail}]", "[{noun} {tail}]", "[{a_noun}] {tail}"),
    HELD_OUT,
    *("[the {adjective} {noun}]", "[the {noun}] {tail}", "[that {noun} {tail}]"),
]
COUNTED = [
    *("[the {ordinal} {noun}] from the {side}",) * 3,
    *("[{ordinal} {noun}] from {side}", "[{ordinal} {noun}] from the {side}", "[the {ordinal} {noun}] on the {side}"),
    *("[the {ordinal} {noun} from the {side}]", "from the {side}, [the {ordinal} {noun}]"),
    *("[the {ordinal} {noun}] counting from the {side}", "[{ordinal} {noun}] on {side}"),
    HELD_OUT,
    *("[the {ordinal} {noun}] starting at the {side}", "going from the {side}, [the {ordinal} {noun}]"),
]
# For an adjective that compares, such as "larger" or "leftmost". The plural in it must not be taken for the answer.
PICKED_FROM = [
    *("[the {adjective} of the {count} {nouns}]", "[the {adjective} of the {nouns}]"),
    *("[the {adjective} {noun}] of the {count}", "[the {adjective} one of the {nouns}]"),
    "of the {count} {nouns}, [the {adjective} {noun}]",
    HELD_OUT,
    "[the {adjective} of these {nouns}]",
]
PLACE_FIRST = [
    *("on the {side} is [{a_noun}]", "on the {side}, [the {noun}]", "to the {side} there is [{a_noun}]"),
    HELD_OUT,
    "at the {side} we see [{a_noun}]",
]
CONTRASTED = [
    *("[the {noun}] {tail} and [the {noun}] {other_tail}", "[{a_noun}] {tail} looks at [{a_noun}] {other_tail}"),
    *(
        "[the {adjective} {noun}] is next to [the {other_adjective} {noun}]",
        "[the {adjective} {noun}] and [the other one]",
    ),
    HELD_OUT,
    "[one {noun}] {tail}, with [another] {other_tail}",
]
BESIDE = [
    *("[{a_noun}] to the {side} of [another {noun}]", "[the {noun}] {side} of [the other {noun}]"),
    HELD_OUT,
    "[one {noun}] on the {side} side of [a second {noun}]",
]


def _options(text: str) -> list[str]:
    return text.split(", ")


# The words that lead from a thing to what it wears, holds, has or looks like: those that affirm, and those that deny.
_WITH = "with, with, with, that has, who has, having"
_WITHOUT = (
    "without, without, without, with no, with no, that has no, who has no, that does not have, who doesn't have, "
    "lacking, missing, not with, having no, minus, but no, w/o"
)
LINKS = {
    "wears": (
        _options(
            f"{_WITH}, in, in, in, wearing, wearing, dressed in, who is wearing, who wears, |, clad in, that has on"
        ),
        _options(
            f"{_WITHOUT}, not wearing, not wearing, not in, who is not wearing, who isn't wearing, wearing no, "
            "who doesn't wear, who wears no, not dressed in, |, who lacks, that hasn't got, not clad in"
        ),
    ),
    "holds": (
        _options(f"{_WITH}, holding, carrying, who is holding, using, |, who has got, together with"),
        _options(
            f"{_WITHOUT}, not holding, not carrying, who is not holding, who isn't carrying, holding no, not using, "
            "|, who lacks, that hasn't got, who carries no"
        ),
    ),
    "has": (_options(f"{_WITH}, |, who has got"), _options(f"{_WITHOUT}, |, who lacks, that hasn't got")),
    "looks": (
        _options("that is, which is, that's, colored, |, that looks"),
        _options("that is not, that is not, which is not, that isn't, that's not, not, |, which doesn't look"),
    ),
}
DESCRIBED = [
    *("[{a_noun}] {link} [{item}]", "[the {noun}] {link} [{item}]") * 3,
    *("[{noun}] {link} [{item}]", "[{noun}] {link} [{bare_item}]", "[the {noun}] {link} [{bare_item}]"),
    HELD_OUT,
    *("[that {noun}] {link} [{item}]", "[one {noun}] {link} [{item}]"),
]
# As one phrase, as a data set of referring expressions gives it.
DESCRIBED_WHOLE = [
    *("[{a_noun} {link} {item}]", "[the {noun} {link} {item}]", "[{noun} {link} {bare_item}]"),
    HELD_OUT,
    "[one {noun} {link} {item}]",
]
# A garment stands for its wearer.
BY_GARMENT = [
    *("[{bare_item}]",) * 3,
    "[{bare_item} {noun}]",
    "[{noun} {bare_item}]",
    HELD_OUT,
    "[{noun}, {bare_item}]",
]
# After a pronoun, by the keys of LINKS.
VERBS = {
    "wears": _options("wears, is wearing, is wearing, has, is dressed in, is in, also wears, has on, |, sports"),
    "holds": _options("holds, is holding, has, carries, is carrying, is using, |, clutches"),
    "has": _options("has, |, shows"),
}
ANOTHER = _options("another {noun}, another {noun}, the other {noun}, a second {noun}, {a_noun}, |, a different {noun}")
MEETS = _options(
    "beside, next to, and, near, with, stands by, looks at, is close to, plays with, watches, works near, "
    "|, alongside, faces"
)
ONE = [
    "[{a_noun}]",
    "[{a_noun}]",
    "[one {noun}]",
    "[one of the {nouns}]",
    "[a single {noun}]",
    HELD_OUT,
    "[any one {noun}]",
]
ALL = [
    *("[every {noun}]", "[all the {nouns}]", "[all {nouns}]", "[each {noun}]", "[the {nouns}]", "[{nouns}]"),
    *("[{noun}]", "[{noun}]", "[{count} {nouns}]"),
    HELD_OUT,
    *("[all of the {nouns}]", "[every single {noun}]", "[these {count} {nouns}]"),
]
REQUESTS = [
    *("where is {}?", "find {}", "show me {}", "point to {}.", "a photo of {}", "can you see {}?", "locate {}"),
    HELD_OUT,
    *("please mark {}", "I am looking for {}."),
]
STATEMENTS = [
    "{} .",
    "{}.",
    "{} is looking away.",
    "{} can be seen here .",
    "there is {}",
    "{} is standing outside .",
    "{} waits.",
    HELD_OUT,
    "{} caught my eye.",
]


def noun_forms(noun: str) -> dict[str, str]:
    return {"noun": noun, "a_noun": with_article(noun), "nouns": plural(noun)}


def bare(phrase: str) -> str:
    """Less its determiner."""
    first, _, rest = phrase.partition(" ")
    return rest.strip() if rest.strip() and first.lower() in DETERMINERS else phrase


class Writer:
    """Makes the random choices of wording for one photo."""

    def __init__(self, chance: random.Random, held_out: bool) -> None:
        self.chance, self.held_out = chance, held_out

    def pick(self, wordings: Sequence[str]) -> str:
        cut = wordings.index(HELD_OUT)
        return self.chance.choice(wordings[cut + 1 :] if self.held_out else wordings[:cut])

    def description(self, relation: str, item: str, denied: bool = False) -> dict[str, str]:
        """The words that fill a template's link and item. `relation` is a key of LINKS."""
        link = self.pick(LINKS[relation][denied])
        if link.endswith(" no"):
            item = bare(item)
            # Both "no [hat]" and "[no hat]" are marked in practice.
            if self.chance.random() < 0.4:
                link, item = link.removesuffix(" no"), f"no {item}"
        return {"link": link, "item": item, "bare_item": bare(item)}

    def caption(self, template: str, phrases: Sequence[Phrase], **words: str) -> Caption:
        """Fill a template whose brackets stand for the first of `phrases`, now and then inside a longer sentence."""
        if (draw := self.chance.random()) < 0.3 and template.startswith("["):
            template = self.pick(REQUESTS if draw < 0.15 else STATEMENTS).replace("{}", template)
        text, spans = filled(template, **words)
        if self.chance.random() < 0.5 and text[0].isascii():
            text = text[0].upper() + text[1:]
        return Caption(0, text, tuple(one._replace(span=span) for one, span in zip(phrases, spans, strict=False)))


def filled(template: str, **words: str) -> tuple[str, list[tuple[int, int]]]:
    """The text, and the span of each of the template's brackets. A bracket among the words stays text."""
    text, spans = "", []
    for index, part in enumerate(template.replace("]", "[").split("[")):
        part = part.format(**words)
        if index % 2:
            spans.append((len(text), len(text) + len(part)))
        text += part
    return text, spans
