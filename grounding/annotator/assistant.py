"""The model's part: suggesting boxes, answering sentences, and learning from what has been confirmed."""

import threading
import uuid
import warnings
from collections.abc import Callable, Sized
from contextlib import suppress
from pathlib import Path
from typing import Any

from cachetools import LRUCache
from pydantic import BaseModel, Field

from grounding.annotator.documents import Mark, Sentence
from grounding.annotator.exporting import annotated
from grounding.annotator.project import Class, Project, StoredPhoto
from grounding.api import Predictor
from grounding.detection.detector import Detector
from grounding.errors import GroundingError
from grounding.io.files import digest
from grounding.io.own_files import PAGE, OwnFiles, write_own
from grounding.runs.checkpoint import ModelCard, exported, load_checkpoint
from grounding.structures.boxes import has_area

MODEL = "model.safetensors"
# These bound the work after each photo, whatever the size of the project.
_LATEST_TO_LEARN_FROM, _AHEAD = 100, 24
_DOUBTFUL_FROM = 0.05
# Once scores are calibrated on these photos, a box saves work only if it is likelier right than wrong.
_WORTH_KEEPING = 0.5


class Learnt(BaseModel):
    """What a model has learnt of a project. The one that goes with the model's file is kept as the fact "model".

    Attributes:
        generation: stands for its answers, and changes when they do.
        version: the project's, when the learning began.
        names: by their ids, what the model calls the classes that it has learnt.
        start: stands for the model that the learning began from, and its effort.
    """

    generation: str = Field(default_factory=lambda: uuid.uuid4().hex[:12])
    version: int
    names: dict[int, str] = {}
    start: str = ""


