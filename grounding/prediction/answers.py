"""What a prediction returns."""

from dataclasses import asdict, dataclass, field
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
        head: the noun that it is about: "dog", for "his brown dog".
        present: the probability that the photo shows the phrase as described. The other probabilities assume so.
        instances: each thing that it names, surest first. There is always at least one.
        is_label: it stood alone or in a list, and not inside a sentence.
        is_class: it is a label that means every thing of its kind. Its probabilities are then the scores of `detect`,
            and `present` is 0.5 where the best of them is at the threshold.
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
