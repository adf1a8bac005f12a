"""`Predictor`, the one door for users' programs. Sentences go to the grounder, and classes to the `Detector`.

The detection package is imported only once a class is asked for.
"""

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from cachetools import LRUCache

from grounding.errors import GroundingError
from grounding.io.images import ImageLike
from grounding.prediction.answers import GroundedPhrase
from grounding.prediction.constraints import Constraints, Pairs
from grounding.prediction.explanation import Explanation
from grounding.prediction.loading import load_model
from grounding.prediction.masks import Masker
from grounding.prediction.pins import Pins, checked_boxes
from grounding.prediction.pipeline import Pipeline
from grounding.runs.settings import check_effort
from grounding.structures.records import Caption, Span
from grounding.text.reading import Label, Typed, read_typed

if TYPE_CHECKING:
    from grounding.detection.detector import Detector
    from grounding.detection.examples import Example
    from grounding.detection.learning import Outcome
    from grounding.structures.objects import Detection

_REMEMBERED_QUESTIONS = 16


class Predictor:
    """Grounds captions and finds classes. It remembers the latest photos, so a second question or a pin is quick.

    Args:
        checkpoint: a run's checkpoint or exported weights. By default, the model that ships with the package.
        chunker: a file from `train_chunker`, in place of the shipped one.
        encoder, detector, image_encoder, segmenter: local folders for BERT, OWL-ViT, any backbone and SAM 2.
        device: by default CUDA, if there is one.
        trust: let the checkpoint import classes from outside this package.
        effort: "fast", "normal" or "thorough", which trades time for the accuracy of classes. By default, the
            one that the model learnt its classes with.
        cache_dir: a folder in which to keep the regions of photo files, so that none is extracted twice.
    """

    def __init__(
        self,
        checkpoint: str | Path | None = None,
        *,
        chunker: str | Path | None = None,
        encoder: str | None = None,
        detector: str | None = None,
        image_encoder: str | None = None,
        segmenter: str | None = None,
        device: str | torch.device | None = None,
        trust: bool = False,
        effort: str | None = None,
        cache_dir: str | Path | None = None,
    ) -> None:
        if effort is not None:
            check_effort(effort)
        self._model = load_model(checkpoint, encoder, detector, device, trust, cache_dir, image_encoder)
        self.effort = effort or self._model.settings.effort
        self._pipeline = Pipeline(self._model, chunker)
        self._masker = Masker(segmenter, self._model.device)
        self._questions: LRUCache[str, list[Label] | Caption] = LRUCache(_REMEMBERED_QUESTIONS)

    def predict(
        self,
        image: ImageLike,
        caption: Typed,
        pins: Pins | None = None,
        *,
        same: Pairs = (),
        different: Pairs = (),
        threshold: float | None = None,
        masks: bool = False,
    ) -> list[GroundedPhrase]:
        """Ground the phrases in [square brackets], or those that the chunker finds, or each class of a list.

        Args:
            image: a path, a PIL image, an array, a tensor, bytes or an open file.
            pins: boxes in pixels, by the number of their phrase, or None for one that is absent. The rest follow.
            same, different: pairs of phrases, by their numbers, that name one thing, or that do not.
            threshold: for classes, the score from which a box is an instance. By default, the model's own.
            masks: give each instance a `mask`, which takes one more pretrained model.
        """
        question = self._question(caption)
        photo = self._model.photos[image]
        fixed = checked_boxes(pins, len(self._spans(question)), photo.size)
        constraints = self._constraints(question, same, different)
        if isinstance(question, Caption):
            phrases = self._pipeline.ground(photo, question, fixed, constraints).phrases(str(caption))
        else:
            phrases = self.detector.phrases(photo, question, fixed, threshold)
        return self._masker.masked(photo, phrases) if masks else phrases

    def predict_many(
        self, image: ImageLike, captions: Sequence[Typed], *, masks: bool = False
    ) -> list[list[GroundedPhrase]]:
        """Ground several captions of one photo, which is encoded once."""
        if isinstance(captions, str):
            raise TypeError("predict_many takes a list of captions; use predict for one")
        questions = list(map(self._question, captions))
        photo = self._model.photos[image]
        passages = self._pipeline.read(*(one for one in questions if isinstance(one, Caption)))
        grounded = self._pipeline.ground_many(photo, passages)
        answers = [
            next(grounded).phrases(str(typed))
            if isinstance(one, Caption)
            else self.detector.phrases(photo, one, {}, None)
            for typed, one in zip(captions, questions, strict=True)
        ]
        return [self._masker.masked(photo, phrases) for phrases in answers] if masks else answers

    def explain(
        self,
        image: ImageLike,
        caption: Typed,
        pins: Pins | None = None,
        gold: Pins | None = None,
        *,
        same: Pairs = (),
        different: Pairs = (),
    ) -> Explanation:
        """Why `predict` answers as it does. With `gold` boxes by phrase number, it also has their targets, q."""
        question = self._question(caption)
        photo, count = self._model.photos[image], len(self._spans(question))
        fixed, known = checked_boxes(pins, count, photo.size), checked_boxes(gold, count, photo.size, "gold")
        constraints = self._constraints(question, same, different)
        if isinstance(question, Caption):
            grounded = self._pipeline.ground(photo, question, fixed, constraints, explain=True)
            phrases, reasons = grounded.phrases(str(caption)), self._pipeline.reasons(photo, grounded, known)
        else:
            from grounding.detection.phrases import class_reasons

            phrases = self.detector.phrases(photo, question, fixed, None)
            reasons = [(class_reasons(phrase, photo.size), None) for phrase in phrases]
        return Explanation.of(photo.seen.picture(), phrases, reasons)

    def spans(self, caption: str) -> list[Span]:
        """Of the phrases that `predict` would answer."""
        return self._spans(self._question(caption))

    @cached_property
    def detector(self) -> "Detector":
        """What answers the classes. It shares this predictor's memory of photos."""
        from grounding.detection.detector import Detector

        return Detector(self._model, effort=self.effort)

    def detect(
        self,
        image: ImageLike,
        labels: Sequence[str] | Mapping[str, str],
        threshold: float | None = None,
        *,
        one_class: bool = True,
    ) -> "list[Detection]":
        """See `Detector.detect`."""
        return self.detector.detect(image, labels, threshold, one_class=one_class)

    def learn(
        self, examples: "Iterable[Example]", prompts: Mapping[str, str] | None = None, *, quiet: bool = False
    ) -> "Predictor":
        """A new predictor that also knows these classes. See `Detector.learn`."""
        return self.with_detector(self.detector.learn(examples, prompts, quiet=quiet))

    def with_detector(self, detector: "Detector") -> "Predictor":
        other = copy.copy(self)
        other._model, other.detector, other.effort = detector.model, detector, detector.effort
        return other

    def save(self, file: str | Path, overwrite: bool = False) -> None:
        """See `Detector.save`."""
        self.detector.save(file, overwrite)

    @property
    def classes(self) -> list[str]:
        """Those that it has learnt."""
        return self._model.checkpoint.card.classes

    @property
    def outcome(self) -> "Outcome | None":
        """After `learn`, how much it helped."""
        return self.detector.outcome

    @property
    def can_learn(self) -> bool:
        return self._model.proposer.detector is not None

    def _question(self, typed: Typed) -> list[Label] | Caption:
        if not isinstance(typed, str) or typed in self.classes:
            return read_typed([typed] if isinstance(typed, str) else typed, self._pipeline.find)
        if typed not in self._questions:
            self._questions[typed] = read_typed(typed, self._pipeline.find)
        return self._questions[typed]

    def _constraints(self, question: list[Label] | Caption, same: Pairs, different: Pairs) -> Constraints:
        constraints = Constraints.checked(same, different, len(self._spans(question)))
        if any(constraints) and not isinstance(question, Caption):
            raise GroundingError("same and different are for the phrases of a sentence, and these are classes.")
        return constraints

    def _spans(self, question: list[Label] | Caption) -> list[Span]:
        if not isinstance(question, Caption):
            return [label.span for label in question]
        (passage,) = self._pipeline.read(question)
        phrases = (passage.caption.phrases[row] for row in passage.asked)
        return [phrase.mention.marked or phrase.span for phrase in phrases]
