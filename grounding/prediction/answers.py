"""What a prediction returns."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from grounding.model.ranking import Ranking
from grounding.structures.boxes import Box
from grounding.structures.records import Span
from grounding.text.english import DETERMINERS, class_of

PRESENT = 0.5
ALTERNATIVES = 4


@dataclass(frozen=True)
class Alternative:
    box: Box
    probability: float


class Instance(NamedTuple):
    box: Box
    probability: float

    @property
    def segmentation(self) -> dict[str, Any] | None:
        """Its mask as COCO's run lengths, if masks were asked for."""
        return getattr(self, "run_lengths", None)

    @property
    def mask(self) -> np.ndarray | None:
        """The same as booleans, of the photo's height and width."""
        from pycocotools import mask as coco_masks

        return None if self.segmentation is None else coco_masks.decode(self.segmentation).astype(bool)

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | ({"segmentation": self.segmentation} if self.segmentation else {})


class MaskedInstance(Instance):
    """It still unpacks as a box and a probability."""

    run_lengths: dict[str, Any] | None

    @classmethod
    def of(cls, instance: Instance, run_lengths: dict[str, Any] | None) -> "MaskedInstance":
        masked = cls(*instance)
        masked.run_lengths = run_lengths
        return masked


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
        entity: the phrases of a caption that name one thing share this number.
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

    @classmethod
    def of(cls, text: str, span: Span, ranking: Ranking, **fields: Any) -> "GroundedPhrase":
        """From a ranking in pixels."""
        best, *others = map(Alternative, ranking.boxes, ranking.probabilities)
        fields |= {"present": ranking.present, "instances": [Instance(*instance) for instance in ranking.instances]}
        return cls(text, span, best.box, best.probability, others[:ALTERNATIVES], **fields)

    @property
    def category(self) -> str:
        """Its class in a label file: a class as typed, another lone phrase less its article, or a phrase's noun.

        It is empty for a phrase such as "each", which has no noun.
        """
        if self.is_class:
            return self.text
        words = self.text.lower().split()
        return " ".join(words[words[0] in DETERMINERS and len(words) > 1 :]) if self.is_label else class_of(self.head)

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self) | {"instances": [instance.as_json() for instance in self.instances]}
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
