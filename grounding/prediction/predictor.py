"""From a photo and a caption to a box for each phrase, and from a photo and labels to a box for each thing."""

import copy
import sys
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path

import torch
from cachetools import LRUCache

from grounding.errors import GroundingError
from grounding.io.devices import best_device
from grounding.io.files import user_path
from grounding.io.images import ImageLike, load_image
from grounding.model.detection.labeller import Found, Labeller, detections, one_class_each
from grounding.model.text import TextEncoder
from grounding.prediction.answers import GroundedPhrase
from grounding.prediction.chain_answers import Boxes, ChainAnswers
from grounding.prediction.class_answers import as_found, class_phrase, class_reasons, pinned
from grounding.prediction.examples import Example, checked_examples, labelled
from grounding.prediction.explanation import Explanation
from grounding.prediction.finder import PhraseFinder
from grounding.prediction.learning import Outcome, learn
from grounding.prediction.photos import KnownPhoto, Photos
from grounding.prediction.pins import Pins, checked_boxes
from grounding.prediction.reading import Chain, Typed, classes_of, read_typed
from grounding.regions.efforts import check_effort
from grounding.regions.proposing import Proposer
from grounding.regions.protocols import Importer
from grounding.runs import parts
from grounding.runs.checkpoint import checkpoint_path, export_weights, load_checkpoint
from grounding.structures.english import denies
from grounding.structures.labels import Detection

_REMEMBERED_QUESTIONS = 16


