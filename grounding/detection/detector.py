"""From a photo and some classes to a box for each object, and learning classes from a few labelled photos."""

import sys
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, Self

import torch
from cachetools import LRUCache, cachedmethod

from grounding.detection.classifier import Classifier, ScoredBoxes, detections
from grounding.detection.examples import Example, checked_examples, labelled
from grounding.detection.learning import Outcome, learn
from grounding.detection.phrases import as_phrase, as_scored, class_phrase, pinned
from grounding.detection.probe import Probe, superseded
from grounding.detection.views import AugmentedRegions, views_for
from grounding.errors import GroundingError, listed
from grounding.io.files import digest, user_path
from grounding.io.images import ImageLike
from grounding.io.own_files import OwnFiles, write_own
from grounding.model.ranking import Ranking
from grounding.prediction.answers import GroundedPhrase, numbered
from grounding.prediction.entities import Boxes
from grounding.prediction.loading import LoadedModel, load_model
from grounding.prediction.photos import KnownPhoto
from grounding.prediction.pipeline import Pipeline
from grounding.runs.checkpoint import exported, load_checkpoint
from grounding.runs.settings import check_effort
from grounding.structures.objects import AnnotatedPhoto, Detection, one_class_each
from grounding.structures.records import Caption, Phrase
from grounding.text.passages import Passage
from grounding.text.reading import Label, classes_of

_REMEMBERED_QUESTIONS = 16
_SAVING = "save"


