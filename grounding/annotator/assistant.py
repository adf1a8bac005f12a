"""The model's part: suggesting boxes, answering sentences, and learning from what has been confirmed."""

import threading
import warnings
from typing import Any

from cachetools import LRUCache

from grounding.annotator.documents import Mark, Sentence
from grounding.annotator.exporting import annotated
from grounding.annotator.project import Class, Project, StoredPhoto
from grounding.api import Predictor
from grounding.detection.detector import Detector
from grounding.errors import GroundingError
from grounding.io.own_files import PAGE, write_own
from grounding.runs.checkpoint import exported
from grounding.structures.boxes import has_area

MODEL = "model.safetensors"
# These bound the work after each photo, whatever the size of the project.
_LATEST_TO_LEARN_FROM, _AHEAD = 100, 24
_DOUBTFUL_FROM = 0.05
# Once scores are calibrated on these photos, a box saves work only if it is likelier right than wrong.
_WORTH_KEEPING = 0.5


class Assistant:
    """`learn` and `look_ahead` are for one background thread. The rest may be called from any other meanwhile."""

    def __init__(self, project: Project, predictor: Predictor) -> None:
        self.project, self.predictor, self._lock = project, predictor, threading.Lock()
        # It has its own memory of photos, so that it can learn while the predictor answers.
        self._start = Detector(predictor.detector.model.afresh(), effort=predictor.effort)
        self._suggested: LRUCache[object, list[Mark]] = LRUCache(4 * _AHEAD)
        self._failed: LRUCache[object, bool] = LRUCache(4 * _AHEAD)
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
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                found = predictor.detect(path, words)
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
            if self.suggestions(photo, classes) is None and self._key(photo, classes) not in self._failed:
                try:
                    self.suggest(photo, classes)
                except GroundingError:
                    # Opening the photo tries again, and shows the message.
                    self._failed[self._key(photo, classes)] = True
                    self.project.set_doubt(photo.id, -2)
                return True
        return False

    def learn(self) -> bool:
        """From the starting model and all that is confirmed, so a mistake that was mended leaves no trace."""
        if (version := self.project.version) == self.version:
            return False
        self.version, classes = version, self.project.classes()
        photos = ((photo, annotated(photo, classes)) for photo in self.project.confirmed(_LATEST_TO_LEARN_FROM))
        examples, learnt, history = (
            [(self.project.path(photo), own) for photo, own in photos if own.checked],
            self._start,
            [],
        )
        if self.predictor.can_learn and any(own.annotations for _, own in examples):
            prompts = {one.name: one.words for one in classes if any(one.name in own.checked for _, own in examples)}
            learnt = self._start.learn_from(examples, prompts)
            assert learnt.outcome is not None
            fields = {"photos": len(examples), "said": str(learnt.outcome), "classes": [one.id for one in classes]}
            history = [one for one in self.history() if one["photos"] < len(examples)] + [
                learnt.outcome._asdict() | fields
            ]
            if learnt.outcome.after is not None:
                # The threshold goes into the model, so that predict.py keeps the boxes that the page shows.
                learnt = learnt.with_threshold(_WORTH_KEEPING)
        self.project.note("history", history)
        if learnt is not self._start or self.predictor.outcome:
            answering = Detector(learnt.model.afresh(), effort=learnt.effort)
            answering.outcome = learnt.outcome
            with self._lock:
                self.predictor, self.generation = self.predictor.with_detector(answering), self.generation + 1
        return True

    def history(self) -> list[dict[str, Any]]:
        """The outcome after each photo, less those that were scored on a class which has been removed since."""
        classes = {one.id for one in self.project.classes()}
        return [one for one in self.project.fact("history", []) if classes.issuperset(one.get("classes", ()))]

    def save(self) -> None:
        """Write the model for the user to take away, if it has changed."""
        if (generation := self.generation) != self._saved:
            path = self.project.folder / MODEL
            write_own(path, exported(self.predictor.detector.model.checkpoint, path), PAGE)
            self._saved = generation

    def _asked(self, sentence: Sentence) -> str:
        """A stored sentence keeps its phrases, even if this chunker would find others."""
        spans = [one.span for one in sentence.phrases]
        return sentence.marked if spans and spans != self.predictor.spans(sentence.caption) else sentence.caption

    def ground(self, photo: StoredPhoto, sentence: Sentence) -> tuple[Sentence, list[str]]:
        """The sentence with the phrases that are not pinned answered afresh, and any warnings."""
        with self._lock, warnings.catch_warnings(record=True, action="always", category=UserWarning) as warned:
            phrases = self.predictor.predict(self.project.path(photo), self._asked(sentence), sentence.pins)
        if not phrases:
            raise GroundingError("No phrase was found. Mark them, as in: [a man] feeds [his dog]")
        answered = Sentence.of(sentence.caption, phrases)
        if sentence.phrases:
            pairs = zip(sentence.phrases, answered.phrases, strict=True)
            answered.phrases = [new.model_copy(update={"span": old.span}) for old, new in pairs]
        # Each mention of a pinned entity gets the boxes that the person drew.
        pinned = {answered.phrases[number].entity: number for number in sentence.pinned}
        follows = {number: pinned[one.entity] for number, one in enumerate(answered.phrases) if one.entity in pinned}
        answered.pinned, answered.boxes = sentence.pinned, [one for one in answered.boxes if one.label not in follows]
        for number, leader in follows.items():
            drawn = (one for one in sentence.boxes if one.label == leader)
            answered.boxes += [one.model_copy(update={"label": number}) for one in drawn]
        return answered, [str(one.message) for one in warned if one.category is UserWarning]

    def explain(self, photo: StoredPhoto, sentence: Sentence) -> list[dict[str, Any]]:
        with self._lock:
            explanation = self.predictor.explain(self.project.path(photo), self._asked(sentence), sentence.pins)
        return [{"summary": one.summary, "contenders": one.shown()} for one in explanation.phrases]
