"""What a prediction returns."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from grounding.structures.boxes import Box
from grounding.structures.records import Span
from grounding.text.english import DETERMINERS

PRESENT = 0.5
ALTERNATIVES = 4


@dataclass(frozen=True)
class Alternative:
    box: Box
    probability: float


class Instance(NamedTuple):
    box: Box
    probability: float


@dataclass(frozen=True)
class GroundedPhrase:
    """A phrase and where it is.

    Attributes:
        span: [start, end) in the caption as it was given, brackets included. For a list of labels, in its own label.
        box: x1, y1, x2, y2 in the pixels of the upright photo, around all of the instances.
        probability: the marginal of this box, summed over the near-duplicate candidates that it stands for.
        head: the noun that it is about: "dog", for "his brown dog". A pronoun has its antecedent's.
        present: the probability that the photo shows the phrase as described. The other probabilities assume so.
        instances: each thing that it names, surest first. There is always at least one.
        is_label: it stood alone or in a list, and not inside a sentence.
        is_class: it is a label that means every thing of its kind. Its probabilities are then the scores of `detect`,
            and `present` is 0.5 where the best of them is at the threshold.
        entity: the phrases of a caption that name one thing share this number, their boxes and `present`.
    """

    text: str
    span: Span
    box: Box
    probability: float
    alternatives: list[Alternative]
    head: str = ""
    present: float = 1.0
    instances: list[Instance] = field(default_factory=list)
    is_label: bool = False
    is_class: bool = False
    entity: int | None = None

    @property
    def category(self) -> str:
        """Its class in a label file: a class as typed, another lone phrase less its article, or a phrase's head."""
        if self.is_class:
            return self.text
        words = self.text.lower().split()
        return " ".join(words[words[0] in DETERMINERS and len(words) > 1 :]) if self.is_label else self.head

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self) | {"instances": [instance._asdict() for instance in self.instances]}
        return {name: value for name, value in fields.items() if name not in ("is_label", "is_class")}


def numbered(phrases: Iterable[GroundedPhrase]) -> list[GroundedPhrase]:
    """With the entities counted from 0, in the order of their first mentions. A phrase with none is one of its own."""
    numbers: dict[object, int] = {}
    return [
        replace(one, entity=numbers.setdefault(object() if one.entity is None else one.entity, len(numbers)))
        for one in phrases
    ]


def first_mentions(phrases: Iterable[GroundedPhrase]) -> list[GroundedPhrase]:
    """One phrase for each entity."""
    first: dict[object, GroundedPhrase] = {}
    for one in numbered(phrases):
        first.setdefault(one.entity, one)
    return list(first.values())
