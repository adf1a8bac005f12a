"""What the page holds about one photo. The browser edits it, and sends it whole."""

import re
from collections.abc import Collection
from typing import Self

from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt, model_validator

from grounding.io import limits
from grounding.prediction.answers import PRESENT, GroundedPhrase
from grounding.structures.boxes import Box, enclosing, has_area
from grounding.structures.records import Span


class Mark(BaseModel):
    """A box in pixels. `label` is a class's id, or in a sentence a phrase's number. Only the model's have a `score`."""

    label: NonNegativeInt
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    score: FiniteFloat | None = None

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
        stale: the pins have changed since the other phrases were answered.
    """

    caption: str = Field(max_length=limits.CAPTION_CHARACTERS)
    phrases: list[Words] = []
    boxes: list[Mark] = []
    pinned: list[int] = []
    stale: bool = False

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
        marks = [
            Mark(label=number, box=box, score=probability)
            for number, phrase in enumerate(phrases)
            for box, probability in phrase.instances
            if phrase.present >= PRESENT and has_area(box)
        ]
        words = [Words.model_validate(one, from_attributes=True) for one in phrases]
        return cls(caption=caption, phrases=words, boxes=marks)


class Document(BaseModel):
    """`classes` has the ids of those that the photo has been searched for. Once it is confirmed, they are checked."""

    boxes: list[Mark] = []
    sentences: list[Sentence] = []
    classes: list[int] = []

    def confirmed_over(self, earlier: "Document | None", seen: Collection[str] | None) -> "Document":
        """What confirming it makes of the `earlier` confirmed one. Only the sentences that were `seen` change."""
        before = {one.caption: one for one in earlier.sentences} if earlier else {}
        is_seen = [seen is None or (one.caption in seen and not one.stale) for one in self.sentences]
        sentences = (one if own else before.get(one.caption) for one, own in zip(self.sentences, is_seen, strict=True))
        return self.model_copy(update={"sentences": list(filter(None, sentences))})


class Kept(BaseModel):
    """An imported box that is not edited, and is exported as it came: a region to ignore, or a box with no area."""

    label: NonNegativeInt
    box: Box
    ignored: bool
    is_crowd: bool