class Predictor:
    """Grounds captions and finds labels. It remembers the latest photos, so a second question or a pin is quick.

    Args:
        checkpoint: a run's checkpoint or exported weights. By default, the model that ships with the package.
        chunker: a file from `train_chunker`, in place of the shipped one.
        encoder, detector: local folders for BERT and OWL-ViT, in place of the names that the checkpoint holds.
        device: by default CUDA, if there is one.
        trust: let the checkpoint import classes from outside this package.
        effort: "fast", "normal" or "thorough", which trades time for the accuracy of labels.
        cache_dir: a folder in which to keep the regions of photo files, so that none is extracted twice.
    """

    def __init__(
        self,
        checkpoint: str | Path | None = None,
        *,
        chunker: str | Path | None = None,
        encoder: str | None = None,
        detector: str | None = None,
        device: str | torch.device | None = None,
        trust: bool = False,
        effort: str = "normal",
        cache_dir: str | Path | None = None,
    ) -> None:
        self.effort = check_effort(effort)
        self._stored = load_checkpoint(checkpoint_path(checkpoint or "shipped"), trust)
        settings = self._stored.card.settings.model_copy(deep=True)
        self._device = torch.device(device or best_device())
        settings.regions.model = detector or settings.regions.model
        settings.encoder.name = encoder or settings.encoder.name
        source = parts.build_regions(settings, self._device)
        if isinstance(source, Importer):
            raise GroundingError(
                f"{checkpoint} was trained on imported features, which cannot be computed for a new photo. "
                "Use a checkpoint that was trained with regions=owlvit."
            )
        self._proposer = Proposer(source, parts.candidate_rule(settings), self._stored.card.head_words)
        self._encoder = TextEncoder(settings.encoder.name, self._device)
        self._find_phrases = PhraseFinder(
            chunker, {self._stored.card.settings.encoder.name: self._encoder}, self._device
        )
        model = self._stored._replace(card=self._stored.card._replace(settings=settings))
        self._answers = ChainAnswers(model, self._proposer, self._encoder, self._device, self._find_phrases)
        self._cache_dir = user_path(cache_dir) if cache_dir else None
        self._forget()
        # After `learn`, how much it helped.
        self.outcome: Outcome | None = None

    def _forget(self) -> None:
        self._photos = Photos(self._proposer, self._cache_dir)
        self._read: LRUCache[Hashable, list[Chain]] = LRUCache(_REMEMBERED_QUESTIONS)
        self._found: LRUCache[Hashable, dict[str, Found]] = LRUCache(_REMEMBERED_QUESTIONS)

    def __copy__(self) -> "Predictor":
        """It shares the weights and no memory of photos, so one thread can `learn` with it while another predicts."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._forget()
        return other

    def predict(
        self, image: ImageLike, caption: Typed, pins: Pins | None = None, *, threshold: float | None = None
    ) -> list[GroundedPhrase]:
        """Ground the phrases in [square brackets], or those that the chunker finds, or each label of a list.

        Args:
            image: a path, a PIL image, an array, a tensor, bytes or an open file.
            pins: boxes in pixels, by the number of their phrase, or None for one that is absent. The rest follow.
            threshold: for labels, the score from which a box is an instance. By default, the model's own.
        """
        chains = self._chains(caption)
        return self._answer(self._photos[image], chains, pins, _checked(threshold))

    def predict_many(self, image: ImageLike, captions: Sequence[Typed]) -> list[list[GroundedPhrase]]:
        """Ground several captions of one photo, which is encoded once."""
        if isinstance(captions, str):
            raise TypeError("predict_many takes a list of captions; use predict for one")
        read = [self._chains(caption) for caption in captions]
        phrases = iter(self._answer(self._photos[image], [chain for chains in read for chain in chains]))
        return [[next(phrases) for chain in chains for _ in chain.caption.phrases] for chains in read]

    def explain(
        self, image: ImageLike, caption: Typed, pins: Pins | None = None, gold: Pins | None = None
    ) -> Explanation:
        """Why `predict` answers as it does. With `gold` boxes by phrase number, it also has their targets, q."""
        picture = load_image(image)
        photo, chains = self._photos[picture], self._chains(caption)
        phrases, (sentences, rows) = self._answer(photo, chains, pins), self._for_the_network(chains)
        fixed = _among(rows, checked_boxes(pins, len(phrases), photo.size))
        known = _among(rows, checked_boxes(gold, len(phrases), photo.size, "gold"))
        by_row = dict(zip(rows, self._answers.explained(photo, sentences, fixed, known), strict=True))
        each = [by_row.get(row) or (class_reasons(phrase, photo.size), None) for row, phrase in enumerate(phrases)]
        return Explanation.of(picture, phrases, [reasons for reasons, _ in each], [targets for _, targets in each])

    def detect(
        self,
        image: ImageLike,
        labels: Sequence[str] | Mapping[str, str],
        threshold: float | None = None,
        *,
        one_class: bool = True,
    ) -> list[Detection]:
        """Every thing of these classes, surest first. There may be none.

        Args:
            labels: names, or a dict from each name to the words to look for, as in {"RBC": "red blood cell"}.
            threshold: the lowest score to give. By default it is the model's own, and 0 gives the best 300.
            one_class: give a thing under its best class only. A threshold of 0 always gives it under each.
        """
        if isinstance(labels, str):
            raise GroundingError(f"Give the labels as a list, as in [{labels!r:.60}].")
        classes, threshold, photo = classes_of(labels), _checked(threshold), self._photos[image]
        found = self._find(photo, {name: words for name, words in classes.items() if self._detects(name)})
        others = {name: words for name, words in classes.items() if name not in found}
        phrases = self._answers.phrases(photo, self._chains(list(others.values())), {})
        found = found | {name: as_found(one, photo.size) for name, one in zip(others, phrases, strict=True)}
        things = detections(found, photo.size, threshold)
        return one_class_each(things) if one_class and threshold != 0 else things

    def learn(
        self, examples: Iterable[Example], prompts: Mapping[str, str] | None = None, *, quiet: bool = False
    ) -> "Predictor":
        """A new predictor that also knows these classes by name. This one is unchanged.

        Args:
            examples: (photo, boxes by class). [] says that the photo shows none, and a class left out says nothing.
            prompts: the words to start a class from, where its name would mean little to the detector.
            quiet: do not print the `outcome`.
        """
        labeller, examples = self._labeller, checked_examples(examples)
        names = classes_of([name for _, classes in examples for name in classes])
        classes = classes_of({name: (prompts or {}).get(name) or labeller.words_for(name) for name in names})
        photos, viewed = [], []
        for number, (image, boxes) in enumerate(examples):
            photos.append(labelled(number, (photo := self._photos[image]).size, boxes))
            viewed.append(photo.viewed(self.effort))
        lessons, outcome = learn(labeller, classes, photos, viewed.__getitem__)
        if not quiet:
            print(outcome, file=sys.stderr)
        learnt = copy.copy(self)
        learnt._stored = self._stored._replace(card=self._stored.card.taught(lessons))
        learnt._photos, learnt.outcome = self._photos, outcome
        return learnt

    def save(self, file: str | Path) -> None:
        """Write the model, with all that it has learnt, for `Predictor(file)`."""
        export_weights(self._stored, user_path(file))

    @property
    def classes(self) -> list[str]:
        """Those that it has learnt."""
        return [name for lesson in self._stored.card.lessons for name in lesson.classes]

    @property
    def can_learn(self) -> bool:
        return self._proposer.detector is not None

    @property
    def _labeller(self) -> Labeller:
        if self._proposer.detector is None:
            raise GroundingError("Learning classes needs a model whose regions come from a detector, such as OWL-ViT.")
        return Labeller(self._proposer.detector, self._stored.card.lessons)

    def _detects(self, name: str) -> bool:
        """Whether a class is scored region by region. Otherwise the network answers it, as a chain of one phrase."""
        return self.can_learn and (not self._stored.card.chain_labels or self._labeller.knows(name))

    def _for_the_network(self, chains: Sequence[Chain]) -> tuple[list[Chain], list[int]]:
        """The chains that it answers, and the numbers of their phrases."""
        own = [chain for chain in chains if chain.words is None or not self._detects(chain.caption.text)]
        owners = (chain for chain in chains for _ in chain.caption.phrases)
        return own, [row for row, chain in enumerate(owners) if chain in own]

    def _find(self, photo: KnownPhoto, classes: Mapping[str, str]) -> dict[str, Found]:
        for name, words in classes.items():
            if denies(words) and name not in self.classes:
                warnings.warn(
                    f"The detector cannot read the denial in the label {words!r:.60}, and will find what it names. "
                    "Teach it the class from a few photos, or ask for one such thing in [brackets].",
                    stacklevel=3,
                )
        if (key := (photo.key, self.effort, *classes.items())) not in self._found:
            self._found[key] = self._labeller.find(photo.viewed(self.effort), classes) if classes else {}
        return self._found[key]

    def _answer(
        self, photo: KnownPhoto, chains: Sequence[Chain], pins: Pins | None = None, threshold: float | None = None
    ) -> list[GroundedPhrase]:
        owners = dict(enumerate(chain for chain in chains for _ in chain.caption.phrases))
        fixed, (sentences, rows) = checked_boxes(pins, len(owners), photo.size), self._for_the_network(chains)
        phrases = dict(zip(rows, self._answers.phrases(photo, sentences, _among(rows, fixed)), strict=True))
        classes = {row: chain for row, chain in owners.items() if row not in phrases}
        found = self._find(photo, {chain.caption.text: str(chain.words) for chain in classes.values()})
        for row, chain in classes.items():
            phrase = class_phrase(chain, found[chain.caption.text], photo.size, threshold)
            phrases[row] = pinned(phrase, fixed[row]) if row in fixed else phrase
        return [phrases[row] for row in owners]

    def _chains(self, typed: Typed) -> list[Chain]:
        if not isinstance(typed, str) or typed in self.classes:
            return read_typed([typed] if isinstance(typed, str) else typed, self._find_phrases)
        if typed not in self._read:
            self._read[typed] = read_typed(typed, self._find_phrases)
        return self._read[typed]


def _checked(threshold: float | None) -> float | None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise GroundingError(f"The threshold must be from 0 to 1, and is {threshold!r:.40}.")
    return threshold


def _among(rows: Sequence[int], boxes: Boxes) -> Boxes:
    """Numbered by their place among `rows`."""
    return {place: boxes[row] for place, row in enumerate(rows) if row in boxes}