class Assistant:
    """`learn` and `look_ahead` are for one background thread. The rest may be called from any other meanwhile.

    Args:
        effort: by default, that of the model which the project has learnt, if it has one.
    """

    def __init__(self, project: Project, predictor: Predictor, effort: str | None = None) -> None:
        self.project, self.predictor, self._lock = project, predictor, threading.RLock()
        stored, model = self._stored(), predictor.detector.model
        effort = effort or (stored.settings.effort if stored else predictor.effort)
        # It has its own memory of photos, so that it can learn while the predictor answers.
        self._start = Detector(model.afresh(), effort=effort)
        self._start_name = digest([model.checkpoint.card.plain(), effort])
        self._suggested: LRUCache[object, list[Mark]] = LRUCache(4 * _AHEAD)
        self._failed: LRUCache[object, bool] = LRUCache(4 * _AHEAD)
        self.learnt = self._saved = Learnt(version=-1 if project.version else 0, start=self._start_name)
        self._answer_with(self._start)
        if stored and self._fits(stored):
            # A folder of format version 3 does not say what its model has learnt.
            names = {one.id: one.name for one in project.classes() if one.name in stored.classes}
            self.learnt = self._saved = Learnt(**project.fact("model", {"version": -1, "names": names}))
            self._answer_with(self._start.knowing(stored.probes, None))

    def _stored(self) -> ModelCard | None:
        path = self.project.folder / MODEL
        # One that cannot be read is learnt again.
        with suppress(GroundingError):
            return (
                load_checkpoint(path, trust=True).card if OwnFiles(path.parent, PAGE).owner_of(path) == PAGE else None
            )
        return None

    def _fits(self, stored: ModelCard) -> bool:
        """Whether its classes were learnt on the features of this detector."""
        own = self._start.model.checkpoint.card
        detectors = [Path(card.settings.regions.model).name for card in (own, stored)]
        return self.predictor.can_learn and own.sizes == stored.sizes and detectors[0] == detectors[1]

    def _answer_with(self, detector: Detector) -> None:
        answering = Detector(detector.model.afresh(), effort=detector.effort)
        self.predictor = self.predictor.with_detector(answering)

    @property
    def is_behind(self) -> bool:
        return (self.learnt.version, self.learnt.start) != (self.project.version, self._start_name)

    def _follow_the_names(self, classes: list[Class]) -> None:
        """A class is known by its id, so the model takes a new name at once, and without learning."""
        now, known = {one.id: one.name for one in classes}, self.learnt.names
        # A removed class leaves its name to any other that takes it.
        changes = {
            name: now.get(number)
            for number, name in known.items()
            if now.get(number, None if name in now.values() else name) != name
        }
        if changes:
            self._answer_with(self.predictor.detector.renamed(changes))
            names = {number: new for number, name in known.items() if (new := changes.get(name, name))}
            self.learnt = self.learnt.model_copy(update={"names": names})

    def _key(self, photo: StoredPhoto, classes: list[Class]) -> object:
        return photo.id, self.learnt.generation, *classes

    def suggestions(self, photo: StoredPhoto, classes: list[Class]) -> list[Mark] | None:
        """If they are ready."""
        return self._suggested.get(self._key(photo, classes)) if classes else []

    def suggest(self, photo: StoredPhoto, classes: list[Class]) -> list[Mark]:
        with self._lock:
            if (marks := self.suggestions(photo, classes)) is not None:
                return marks
            self._follow_the_names(classes)
            ids, words = {one.name: one.id for one in classes}, {one.name: one.words or one.name for one in classes}
            key, predictor, path = self._key(photo, classes), self.predictor, self.project.path(photo)
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                found = predictor.detect(path, words)
                scores = [one.score for one in predictor.detect(path, words, _DOUBTFUL_FROM)]
            marks = [Mark(label=ids[one.label], box=one.box, score=one.score) for one in found if has_area(one.box)]
            self._suggested[key] = marks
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

    def learn(self, is_stopped: Callable[[], bool] = bool) -> bool:
        """From the starting model and all that is confirmed, so a mistake that was mended leaves no trace."""
        if not self.is_behind:
            return False
        learnt, classes = Learnt(version=self.project.version, start=self._start_name), self.project.classes()
        photos = ((photo, annotated(photo, classes)) for photo in self.project.confirmed(_LATEST_TO_LEARN_FROM))
        examples = [(self.project.path(photo), own) for photo, own in photos if own.checked]
        taught = [one for one in classes if any(one.name in own.checked for _, own in examples)]
        detector, history = self._start, []
        try:
            if self.predictor.can_learn and any(own.annotations for _, own in examples):
                # Reading new photos is the slow part, so a stop is heeded between them.
                for path, _ in examples:
                    if is_stopped():
                        return False
                    detector.augmented(detector.model.photos[path])
                detector = self._start.learn_from(examples, {one.name: one.words for one in taught})
                learnt.names, history = {one.id: one.name for one in taught}, self._history_with(detector, examples)
                if history[-1]["after"] is not None:
                    # The threshold goes into the model, so that predict.py keeps the boxes that the page shows.
                    detector = detector.with_threshold(_WORTH_KEEPING)
        except GroundingError:
            # The same labels would fail again.
            self.learnt = self.learnt.model_copy(update={"version": learnt.version, "start": learnt.start})
            raise
        self.project.note("history", history)
        with self._lock:
            if not (learnt.names or self.learnt.names):
                learnt.generation = self.learnt.generation
            self._answer_with(detector)
            self.learnt = learnt
        return True

    def _history_with(self, detector: Detector, examples: Sized) -> list[dict[str, Any]]:
        assert detector.outcome is not None
        classes = [one.id for one in self.project.classes()]
        latest = {"photos": len(examples), "said": str(detector.outcome), "classes": classes}
        return [*(one for one in self.history() if one["photos"] < len(examples)), detector.outcome._asdict() | latest]

    def unlearnt(self) -> list[str]:
        """The classes that have a confirmed box, and that the model does not know."""
        boxed = {
            mark.label for photo in self.project.confirmed(_LATEST_TO_LEARN_FROM) for mark in photo.confirmed_boxes
        }
        return [one.name for one in self.project.classes() if one.id in boxed - self.learnt.names.keys()]

    def history(self) -> list[dict[str, Any]]:
        """The outcome after each photo, less those that were scored on a class which has been removed since."""
        classes = {one.id for one in self.project.classes()}
        return [one for one in self.project.fact("history", []) if classes.issuperset(one.get("classes", ()))]

    def save(self) -> None:
        """Write the model for the user to take away, if it has changed."""
        path, classes = self.project.folder / MODEL, self.project.classes()
        with self._lock:
            self._follow_the_names(classes)
            learnt, checkpoint = self.learnt, self.predictor.detector.model.checkpoint
        if learnt != self._saved and (learnt.names or self._saved.names):
            write_own(path, exported(checkpoint, path), PAGE)
            self.project.note("model", learnt.model_dump())
        self._saved = learnt

    def _asked(self, sentence: Sentence) -> str:
        """A stored sentence keeps its phrases, even if this chunker would find others."""
        spans = [one.span for one in sentence.phrases]
        return sentence.marked if spans and spans != self.predictor.spans(sentence.caption) else sentence.caption

    def _question(self, photo: StoredPhoto, sentence: Sentence) -> dict[str, Any]:
        asked = {"image": self.project.path(photo), "caption": self._asked(sentence), "pins": sentence.pins}
        return asked | {"same": sentence.same, "different": sentence.different}

    def ground(self, photo: StoredPhoto, sentence: Sentence) -> tuple[Sentence, list[str]]:
        """The sentence with the phrases that are not pinned answered afresh, and any warnings."""
        if sentence.replaces:
            corrected, _ = self.ground(photo, Sentence(caption=sentence.caption))
            sentence = corrected.with_work_of(sentence.replaces)
        with self._lock, warnings.catch_warnings(record=True, action="always", category=UserWarning) as warned:
            phrases = self.predictor.predict(**self._question(photo, sentence))
        if not phrases:
            raise GroundingError("No phrase was found. Mark them, as in: [a man] feeds [his dog]")
        answered = Sentence.of(sentence.caption, phrases)
        answered.same, answered.different = sentence.same, sentence.different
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
            explanation = self.predictor.explain(**self._question(photo, sentence))
        return [{"summary": one.summary, "contenders": one.shown()} for one in explanation.phrases]
