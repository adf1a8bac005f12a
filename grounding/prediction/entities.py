"""Numbering the entities of a passage, once each of its phrases has an answer."""

from collections.abc import Mapping, Sequence

from grounding.model.ranking import Ranking
from grounding.prediction.answers import PRESENT
from grounding.structures.boxes import HIT_IOU, Box, iou, stacked
from grounding.text.passages import Passage

# By the number of their phrase. None is for one that is absent.
Boxes = Mapping[int, Box | None]


def resolve(passage: Passage, rankings: Sequence[Ranking], pins: Boxes) -> list[int]:
    """Each phrase's entity, as the row of its first mention.

    A follower has its antecedent's. Any other mention joins an entity if the boxes agree and its words allow it.
    """
    boxes = stacked([[ranking.boxes[0] for ranking in rankings]])[0]
    overlaps = iou(boxes, boxes).tolist()
    entities: list[int] = []
    for row, (phrase, options) in enumerate(zip(passage.caption.phrases, passage.options, strict=True)):
        antecedent = phrase.mention.antecedent
        if antecedent is not None and phrase.is_presumed and rankings[row].boxes != rankings[antecedent].boxes:
            antecedent = None
        if antecedent is not None and (row not in pins or pins[row] == pins.get(antecedent)):
            entities.append(entities[antecedent])
            continue
        allowed = {entities[one] for one in options.allowed} - {entities[one] for one in options.ruled_out}
        agreeing = [
            first
            for first in sorted(allowed)
            if overlaps[row][first] >= HIT_IOU and _are_alike(rankings[row], rankings[first])
            if row not in pins or pins[row] == pins.get(first, pins[row])
        ]
        entities.append(max(agreeing, key=overlaps[row].__getitem__, default=row))
    return entities


def _are_alike(one: Ranking, other: Ranking) -> bool:
    """Both are there or neither is, and both name one thing or both several."""
    return (one.present >= PRESENT) == (other.present >= PRESENT) and bool(one.several) == bool(other.several)


def spread_pins(pins: Boxes, entities: Sequence[int]) -> dict[int, Box | None]:
    """A pin on one mention holds for the others of its entity, unless they have their own."""
    by_entity = {entities[row]: pins[row] for row in sorted(pins, reverse=True)}
    return {row: pins.get(row, by_entity[entity]) for row, entity in enumerate(entities) if entity in by_entity}
