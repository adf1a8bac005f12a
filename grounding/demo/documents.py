"""What the page holds about one photo. The browser edits it, and sends it whole."""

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


class Sentence(BaseModel):
    """A phrase with no box is not in the photo. `pinned` numbers those that a person has fixed."""

    caption: str = Field(max_length=limits.CAPTION_CHARACTERS)
    phrases: list[Words] = []
    boxes: list[Mark] = []
    pinned: list[int] = []

    def boxes_of(self, phrase: int) -> list[Box]:
        return [mark.box for mark in self.boxes if mark.label == phrase]

    @property
    def pins(self) -> dict[int, Box | None]:
        return {phrase: enclosing(boxes) if (boxes := self.boxes_of(phrase)) else None for phrase in self.pinned}

    @classmethod
    def of(cls, caption: str, phrases: list[GroundedPhrase]) -> "Sentence":
        marks = [
            Mark(label=number, box=box, score=probability)
            for number, phrase in enumerate(phrases)
            for box, probability in phrase.instances
            if phrase.present >= PRESENT and has_area(box)
        ]
        words = [Words(text=one.text, span=one.span, head=one.head, present=one.present) for one in phrases]
        return cls(caption=caption, phrases=words, boxes=marks)


class Document(BaseModel):
    """`classes` has the ids of those that the photo has been searched for. Once it is confirmed, they are checked."""

    boxes: list[Mark] = []
    sentences: list[Sentence] = []
    classes: list[int] = []
