"""From a photo and some classes to a box for each object, and learning classes from a few labelled photos."""

import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Self

import torch
from cachetools import LRUCache

from grounding.detection.classifier import Classifier, ScoredBoxes, detections
from grounding.detection.examples import Example, checked_examples, labelled
from grounding.detection.learning import Outcome, learn
from grounding.detection.probe import Probe, superseded
from grounding.detection.views import AugmentedRegions, check_effort, views_for
from grounding.errors import GroundingError
from grounding.io.files import digest, user_path
from grounding.io.images import ImageLike
from grounding.io.own_files import OwnFiles, write_own
from grounding.prediction.loading import LoadedModel, load_model
from grounding.prediction.photos import KnownPhoto
from grounding.runs.checkpoint import exported, load_checkpoint
from grounding.structures.objects import AnnotatedPhoto, Detection, one_class_each
from grounding.text.reading import classes_of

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
        effort: str = "normal",
        cache_dir: str | Path | None = None,
    ) -> None:
        self.effort = check_effort(effort)
        if not isinstance(checkpoint, LoadedModel):
            checkpoint = load_model(checkpoint, None, detector, device, trust, cache_dir)
        self.model = checkpoint
        self._found: LRUCache[Hashable, dict[str, ScoredBoxes]] = LRUCache(_REMEMBERED_QUESTIONS)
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
        classes, photo = checked_classes(labels), self.model.photos[image]
        return kept(self.scored(photo, classes), photo, threshold, one_class)

    def scored(self, photo: KnownPhoto, classes: Mapping[str, str]) -> dict[str, ScoredBoxes]:
        """Each class's boxes, before any threshold."""
        if classes and (key := (photo.key, self.effort, *classes.items())) not in self._found:
            self.classifier.check(classes)
            self._found[key] = self.classifier.find(self._augmented(photo), classes)
        return self._found[key] if classes else {}

    def _augmented(self, photo: KnownPhoto) -> AugmentedRegions:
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
        regions = [self._augmented(self.model.photos[image]) for image, _ in examples]
        probes, outcome = learn(start, classes, [photo for _, photo in examples], regions.__getitem__)
        files = [digest(user_path(image).read_bytes()) for image, _ in examples if isinstance(image, str | Path)]
        return self._knowing([probe._replace(photos=files) for probe in probes], outcome)

    def with_threshold(self, threshold: float) -> Self:
        """A new detector that keeps the boxes of all its learnt classes from this score."""
        return self._knowing(
            [one._replace(platt=one.platt._replace(threshold=threshold)) for one in self.classifier.probes],
            self.outcome,
        )

    def _knowing(self, probes: Sequence[Probe], outcome: Outcome | None) -> Self:
        checkpoint = self.model.checkpoint
        card = checkpoint.card._replace(probes=superseded(self.classifier.probes, probes))
        other = type(self)(self.model._replace(checkpoint=checkpoint._replace(card=card)), effort=self.effort)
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


def checked_classes(labels: Sequence[str] | Mapping[str, str]) -> dict[str, str]:
    if isinstance(labels, str):
        raise GroundingError(f"Give the labels as a list, as in [{labels!r:.60}].")
    return classes_of(labels)


def checked_threshold(threshold: float | None) -> float | None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise GroundingError(f"The threshold must be from 0 to 1, and is {threshold!r:.40}.")
    return threshold


def kept(
    found: Mapping[str, ScoredBoxes], photo: KnownPhoto, threshold: float | None, one_class: bool
) -> list[Detection]:
    objects = detections(found, photo.size, checked_threshold(threshold))
    return one_class_each(objects) if one_class and threshold != 0 else objects
