"""From the answers about a photo to what label files hold of it."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from PIL import Image

from grounding.data.sets.writing import WrittenBox, WrittenPhoto
from grounding.io.files import relative
from grounding.prediction.answers import GroundedPhrase, Instance, first_mentions, numbered
from grounding.prediction.picture import draw
from grounding.structures.boxes import has_area, iou, stacked
from grounding.structures.objects import SAME_OBJECT, Annotation, Detection, one_class_each
from grounding.text.markup import BREAK, plain_text


class Question(NamedTuple):
    """A caption and its phrases in their typed order. One that the photo does not show has no instances."""

    caption: str | Sequence[str]
    phrases: Sequence[GroundedPhrase]
    id: Any = None

    def identity(self, key: str) -> dict[str, Any]:
        return {} if self.id is None else {key: self.id}

    def drawn(self, path: Path) -> Image.Image:
        return draw(path, self.caption, self.phrases, present=1e-9)

    @classmethod
    def of(
        cls, caption: Any, phrases: Sequence[GroundedPhrase], present: float, one_class: bool = True, id: Any = None
    ) -> "Question":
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

        return cls(caption, list(map(shown, phrases)), id)


def score_of(phrase: GroundedPhrase, instance: Instance) -> float:
    """The probability that the thing is there, and in that box."""
    return round(instance.probability * (1 if phrase.is_class else phrase.present), 4)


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
        for question in self.questions:
            for phrase in (one for one in first_mentions(question.phrases) if one.category):
                earlier = [one.annotation.box for one in boxes if one.annotation.label == phrase.category]
                more = {"phrase": phrase.text, "entity": phrase.entity, **question.identity("request_id")}
                boxes += [
                    WrittenBox(Annotation(phrase.category, one.box), score_of(phrase, one), more, one.segmentation)
                    for one in phrase.instances
                    if not earlier or iou(stacked([[one.box]]), stacked([earlier])).max() < SAME_OBJECT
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


def plain_caption(typed: str) -> str:
    """As the model read it, so that training on it reads the same. The spans are those of the typed text."""
    return re.sub(r"[\[\]]", " ", plain_text(typed)).replace(BREAK, "\n")


def jsonl_text(photos: Iterable[Labelled], folder: Path, mark_absent: bool = False) -> Iterator[str]:
    """What `data=jsonl` trains on, with image paths relative to `folder`. A label gets a line to itself."""
    for photo in photos:
        image = relative(photo.path.resolve(), folder.resolve())
        fields = {"image": image, "width": photo.size[0], "height": photo.size[1]}
        lines = (
            json.dumps(question.identity("id") | fields | {"caption": text, "phrases": phrases}) + "\n"
            for question in photo.questions
            for text, phrases in _captions(question, mark_absent)
        )
        # A label that stands in two lists is one example.
        yield from dict.fromkeys(lines)


def _captions(question: Question, mark_absent: bool) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    in_sentence = []
    for phrase in numbered(question.phrases):
        boxes, scores = [one.box for one in phrase.instances], [score_of(phrase, one) for one in phrase.instances]
        fields: dict[str, Any] = {"boxes": boxes, "scores": scores} if boxes else {"absent": True}
        if not (boxes or mark_absent):
            continue
        if phrase.is_label:
            yield phrase.text, [{"span": (0, len(phrase.text)), **fields}]
        else:
            in_sentence.append({"span": phrase.span, **fields, "entity": phrase.entity})
    if in_sentence:
        yield plain_caption(str(question.caption)), in_sentence
