"""Drawing a wording from wordings.yaml, and filling it in."""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from grounding.structures.records import Caption, Phrase
from grounding.text.english import DETERMINERS, plural, with_article

SIDES = ("left", "right")
ORDINALS = {1: ("first", "1st"), 2: ("second", "2nd"), 3: ("third", "3rd"), 4: ("fourth", "4th")}


def read_wordings(path: Path) -> dict[str, Any]:
    return yaml.load(path.read_text(encoding="utf-8"), yaml.BaseLoader)


WORDINGS = read_wordings(Path(__file__).with_name("wordings.yaml"))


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

    def pick(self, wordings: Mapping[str, Sequence[str]]) -> str:
        return self.chance.choice(wordings["held_out" if self.held_out else "train"])

    def singling_out(self, way: str, part: str) -> str:
        """The "adjective" or the "tail" of a way such as "large", "left", "2 left" or "top left"."""
        level, _, side = way.rpartition(" ")
        if level.isdigit():
            ordinal, figure = ORDINALS[int(level)]
            return self.pick(WORDINGS["singling_out"]["ranked"][part]).format(ordinal=ordinal, figure=figure, side=side)
        kind = f"{level} corner" if level else "side" if side in SIDES else way
        return self.pick(WORDINGS["singling_out"][kind][part]).format(side=side)

    def description(self, relation: str, item: str, denied: bool = False) -> dict[str, str]:
        """The words that fill a template's link and item. `relation` is a key of the wordings' `links`."""
        link = self.pick(WORDINGS["links"][relation]["denied" if denied else "affirmed"])
        if link.endswith(" no"):
            item = bare(item)
            # Both "no [hat]" and "[no hat]" are marked in practice.
            if self.chance.random() < 0.4:
                link, item = link.removesuffix(" no"), f"no {item}"
        return {"link": link, "item": item, "bare_item": bare(item)}

    def caption(self, template: str, phrases: Sequence[Phrase], **words: str) -> Caption:
        """Fill a template whose brackets stand for the first of `phrases`, now and then inside a longer sentence."""
        if (draw := self.chance.random()) < 0.3 and template.startswith("["):
            template = self.pick(WORDINGS["requests" if draw < 0.15 else "statements"]).replace("{}", template)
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


def moved(phrase: Phrase, shift: int) -> Phrase:
    return phrase._replace(span=(phrase.span[0] + shift, phrase.span[1] + shift))
