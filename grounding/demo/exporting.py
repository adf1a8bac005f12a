"""The label files of a project. They hold what was confirmed, and nothing else."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from grounding.demo.documents import Document, Sentence
from grounding.demo.project import Class, Project, StoredPhoto
from grounding.errors import GroundingError
from grounding.io.own_files import OwnFiles
from grounding.prediction.answers import GroundedPhrase, Instance
from grounding.prediction.exports import Labelled, Question, coco_text, jsonl_text
from grounding.prediction.outputs import Outputs
from grounding.structures.boxes import Box, has_area
from grounding.structures.records import Span

LABEL_FILES = ("coco.json", "train.jsonl", "val.jsonl")


def _phrase(text: str, span: Span, head: str, boxes: Sequence[Box], photo: StoredPhoto) -> GroundedPhrase:
    inside = [(max(x1, 0), max(y1, 0), min(x2, photo.width), min(y2, photo.height)) for x1, y1, x2, y2 in boxes]
    instances = [Instance(box, 1.0) for box in inside if has_area(box)]
    return GroundedPhrase(text, span, (0, 0, 0, 0), 1.0, [], head, float(bool(instances)), instances)


def _labels(photo: StoredPhoto, document: Document, classes: Sequence[Class]) -> Question:
    checked = [one for one in classes if one.id in document.classes]
    boxes = ([mark.box for mark in document.boxes if mark.label == one.id] for one in checked)
    phrases = (_phrase(one.name, (0, len(one.name)), "", own, photo) for one, own in zip(checked, boxes, strict=True))
    return Question([one.name for one in checked], [replace(one, is_label=True, is_class=True) for one in phrases])


def _sentence(photo: StoredPhoto, sentence: Sentence) -> Question:
    phrases = enumerate(sentence.phrases)
    return Question(
        sentence.caption, [_phrase(one.text, one.span, one.head, sentence.boxes_of(n), photo) for n, one in phrases]
    )


class Snapshot:
    """The confirmed labels at one moment.

    COCO and YOLO take a missing box for background. So they get only the photos that were checked for every class,
    and the phrases of sentences only in a project that has no classes.
    """

    def __init__(self, project: Project) -> None:
        # Read first, so that a change which comes in meanwhile is exported again.
        self.version, self.project = project.version, project
        self.classes, self.every, self.whole, self.val = project.classes(), list[Labelled](), list[Labelled](), set()
        for photo in project.confirmed():
            assert photo.confirmed is not None
            labels = _labels(photo, photo.confirmed, self.classes)
            sentences = [_sentence(photo, one) for one in photo.confirmed.sentences]
            size = (photo.width, photo.height)
            self.every.append(
                Labelled(project.path(photo), f"photos/{photo.name}", size, [labels, *sentences], photo.id)
            )
            if len(labels.phrases) == len(self.classes):
                self.whole.append(self.every[-1]._replace(questions=[labels] if self.classes else sentences))
            self.val |= {photo.id} if photo.is_val else set()

    def _heads(self) -> dict[str, int]:
        """The classes of a project that has only sentences. Each keeps the number that it first got."""
        phrases = (one for photo in self.whole for question in photo.questions for one in question.phrases)
        heads = list(dict.fromkeys([*self.project.fact("heads", []), *(one.category for one in phrases)]))
        self.project.note("heads", heads)
        return {head: number for number, head in enumerate(heads)}

    def write_label_files(self) -> None:
        """Until a photo is held out, val repeats train, since a run on sentences needs one."""
        folder = self.project.folder
        train, val = ([one for one in self.every if (one.number in self.val) == side] for side in (False, True))
        contents = (
            coco_text(lambda: self.whole, {one.name: one.id - 1 for one in self.classes} or self._heads()),
            jsonl_text(train or val, folder, mark_absent=True),
            jsonl_text(val or train, folder, mark_absent=True),
        )
        own, refusals = OwnFiles(folder), []
        for name, content in zip(LABEL_FILES, contents, strict=True):
            try:
                own.write(folder / name, content)
            except GroundingError as error:
                refusals.append(error)
        if refusals:
            raise refusals[0]
        self.project.note("exported", self.version)

    def write_folder(self, kind: str) -> Path:
        """`kind` is "yolo" or "pictures"."""
        if not (photos := [one for one in self.whole if one.questions]):
            raise GroundingError("No photo has been confirmed for every class yet.")
        folder = self.project.folder / kind
        yolo, pictures = (folder, None) if kind == "yolo" else (None, folder)
        outputs = Outputs([one.path for one in photos], None, yolo, None, pictures)
        outputs.check()
        for number, photo in enumerate(photos):
            outputs.write_photo(number, photo)
        outputs.write_labels(lambda: photos, {one.path for one in photos if one.number in self.val})
        return folder
