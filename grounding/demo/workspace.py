"""A folder of photos, the questions asked of them, and their corrections. Every change is written at once."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from grounding.errors import GroundingError, check_format_version
from grounding.io.files import exclusively, read_json, validated, write_whole
from grounding.io.images import SUFFIXES, read_image, read_size
from grounding.prediction import exports
from grounding.prediction.answers import PRESENT, GroundedPhrase, Instance
from grounding.prediction.predictor import Predictor
from grounding.structures.boxes import Box, enclosing

FORMAT_VERSION = 1
_VAL_EVERY = 5


class Correction(BaseModel):
    """A phrase's boxes as a person gave them. None at all means that the photo does not show it."""

    phrase: int
    boxes: list[Box]


class Question(BaseModel):
    """`phrases` is the answer as it was last shown, so that saved labels do not change with the model."""

    caption: str
    phrases: list[GroundedPhrase] = []
    corrections: list[Correction] = []
    saved: bool = False

    @property
    def corrected(self) -> dict[int, list[Box]]:
        return {correction.phrase: correction.boxes for correction in self.corrections}

    @property
    def pins(self) -> dict[int, Box | None]:
        return {phrase: enclosing(boxes) if boxes else None for phrase, boxes in self.corrected.items()}

    def take_labels(self, other: "Question") -> None:
        """A label has one answer in a photo, whichever list it stands in. This takes those of `other`."""
        theirs = {phrase.text.lower(): index for index, phrase in enumerate(other.phrases) if phrase.is_label}
        for index, phrase in enumerate(self.phrases):
            if phrase.is_label and (twin := theirs.get(phrase.text.lower())) is not None:
                self.phrases[index] = dataclasses.replace(other.phrases[twin], text=phrase.text, span=phrase.span)
                self.corrections = [
                    *(one for one in self.corrections if one.phrase != index),
                    *(Correction(phrase=index, boxes=one.boxes) for one in other.corrections if one.phrase == twin),
                ]


class _Stored(BaseModel):
    format_version: int = FORMAT_VERSION
    # By photo, with the question in view last.
    questions: dict[str, list[Question]] = {}


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder, self._file, self._photos = folder, folder / "answers.json", folder / "photos"
        content = read_json(self._file) if self._file.is_file() else {"format_version": FORMAT_VERSION}
        check_format_version(
            content.get("format_version") if isinstance(content, dict) else None, FORMAT_VERSION, self._file
        )
        self._stored = validated(_Stored, content, self._file)
        self.label_files = [folder / name for name in ("coco.json", "train.jsonl", "val.jsonl")]
        if not self._file.is_file() and (others := [path for path in self.label_files if path.exists()]):
            raise GroundingError(
                f"{others[0]} was not written by this page, and saving would replace it. Use another --folder."
            )

    @property
    def names(self) -> list[str]:
        return sorted(path.name for path in self._photos.glob("[!.]*") if path.suffix.lower() in SUFFIXES)

    def path(self, name: str | None) -> Path:
        if name not in self.names:
            raise GroundingError("Add or choose a photo first.")
        return self._photos / str(name)

    def add(self, upload: Path) -> str:
        """Copy a photo in, under a name that no other has, unless it is already here."""
        try:
            read_image(content := upload.read_bytes())
        except GroundingError as error:
            raise GroundingError(str(error).replace("in memory", upload.name)) from None
        present = [self._photos / name for name in self.names]
        for path in present:
            if path.stat().st_size == len(content) and path.read_bytes() == content:
                return path.name
        stem = exports.distinct_stems([*present, upload])[-1].lstrip(".") or "photo"
        # Pillow goes by a file's content, so any known suffix serves.
        name = stem + (upload.suffix if upload.suffix.lower() in SUFFIXES else ".jpg")
        write_whole(self._photos / name, content)
        return name

    def question(self, name: str | None) -> Question | None:
        return next(reversed(self._stored.questions.get(str(name), [])), None)

    def saved(self, name: str) -> list[Question]:
        return [question for question in self._stored.questions.get(name, []) if question.saved]

    def ask(self, name: str | None, caption: str, predictor: Predictor) -> bool:
        """What was saved or corrected comes back as it was, and the model answers the rest. True if any came back."""
        path, earlier = self.path(name), self._stored.questions.get(str(name), [])
        kept = [one for one in earlier if one.saved or one.corrections]
        fresh = None
        if (asked := next((one for one in kept if one.caption == caption), None)) is None:
            fresh = predictor.predict(path, caption)
            asked = Question(caption=caption, phrases=list(fresh))
            for saved in self.saved(str(name)):
                asked.take_labels(saved)
        self._stored.questions[str(name)] = [*(one for one in kept if one is not asked), asked]
        self._write()
        return asked.phrases != fresh

    def correct(self, name: str, corrections: Sequence[Correction], predictor: Predictor) -> None:
        """Answer the question in view again, with these corrections in place of its own."""
        question = self._asked(name).model_copy(update={"corrections": list(corrections)})
        phrases = predictor.predict(self.path(name), question.caption, question.pins)
        if [phrase.span for phrase in phrases] != [phrase.span for phrase in question.phrases]:
            raise GroundingError(
                "This caption's phrases were found by another chunker. Mark them in [brackets] and ask again."
            )
        for index, boxes in question.corrected.items():
            if boxes:
                phrases[index] = dataclasses.replace(phrases[index], instances=[Instance(box, 1.0) for box in boxes])
        # Labels are independent, so those that no correction touches stay as they were shown.
        touched = {*question.corrected, *self._asked(name).corrected}
        question.phrases = [
            shown if shown.is_label and index not in touched else new
            for index, (shown, new) in enumerate(zip(question.phrases, phrases, strict=True))
        ]
        self._stored.questions[name][-1] = question
        self._share_labels(name)
        self._write(labels=question.saved)

    def set_saved(self, name: str | None, saved: bool) -> None:
        self._asked(name).saved = saved
        self._share_labels(str(name))
        self._write(labels=True)

    def _share_labels(self, name: str) -> None:
        if (latest := self._asked(name)).saved:
            for earlier in self.saved(name)[:-1]:
                earlier.take_labels(latest)

    def _asked(self, name: str | None) -> Question:
        if (question := self.question(name)) is None or not question.phrases:
            raise GroundingError("Type a caption or some labels first.")
        return question

    def _write(self, labels: bool = False) -> None:
        write_whole(self._file, self._stored.model_dump_json())
        if labels:
            self._write_labels()

    def _write_labels(self) -> None:
        """Every fifth photo that has a box is held out as val. A single photo has to serve as both."""
        photos = [
            exports.Labelled(
                path,
                f"photos/{name}",
                read_size(path),
                [exports.Question.of(one.caption, one.phrases, PRESENT) for one in saved],
            )
            for name in self.names
            if (saved := self.saved(name)) and (path := self._photos / name)
        ]
        boxed = [one.name for one in photos if any(own.instances for _, phrases in one.questions for own in phrases)]
        held_out = boxed[_VAL_EVERY - 1 :: _VAL_EVERY] or boxed[-1:]
        coco, train, val = self.label_files
        write_whole(coco, "".join(exports.coco_text(lambda: photos)))
        for path, is_val in ((train, False), (val, True)):
            own = [one for one in photos if (one.name in held_out) == is_val or (len(boxed) == 1 and not is_val)]
            write_whole(path, "".join(exports.jsonl_text(own, self.folder, mark_absent=True)))


@contextmanager
def opened(folder: Path) -> Iterator[Workspace]:
    """Two pages on one folder would overwrite each other's work."""
    with exclusively(folder):
        yield Workspace(folder)
