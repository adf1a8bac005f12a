"""The many ways to say each thing. Those after `HELD_OUT` are never trained on, so that they can check the rest."""

import random
from collections.abc import Sequence

from grounding.structures.records import Caption, Phrase

HELD_OUT = "|"


def _sides(side: str) -> tuple[list[str], list[str]]:
    adjectives = (
        f"{side}, {side}, {side}, {side}most, {side}most, {side}most, {side}-hand, far {side}, {side} side, "
        f"extreme {side}, |, {side}-most"
    )
    tails = (
        f"on the {side}, on the {side}, to the {side}, at the {side}, on {side}, on the {side} side, "
        f"on the far {side}, furthest to the {side}, on the {side} of the picture, at the {side} edge of the photo, "
        f"first from the {side}, that is on the {side}, standing on the {side}, "
        f"in the {side} half of the image, farthest {side}, at {side}, further {side}, more to the {side}, "
        f"closest to the {side} edge, in the {side} part of the frame, located on the {side} side of the photo, "
        f"on our {side}, on the {side}, "
        f"|, toward the {side}-hand side, who is over to the {side}, seen at far {side}"
    )
    return adjectives.split(", "), tails.split(", ")


def _ranked(rank: str, side: str) -> tuple[list[str], list[str]]:
    adjectives = f"{rank} {side}most, {rank}-from-{side}, |, {rank}-to-{side}"
    tails = (
        f"{rank} from the {side}, {rank} from {side}, that is {rank} from the {side}, |, {rank} in line from the {side}"
    )
    return adjectives.split(", "), tails.split(", ")


def _listed(adjectives: str, tails: str) -> tuple[list[str], list[str]]:
    return adjectives.split(", "), tails.split(", ")


# For each way to single one out: the words that go before its noun, and those that go after.
SINGLING_OUT = {
    "left": _sides("left"),
    "right": _sides("right"),
    "second left": _ranked("second", "left"),
    "second right": _ranked("second", "right"),
    "middle": _listed(
        "middle, center, central, |, centre",
        "in the middle, in the center, between the others, at the center, |, in between",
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
        "nearest, closest, closer, nearer, front, |, frontmost",
        "in front, in the foreground, closest to the camera, at the front, |, nearest to us",
    ),
    "far": _listed(
        "farthest, furthest, distant, farther, rear, |, most distant",
        "in the back, in the background, farthest from the camera, in the distance, |, far away",
    ),
}
SINGLED_OUT = [
    *("[the {adjective} {noun}]",) * 5,
    *("[the {noun}] {tail}",) * 4,
    *("[the {noun} {tail}]",) * 2,
    *("[{adjective} {noun}]", "[{noun} {tail}]", "[{a_noun}] {tail}", "[{noun}] {tail}"),
    HELD_OUT,
    *("[the {adjective} {noun}]", "[the {noun}] {tail}", "[that {noun} {tail}]"),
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
WEARS = [
    "in",
    "in",
    "in",
    "wearing",
    "wearing",
    "with",
    "dressed in",
    "who is wearing",
    HELD_OUT,
    "clad in",
    "that has on",
]
HOLDS = ["with", "with", "holding", "that has", "carrying", HELD_OUT, "who has got", "together with"]
HAS = ["with", "that has", HELD_OUT, "who has got"]
DESCRIBED = [
    *("[{a_noun}] {link} [{item}]", "[the {noun}] {link} [{item}]") * 3,
    *("[{a_noun} {link} {item}]", "[the {noun} {link} {item}]", "[{noun} {link} {item}]", "[the {noun}] {link} {item}"),
    HELD_OUT,
    *("[that {noun}] {link} [{item}]", "[one {noun} {link} {item}]"),
]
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
    HELD_OUT,
    "{} caught my eye.",
]


class Writer:
    """Makes the random choices of wording for one photo."""

    def __init__(self, chance: random.Random, held_out: bool) -> None:
        self.chance, self.held_out = chance, held_out

    def pick(self, wordings: Sequence[str]) -> str:
        cut = wordings.index(HELD_OUT)
        return self.chance.choice(wordings[cut + 1 :] if self.held_out else wordings[:cut])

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
