"""Labels. A label is a class and not a sentence: a photo shows any number of things of it."""

from collections.abc import Collection
from typing import NamedTuple

from grounding.structures.boxes import Box
from grounding.structures.records import Caption, Photo, Phrase


class Detection(NamedTuple):
    """One thing that was found: its label exactly as given, its box in pixels, and the chance that it is right."""

    label: str
    box: Box
    score: float


class Thing(NamedTuple):
    """One gold box.

    Attributes:
        ignored: a crowd, or a thing marked difficult. What is found there is neither right nor wrong.
        area: that of its mask, where the data gives one. COCO sorts things into sizes by it.
    """

    label: str
    box: Box
    ignored: bool = False
    area: float | None = None


class LabelledPhoto(NamedTuple):
    """`things` has every thing of the `checked` classes. Of any other class nothing is known."""

    id: str
    file: str
    width: float
    height: float
    things: tuple[Thing, ...]
    checked: Collection[str]

    def as_photo(self) -> Photo:
        """With a caption for each class that it shows, whose one phrase has that class as its type."""
        boxes: dict[str, list[Box]] = {}
        for thing in self.things:
            if not thing.ignored:
                boxes.setdefault(thing.label, []).append(thing.box)
        captions = (
            Caption(number, label, (Phrase((0, len(label)), tuple(own), (label,)),))
            for number, (label, own) in enumerate(boxes.items())
        )
        return Photo(self.id, self.file, self.width, self.height, tuple(captions))

    @classmethod
    def of(cls, photo: Photo) -> "LabelledPhoto":
        """From a photo whose phrases are labels."""
        named = [(text, one) for text, one in zip(photo.phrase_texts, photo.phrases, strict=True) if one.scored]
        things = dict.fromkeys(Thing(text, box) for text, one in named for box in one.boxes)
        return cls(*photo[:4], tuple(things), dict.fromkeys(text for text, _ in named))
