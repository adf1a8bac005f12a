"""The model's part: suggesting boxes, answering sentences, and learning from what has been confirmed."""

import copy
import tempfile
import threading
import warnings
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from grounding.demo.documents import Mark, Sentence
from grounding.demo.project import Class, Project, StoredPhoto
from grounding.errors import GroundingError
from grounding.io.own_files import write_own
from grounding.prediction.examples import Example
from grounding.prediction.predictor import Predictor
from grounding.structures.boxes import has_area

MODEL = "model.safetensors"
# These bound the work after each photo, whatever the size of the project.
_LATEST_TO_LEARN_FROM, _AHEAD = 100, 24
_DOUBTFUL_FROM = 0.05


class Assistant:
    """`learn` and `look_ahead` are for one background thread. The rest may be called from any other meanwhile."""

    def __init__(self, project: Project, predictor: Predictor) -> None:
        self.project, self.predictor, self._pupil = project, predictor, copy.copy(predictor)
        self._lock = threading.Lock()
        self._suggested: LRUCache[object, list[Mark]] = LRUCache(4 * _AHEAD)
        # The project's version that `predictor` has learnt.
        self.version = -1 if project.version else 0
        self.generation = self._saved = 0

    def _key(self, photo: StoredPhoto, classes: list[Class]) -> object:
        return photo.id, self.generation, *classes

    def suggestions(self, photo: StoredPhoto, classes: list[Class]) -> list[Mark] | None:
        """If they are ready."""
        return self._suggested.get(self._key(photo, classes)) if classes else []

    def suggest(self, photo: StoredPhoto, classes: list[Class]) -> list[Mark]:
        with self._lock:
            if (marks := self.suggestions(photo, classes)) is not None:
                return marks
            ids, words = {one.name: one.id for one in classes}, {one.name: one.words or one.name for one in classes}
            key, predictor, path = self._key(photo, classes), self.predictor, self.project.path(photo)
            # Once scores are calibrated on these photos, a box saves work only if it is likelier right than wrong.
            is_calibrated = predictor.outcome is not None and predictor.outcome.after is not None
            found = predictor.detect(path, words, 0.5 if is_calibrated else None)
            marks = [Mark(label=ids[one.label], box=one.box, score=one.score) for one in found if has_area(one.box)]
            self._suggested[key] = marks
            scores = [one.score for one in predictor.detect(path, words, _DOUBTFUL_FROM)]
        # The mean chance that a box which is worth weighing gets the wrong verdict. Finding nothing is no certainty.
        self.project.set_doubt(
            photo.id, sum(min(score, 1 - score) for score in scores) / len(scores) if scores else 0.25
        )
        return marks

    def look_ahead(self) -> bool:
        """Suggest boxes for one of the next photos. False if they all have some."""
        classes = self.project.classes()
        for photo in self.project.listed("left", _AHEAD):
            if self.suggestions(photo, classes) is None:
                try:
                    self.suggest(photo, classes)
                except GroundingError:
                    # Its message is shown when the photo is opened.
                    self._suggested[self._key(photo, classes)] = []
                    self.project.set_doubt(photo.id, -2)
                return True
        return False

    def learn(self) -> bool:
        """From the starting model and all that is confirmed, so a mistake that was mended leaves no trace."""
        if (version := self.project.version) == self.version:
            return False
        self.version, classes = version, self.project.classes()
        examples: list[Example] = []
        for photo in self.project.confirmed(_LATEST_TO_LEARN_FROM):
            assert photo.confirmed is not None
            marks, checked = photo.confirmed.boxes, [one for one in classes if one.id in photo.confirmed.classes]
            boxes = {one.name: [mark.box for mark in marks if mark.label == one.id] for one in checked}
            examples += [(self.project.path(photo), boxes)] * bool(boxes)
        learnt = self._pupil
        if self._pupil.can_learn and any(any(boxes.values()) for _, boxes in examples):
            learnt = self._pupil.learn(examples, {one.name: one.words for one in classes}, quiet=True)
            assert learnt.outcome is not None
            history = [one for one in self.project.fact("history", []) if one["photos"] < len(examples)]
            latest = learnt.outcome._asdict() | {"photos": len(examples), "said": str(learnt.outcome)}
            self.project.note("history", [*history, latest])
        if learnt is not self._pupil or self.predictor.outcome:
            with self._lock:
                self.predictor, self.generation = copy.copy(learnt), self.generation + 1
        return True

    def save(self) -> None:
        """Write the model for the user to take away, if it has changed."""
        if (generation := self.generation) != self._saved:
            with tempfile.TemporaryDirectory() as folder:
                self.predictor.save(file := Path(folder) / MODEL)
                write_own(self.project.folder / MODEL, file.read_bytes())
            self._saved = generation

    def ground(self, photo: StoredPhoto, sentence: Sentence) -> tuple[Sentence, list[str]]:
        """The sentence with the phrases that are not pinned answered afresh, and any warnings."""
        with self._lock, warnings.catch_warnings(record=True, action="always", category=UserWarning) as warned:
            phrases = self.predictor.predict(self.project.path(photo), sentence.caption, sentence.pins)
        if not phrases:
            raise GroundingError("No phrase was found. Mark them, as in: [a man] feeds [his dog]")
        answered = Sentence.of(sentence.caption, phrases)
        if sentence.pinned and [one.span for one in answered.phrases] != [one.span for one in sentence.phrases]:
            raise GroundingError("Another chunker found this caption's phrases. Mark them in [brackets] and ask again.")
        answered.pinned = sentence.pinned
        answered.boxes = [mark for mark in answered.boxes if mark.label not in sentence.pinned]
        answered.boxes += [mark for mark in sentence.boxes if mark.label in sentence.pinned]
        return answered, [str(one.message) for one in warned if one.category is UserWarning]

    def explain(self, photo: StoredPhoto, sentence: Sentence) -> list[dict[str, Any]]:
        with self._lock:
            explanation = self.predictor.explain(self.project.path(photo), sentence.caption, sentence.pins)
        return [{"summary": one.summary, "contenders": one.shown()} for one in explanation.phrases]
