"""From the answers about a photo to what label files hold of it."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from grounding.data.sets.writing import WrittenBox, WrittenPhoto
from grounding.io.files import relative
from grounding.prediction.answers import GroundedPhrase, first_mentions
from grounding.structures.boxes import has_area, iou, stacked
from grounding.structures.objects import SAME_OBJECT, Annotation, Detection, one_class_each


class Question(NamedTuple):
    """A caption and its phrases in their typed order. One that the photo does not show has no instances."""

    caption: str | Sequence[str]
    phrases: Sequence[GroundedPhrase]

    @classmethod
    def of(cls, caption: Any, phrases: Sequence[GroundedPhrase], present: float, one_class: bool = True) -> "Question":
        """Less the phrases below `present`, boxes with no area, and with `one_class` an object's lesser classes."""
        objects = [
            Detection(one.text, box, score)
            for one in phrases
            if one.present >= present
            for box, score in one.instances
            if has_area(box)
        ]
        classes = {one.text for one in phrases if one.is_class and one_class}
        kept = {*one_class_each([one for one in objects if one.label in classes])}
        kept |= {one for one in objects if one.label not in classes}

        def shown(one: GroundedPhrase) -> GroundedPhrase:
            instances = [own for own in one.instances if (one.text, *own) in kept and one.present >= present]
            return replace(one, instances=instances, present=one.present if instances else 0.0)

        return cls(caption, list(map(shown, phrases)))


class Labelled(NamedTuple):
    """A photo and all that was asked of it. `name` is its path in the label files, and `number` any lasting id."""

    path: Path
    name: str
    size: tuple[int, int]
    questions: Sequence[Question]
    number: int | None = None

    @property
    def phrases(self) -> list[GroundedPhrase]:
        return [phrase for question in self.questions for phrase in question.phrases]

    def written(self) -> WrittenPhoto:
        """An entity gives one annotation under its first name, as does an object that two captions name alike."""
        boxes: list[WrittenBox] = []
        for phrase in (one for question in self.questions for one in first_mentions(question.phrases)):
            earlier = [one.annotation.box for one in boxes if one.annotation.label == phrase.category]
            boxes += [
                WrittenBox(
                    Annotation(phrase.category, box),
                    round(score * (1 if phrase.is_class else phrase.present), 4),
                    phrase.text,
                )
                for box, score in phrase.instances
                if not earlier or iou(stacked([[box]]), stacked([earlier])).max() < SAME_OBJECT
            ]
        return WrittenPhoto(self.name, self.size, boxes, self.number)


def distinct_stems(paths: Iterable[PurePath]) -> list[str]:
    """A file name for each, less its suffix, that no other has on any file system."""
    taken, repeats = dict[str, str](), Counter[str]()
    for path in paths:
        stem = base = re.sub(r'[<>:"\\|?*\x00-\x1f]', "_", path.stem)[:100]
        while stem.lower() in taken:
            repeats[base.lower()] += 1
            stem = f"{base}-{repeats[base.lower()] + 1}"
        taken[stem.lower()] = stem
    return list(taken.values())


def jsonl_text(photos: Iterable[Labelled], folder: Path, mark_absent: bool = False) -> Iterator[str]:
    """What `data=jsonl` trains on, with image paths relative to `folder`. A label gets a line to itself."""
    for photo in photos:
        image = relative(photo.path.resolve(), folder.resolve())
        captions: list[tuple[str, list[dict[str, Any]]]] = []
        for caption, phrases in photo.questions:
            fields: list[tuple[GroundedPhrase, dict[str, Any]]] = [
                (one, {"boxes": [box for box, _ in one.instances]} if one.instances else {"absent": True})
                for one in phrases
                if one.instances or mark_absent
            ]
            captions += [(one.text, [{"span": (0, len(one.text)), **own}]) for one, own in fields if one.is_label]
            if in_sentence := [{"span": one.span, **own} for one, own in fields if not one.is_label]:
                captions.append((re.sub(r"[\[\]]", " ", str(caption)), in_sentence))
        size = dict(zip(("width", "height"), photo.size, strict=True))
        # A label that stands in two lists is one example.
        yield from dict.fromkeys(
            json.dumps({"image": image, **size, "caption": text, "phrases": own}) + "\n" for text, own in captions
        )
