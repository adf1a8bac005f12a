"""What the page holds about one photo. The browser edits it, and sends it whole."""

import re
from collections.abc import Collection
from difflib import SequenceMatcher
from typing import Self

from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt, model_validator

from grounding.io import limits
from grounding.prediction.answers import PRESENT, GroundedPhrase, numbered
from grounding.structures.boxes import Box, enclosing, has_area
from grounding.structures.records import Span


class Mark(BaseModel):
    """A box in pixels. `label` is a class's id, or in a sentence a phrase's number. Only the model's have a `score`.

    An imported one keeps its `record`, so that an export has the fields that the page does not use.
    """

    label: NonNegativeInt
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    score: FiniteFloat | None = None
    record: str = ""

    @model_validator(mode="after")
    def _has_area(self) -> Self:
        if not has_area(self.box):
            raise ValueError("a box must have some area")
        return self


class Words(BaseModel):
    text: str
    span: Span
    head: str
    present: FiniteFloat
    entity: NonNegativeInt | None = None


class Sentence(BaseModel):
    """A phrase with no box is not in the photo.

    Attributes:
        pinned: the numbers of the phrases that a person has fixed.
        same, different: pairs of phrases that a person has said name one thing, or do not.
        stale: something has changed since the phrases were answered. A new caption has no phrases yet.
        replaces: for a new caption, the sentence that it corrects.
    """

    caption: str = Field(max_length=limits.CAPTION_CHARACTERS)
    phrases: list[Words] = []
    boxes: list[Mark] = []
    pinned: list[int] = []
    same: list[tuple[int, int]] = []
    different: list[tuple[int, int]] = []
    stale: bool = False
    replaces: "Sentence | None" = None

    def boxes_of(self, phrase: int) -> list[Box]:
        return [mark.box for mark in self.boxes if mark.label == phrase]

    @property
    def pins(self) -> dict[int, Box | None]:
        return {phrase: enclosing(boxes) if (boxes := self.boxes_of(phrase)) else None for phrase in self.pinned}

    @property
    def marked(self) -> str:
        """The caption with its phrases in brackets."""
        text = re.sub(r"[][]", " ", self.caption)
        for start, end in sorted((one.span for one in self.phrases), reverse=True):
            text = f"{text[:start]}[{text[start:end]}]{text[end:]}"
        return text

    @classmethod
    def of(cls, caption: str, phrases: list[GroundedPhrase]) -> "Sentence":
        """The page shows an entity once, so each mention gets the boxes of the first."""
        phrases = numbered(phrases)
        first = {one.entity: one for one in reversed(phrases)}
        marks = [
            Mark(label=number, box=box, score=probability)
            for number, phrase in enumerate(first[one.entity] for one in phrases)
            for box, probability in phrase.instances
            if phrase.present >= PRESENT and has_area(box)
        ]
        words = [Words.model_validate(one, from_attributes=True) for one in phrases]
        return cls(caption=caption, phrases=words, boxes=marks)

    def with_work_of(self, earlier: "Sentence") -> "Sentence":
        """With what a person had fixed of the phrases that a corrected caption still has."""
        old, new = ([one.text for one in own.phrases] for own in (earlier, self))
        rows = {
            before: after
            for kind, first, last, start, end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
            if last - first == end - start and (kind == "equal" or _are_alike(old[first:last], new[start:end]))
            for before, after in zip(range(first, last), range(start, end), strict=True)
        }
        pinned = [number for number in earlier.pinned if number in rows]
        fields: dict[str, list] = {
            "pinned": [rows[number] for number in pinned],
            "boxes": [
                one.model_copy(update={"label": rows[one.label]}) for one in earlier.boxes if one.label in pinned
            ],
        }
        for name, pairs in (("same", earlier.same), ("different", earlier.different)):
            fields[name] = [(rows[one], rows[other]) for one, other in pairs if one in rows and other in rows]
        return self.model_copy(update=fields)


def _are_alike(old: list[str], new: list[str]) -> bool:
    """As they are when a typing error has been mended."""
    return SequenceMatcher(None, " ".join(old), " ".join(new)).ratio() > 0.75


class Document(BaseModel):
    """The boxes of a photo's classes, and its sentences.

    Attributes:
        classes: the ids of those that the photo has been searched for. Once it is confirmed, they are checked.
        suggested: for each class whose boxes nobody has touched, the generation of the model that gave them.
        record: as a box's, for a photo that was imported.
    """

    boxes: list[Mark] = []
    sentences: list[Sentence] = []
    classes: list[int] = []
    suggested: dict[int, str] = {}
    record: str = ""

    def confirmed_over(self, earlier: "Document | None", seen: Collection[str] | None) -> "Document":
        """What confirming it makes of the `earlier` confirmed one. Only the sentences that were `seen` change."""
        before = {one.caption: one for one in earlier.sentences} if earlier else {}
        before |= {
            one.caption: before[one.replaces.caption]
            for one in self.sentences
            if one.replaces and one.replaces.caption in before
        }
        is_seen = [seen is None or (one.caption in seen and not one.stale) for one in self.sentences]
        sentences = (one if own else before.get(one.caption) for one, own in zip(self.sentences, is_seen, strict=True))
        return self.model_copy(update={"sentences": list(filter(None, sentences)), "suggested": {}})


class Kept(BaseModel):
    """An imported box that is not edited, and is exported as it came: a region to ignore, or a box with no area."""

    label: NonNegativeInt
    box: Box
    ignored: bool
    is_crowd: bool
    record: str = ""
