"""`Predictor`, the one door for users' programs. Sentences go to the grounder, and classes to the `Detector`.

The detection package is imported only once a class is asked for.
"""

import copy
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from cachetools import LRUCache

from grounding.errors import GroundingError
from grounding.io.images import ImageLike
from grounding.prediction.answers import GroundedPhrase, numbered
from grounding.prediction.chain_answers import Boxes, ChainAnswers
from grounding.prediction.explanation import Explanation
from grounding.prediction.loading import load_model
from grounding.prediction.photos import KnownPhoto
from grounding.prediction.pins import Pins, checked_boxes
from grounding.structures.records import Span
from grounding.text.reading import Chain, Typed, read_typed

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
        encoder, detector, image_encoder: local folders for BERT, OWL-ViT and any backbone, in place of their names.
        device: by default CUDA, if there is one.
        trust: let the checkpoint import classes from outside this package.
        effort: "fast", "normal" or "thorough", which trades time for the accuracy of classes.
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
        device: str | torch.device | None = None,
        trust: bool = False,
        effort: str = "normal",
        cache_dir: str | Path | None = None,
    ) -> None:
        if effort not in ("fast", "normal", "thorough"):
            raise GroundingError(f"The effort must be fast, normal or thorough, and is {effort!r}.")
        self.effort = effort
        self._model = load_model(checkpoint, encoder, detector, device, trust, cache_dir, image_encoder)
        self._answers = ChainAnswers(self._model, chunker)
        self._read: LRUCache[Hashable, list[Chain]] = LRUCache(_REMEMBERED_QUESTIONS)

    def predict(
        self, image: ImageLike, caption: Typed, pins: Pins | None = None, *, threshold: float | None = None
    ) -> list[GroundedPhrase]:
        """Ground the phrases in [square brackets], or those that the chunker finds, or each class of a list.

        Args:
            image: a path, a PIL image, an array, a tensor, bytes or an open file.
            pins: boxes in pixels, by the number of their phrase, or None for one that is absent. The rest follow.
            threshold: for classes, the score from which a box is an instance. By default, the model's own.
        """
        chains = self._chains(caption)
        return self._answer(self._model.photos[image], chains, pins, threshold)

    def predict_many(self, image: ImageLike, captions: Sequence[Typed]) -> list[list[GroundedPhrase]]:
        """Ground several captions of one photo, which is encoded once."""
        if isinstance(captions, str):
            raise TypeError("predict_many takes a list of captions; use predict for one")
        read = [self._chains(caption) for caption in captions]
        phrases = iter(self._answer(self._model.photos[image], [chain for chains in read for chain in chains]))
        return [numbered([next(phrases) for chain in chains for _ in chain.caption.phrases]) for chains in read]

    def explain(
        self, image: ImageLike, caption: Typed, pins: Pins | None = None, gold: Pins | None = None
    ) -> Explanation:
        """Why `predict` answers as it does. With `gold` boxes by phrase number, it also has their targets, q."""
        photo, chains = self._model.photos[image], self._chains(caption)
        phrases, (sentences, rows) = self._answer(photo, chains, pins), self._for_the_network(chains)
        fixed = _among(rows, checked_boxes(pins, len(phrases), photo.size))
        known = _among(rows, checked_boxes(gold, len(phrases), photo.size, "gold"))
        each = dict(zip(rows, self._answers.explained(photo, sentences, fixed, known), strict=True))
        for row in range(len(phrases)) - each.keys():
            from grounding.detection.phrases import class_reasons

            each[row] = class_reasons(phrases[row], photo.size), None
        return Explanation.of(photo.seen.picture(), phrases, [each[row] for row in sorted(each)])

    def spans(self, caption: str) -> list[Span]:
        """Of the phrases that `predict` would answer."""
        pairs = ((chain.offset, one.span) for chain in self._chains(caption) for one in chain.caption.phrases)
        return [(offset + start, offset + end) for offset, (start, end) in pairs]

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
        """See `Detector.detect`. A model with no detector answers each class with its network."""
        from grounding.detection.detector import checked_classes, kept
        from grounding.detection.phrases import as_scored

        classes, photo = checked_classes(labels), self._model.photos[image]
        found = self.detector.scored(photo, {name: words for name, words in classes.items() if self._detects(name)})
        others = {name: words for name, words in classes.items() if name not in found}
        phrases = self._answers.phrases(photo, self._chains(list(others.values())), {})
        found = found | {name: as_scored(one, photo.size) for name, one in zip(others, phrases, strict=True)}
        return kept(found, photo, threshold, one_class)

    def learn(
        self, examples: "Iterable[Example]", prompts: Mapping[str, str] | None = None, *, quiet: bool = False
    ) -> "Predictor":
        """A new predictor that also knows these classes. See `Detector.learn`."""
        return self.with_detector(self.detector.learn(examples, prompts, quiet=quiet))

    def with_detector(self, detector: "Detector") -> "Predictor":
        other = copy.copy(self)
        other._model, other.detector = detector.model, detector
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

    def _detects(self, name: str) -> bool:
        """Whether a class is scored region by region. Otherwise the network answers it, as a chain of one phrase."""
        return self.can_learn and (not self._model.checkpoint.card.chain_labels or self.detector.classifier.knows(name))

    def _for_the_network(self, chains: Sequence[Chain]) -> tuple[list[Chain], list[int]]:
        """The chains that it answers, and the numbers of their phrases."""
        own = [chain for chain in chains if chain.words is None or not self._detects(chain.caption.text)]
        owners = (chain for chain in chains for _ in chain.caption.phrases)
        return own, [row for row, chain in enumerate(owners) if chain in own]

    def _answer(
        self, photo: KnownPhoto, chains: Sequence[Chain], pins: Pins | None = None, threshold: float | None = None
    ) -> list[GroundedPhrase]:
        owners = dict(enumerate(chain for chain in chains for _ in chain.caption.phrases))
        fixed, (sentences, rows) = checked_boxes(pins, len(owners), photo.size), self._for_the_network(chains)
        phrases = dict(zip(rows, self._answers.phrases(photo, sentences, _among(rows, fixed)), strict=True))
        if classes := {row: chain for row, chain in owners.items() if row not in phrases}:
            from grounding.detection.detector import checked_threshold
            from grounding.detection.phrases import class_phrase, pinned

            found = self.detector.scored(photo, {chain.caption.text: str(chain.words) for chain in classes.values()})
            for row, chain in classes.items():
                phrase = class_phrase(chain, found[chain.caption.text], photo.size, checked_threshold(threshold))
                phrases[row] = pinned(phrase, fixed[row]) if row in fixed else phrase
        return numbered(phrases[row] for row in owners)

    def _chains(self, typed: Typed) -> list[Chain]:
        if not isinstance(typed, str) or typed in self.classes:
            return read_typed([typed] if isinstance(typed, str) else typed, self._answers.find)
        if typed not in self._read:
            self._read[typed] = read_typed(typed, self._answers.find)
        return self._read[typed]


def _among(rows: Sequence[int], boxes: Boxes) -> Boxes:
    """Numbered by their place among `rows`."""
    return {place: boxes[row] for place, row in enumerate(rows) if row in boxes}