class Detector:
    """Finds and learns classes. It takes the arguments of `Predictor`, which hands its classes over to one."""

    def __init__(
        self,
        checkpoint: str | Path | LoadedModel | None = None,
        *,
        detector: str | None = None,
        device: str | torch.device | None = None,
        trust: bool = False,
        effort: str | None = None,
        cache_dir: str | Path | None = None,
    ) -> None:
        if not isinstance(checkpoint, LoadedModel):
            checkpoint = load_model(checkpoint, None, detector, device, trust, cache_dir)
        self.model, self.effort = checkpoint, check_effort(effort or checkpoint.checkpoint.card.settings.effort)
        self._found: LRUCache[Hashable, dict[str, ScoredBoxes | Ranking]] = LRUCache(_REMEMBERED_QUESTIONS)
        # After `learn`, how much it helped.
        self.outcome: Outcome | None = None

    @cached_property
    def classifier(self) -> Classifier:
        if self.model.proposer.detector is None:
            raise GroundingError("Classes need a model whose regions come from a detector, such as OWL-ViT.")
        return Classifier(self.model.proposer.detector, list(map(Probe.from_plain, self.model.checkpoint.card.probes)))

    @property
    def classes(self) -> list[str]:
        """Those that it has learnt."""
        return self.model.checkpoint.card.classes

    def detect(
        self,
        image: ImageLike,
        labels: Sequence[str] | Mapping[str, str],
        threshold: float | None = None,
        *,
        one_class: bool = True,
    ) -> list[Detection]:
        """Every object of these classes, surest first. There may be none.

        Args:
            labels: names, or a dict from each name to the words to look for, as in {"RBC": "red blood cell"}.
            threshold: the lowest score to give. By default it is the model's own, and 0 gives the best 300.
            one_class: give an object under its best class only. A threshold of 0 always gives it under each.
        """
        if isinstance(labels, str):
            raise GroundingError(f"Give the labels as a list, as in [{labels!r:.60}].")
        classes, photo = classes_of(labels), self.model.photos[image]
        answers = self._answers(photo, classes).items()
        found = {name: as_scored(one, photo.size) if isinstance(one, Ranking) else one for name, one in answers}
        objects = detections(found, photo.size, _checked(threshold))
        return one_class_each(objects) if one_class and threshold != 0 else objects

    def phrases(
        self, photo: KnownPhoto, labels: Sequence[Label], pins: Boxes, threshold: float | None
    ) -> list[GroundedPhrase]:
        """The same objects, in the form that `Predictor.predict` gives."""
        answers, phrases = self._answers(photo, {label.name: label.words for label in labels}), []
        for number, label in enumerate(labels):
            if isinstance(found := answers[label.name], Ranking):
                phrase = as_phrase(label, found)
            else:
                phrase = class_phrase(label, found, photo.size, _checked(threshold))
            phrases.append(pinned(phrase, pins[number]) if number in pins else phrase)
        return numbered(phrases)

    @cachedmethod(lambda self: self._found, key=lambda self, photo, classes: (photo.key, self.effort, *classes.items()))
    def _answers(self, photo: KnownPhoto, classes: Mapping[str, str]) -> dict[str, ScoredBoxes | Ranking]:
        """A class is scored region by region. The network answers it only if it was trained to, or must."""
        answers: dict[str, ScoredBoxes | Ranking] = {}
        if detected := {name: words for name, words in classes.items() if self._detects(name)}:
            self.classifier.check(detected)
            self._name_the_unlearnt(detected)
            answers.update(self.classifier.find(self.augmented(photo), detected))
        if others := {name: words for name, words in classes.items() if name not in detected}:
            captions = (Caption(0, words, (Phrase((0, len(words))),)) for words in others.values())
            grounded = self._pipeline.ground_many(photo, list(map(Passage.as_marked, captions)))
            answers.update({name: one.rankings[0] for name, one in zip(others, grounded, strict=True)})
        return {name: answers[name] for name in classes if name in answers}

    def _name_the_unlearnt(self, classes: Iterable[str]) -> None:
        if self.classes and (unlearnt := [name for name in classes if not self.classifier.knows(name)]):
            warnings.warn(
                f"This model has learnt {listed(self.classes, 5)}, and not {listed(unlearnt, 5)}. "
                "It looks for those by their names alone.",
                stacklevel=5,
            )

    def _detects(self, name: str) -> bool:
        if self.model.proposer.detector is None:
            return False
        return not self.model.checkpoint.card.chain_labels or self.classifier.knows(name)

    @cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline(self.model)

    def augmented(self, photo: KnownPhoto) -> AugmentedRegions:
        views = views_for(photo.size, self.effort)
        return AugmentedRegions.of(photo.size, views, photo.views.of(views))

    def learn(
        self, examples: Iterable[Example], prompts: Mapping[str, str] | None = None, *, quiet: bool = False
    ) -> Self:
        """A new detector that also knows these classes by name. This one is unchanged.

        Args:
            examples: (photo, boxes by class). [] says that the photo shows none, and a class left out says nothing.
            prompts: the words to start a class from, where its name would mean little to the detector.
            quiet: do not print the `outcome`.
        """
        numbered = enumerate(checked_examples(examples))
        pairs = [(image, labelled(number, self.model.photos[image].size, boxes)) for number, (image, boxes) in numbered]
        learnt = self.learn_from(pairs, prompts or {})
        if not quiet:
            print(learnt.outcome, file=sys.stderr)
        return learnt

    def learn_from(self, examples: Sequence[tuple[ImageLike, AnnotatedPhoto]], prompts: Mapping[str, str]) -> Self:
        """As `learn` does, from photos that may also have regions to ignore."""
        start, names = self.classifier, classes_of([name for _, photo in examples for name in photo.checked])
        for name in prompts.keys() - names.keys():
            raise GroundingError(f"There is a prompt for {name!r:.60}, which is not a class of the examples.")
        classes = classes_of({name: prompts.get(name) or start.words_for(name) for name in names})
        regions = [self.augmented(self.model.photos[image]) for image, _ in examples]
        probes, outcome = learn(start, classes, [photo for _, photo in examples], regions.__getitem__)
        files = [digest(user_path(image).read_bytes()) for image, _ in examples if isinstance(image, str | Path)]
        return self.knowing(superseded(start.probes, [probe._replace(photos=files) for probe in probes]), outcome)

    def with_threshold(self, threshold: float) -> Self:
        """A new detector that keeps the boxes of all its learnt classes from this score."""
        probes = [one._replace(platt=one.platt._replace(threshold=threshold)) for one in self.classifier.probes]
        return self.knowing(superseded([], probes), self.outcome)

    def renamed(self, names: Mapping[str, str | None]) -> Self:
        """A new detector that knows some classes by other names, and has forgotten those that are given None."""
        kept = [one.only([name for name in one.classes if names.get(name, name)]) for one in self.classifier.probes]
        probes = [
            one._replace(classes={names.get(name) or name: words for name, words in one.classes.items()})
            for one in kept
        ]
        return self.knowing(superseded([], probes), self.outcome)

    def knowing(self, probes: Sequence[dict[str, Any]], outcome: Outcome | None) -> Self:
        """A new detector with these probes, as a checkpoint holds them, in place of its own."""
        checkpoint = self.model.checkpoint
        settings = checkpoint.card.settings.model_copy(update={"effort": self.effort})
        card = checkpoint.card._replace(settings=settings, probes=probes)
        other = type(self)(self.model._replace(checkpoint=checkpoint._replace(card=card)))
        other.outcome = outcome
        return other

    def save(self, file: str | Path, overwrite: bool = False) -> None:
        """Write the model, with all that it has learnt, for `Detector(file)` or `Predictor(file)`.

        Args:
            overwrite: also replace a model that another job wrote, or that knows a class which this one does not.
        """
        path = user_path(file)
        OwnFiles(path.parent, _SAVING, overwrite).check(path)
        if path.exists() and not overwrite:
            for name in set(load_checkpoint(path, trust=True).card.classes) - set(self.classes):
                raise GroundingError(
                    f"{path} knows {name!r}, which would be lost. Choose another name, or overwrite=True."
                )
        write_own(path, exported(self.model.checkpoint, path), _SAVING, overwrite)


def _checked(threshold: float | None) -> float | None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise GroundingError(f"The threshold must be from 0 to 1, and is {threshold!r:.40}.")
    return threshold
