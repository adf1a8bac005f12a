"""Scoring every region of a photo for some classes."""

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import nms

from grounding.detection.calibration import calibration_of, corrected
from grounding.detection.fusion import fused
from grounding.detection.probe import Probe
from grounding.detection.prompts import Prompt, check_distinct, prompt_for
from grounding.detection.views import AugmentedRegions
from grounding.regions.protocols import Detector
from grounding.structures.boxes import HIT_IOU, in_pixels, overlaps
from grounding.structures.objects import Detection

# With a threshold of 0, at least this many are given, which is what AP is computed from.
BEST = 300


class ScoredBoxes(NamedTuple):
    """One class's [T, 4] boxes in the unit frame, their [T] falling scores, and its own threshold."""

    boxes: Tensor
    chances: Tensor
    threshold: float

    def above(self, threshold: float | None) -> "ScoredBoxes":
        """One box for each object that reaches `threshold`, or the class's own."""
        count = int((self.chances >= (self.threshold if threshold is None else threshold)).sum())
        kept = nms(self.boxes[:count], self.chances[:count], HIT_IOU)
        return self._replace(boxes=self.boxes[kept], chances=self.chances[kept])

    def without(self, other: "ScoredBoxes") -> "ScoredBoxes":
        """Less the boxes that are, or that hold, one of the other's objects."""
        overlap, _, holds = overlaps(self.boxes, other.above(None).boxes)
        kept = ~((overlap >= HIT_IOU) | (holds >= HIT_IOU)).any(1)
        return self._replace(boxes=self.boxes[kept], chances=self.chances[kept])


_NONE = ScoredBoxes(torch.zeros(0, 4), torch.zeros(0), 1.0)


class Classifier:
    """A class is answered on its own, by the latest of the `probes` that has it, or else by the detector."""

    def __init__(self, detector: Detector, probes: Sequence[Probe] = ()) -> None:
        self.detector, self.probes, self.calibration = detector, probes, calibration_of(detector)
        exact = {name: (probe, row) for probe in probes for row, name in enumerate(probe.classes)}
        self._places = {name.casefold(): place for name, place in exact.items()} | exact

    def _place(self, name: str) -> tuple[Probe, int] | None:
        return self._places.get(name) or self._places.get(name.casefold())

    def knows(self, name: str) -> bool:
        return self._place(name) is not None

    def words_for(self, name: str) -> str:
        place = self._place(name)
        return list(place[0].classes.values())[place[1]] if place else name

    def _prompt(self, name: str, words: str) -> Prompt:
        """A class that was learnt keeps the words that it was learnt with."""
        if (place := self._place(name)) is None:
            return prompt_for(words)
        (probe, row), read = place, prompt_for(self.words_for(name))
        return read if read.negated and not probe.corrections[row].any() else Prompt(probe.prompts[row])

    def check(self, classes: Mapping[str, str]) -> None:
        """Say which classes cannot be looked for as they are named."""
        prompts = {name: self._prompt(name, words).wanted for name, words in classes.items()}
        check_distinct(self.detector, {name: text for name, text in prompts.items() if not self.knows(name)})
        for name in (name for name, text in prompts.items() if not text):
            warnings.warn(
                f"The class {name!r:.60} says only what it is not, so it gets no box. Give it a prompt, such as "
                "'bare head' for no_helmet, or teach it from a few photos.",
                stacklevel=4,
            )

    @torch.no_grad()
    def find(self, augmented: AugmentedRegions, classes: Mapping[str, str]) -> dict[str, ScoredBoxes]:
        """`classes` gives the words for each name."""
        prompts = {name: self._prompt(name, words) for name, words in classes.items()}
        regions, texts = augmented.regions, list({text: 0 for prompt in prompts.values() for text in prompt if text})
        if not texts:
            return {}
        queries = self.detector.queries(texts)
        detected = dict(zip(texts, zip(queries, regions.logits(queries), strict=True), strict=True))
        features, moved = regions.features.float(), {id(probe): probe.boxes(regions) for probe in self.probes}

        def scored(text: str, place: tuple[Probe, int] | None = None) -> ScoredBoxes:
            (query, logits), boxes, platt = detected[text], regions.boxes, self.calibration.platt
            is_untaught = not place or place[0].is_adjusted
            if place:
                probe, row = place
                boxes, logits, platt = (
                    moved[id(probe)],
                    corrected(features, logits, probe.corrections[row]),
                    probe.platt,
                )
            if is_untaught:
                logits = self.calibration.corrected(features, logits, query)
            boxes, logits = fused(augmented, boxes, logits)
            if is_untaught:
                logits = self.calibration.adjusted(logits, query)
            return ScoredBoxes(boxes, platt.chances(logits), platt.threshold)

        found = {}
        for name, (wanted, negated) in prompts.items():
            found[name] = scored(wanted, self._place(name)) if wanted else _NONE
            if wanted and negated:
                found[name] = found[name].without(scored(negated))
        return found


def detections(found: Mapping[str, ScoredBoxes], size: tuple[float, float], threshold: float | None) -> list[Detection]:
    """Surest first, in pixels. An object may stand under several classes.

    A `threshold` of 0 gives the `BEST`, or in a dense photo all that reach their class's own threshold.
    """
    if not found:
        return []
    kept = [one if threshold == 0 else one.above(threshold) for one in found.values()]
    labels = [name for name, one in zip(found, kept, strict=True) for _ in range(len(one.boxes))]
    chances, order = torch.cat([one.chances for one in kept]).sort(descending=True, stable=True)
    if threshold == 0:
        order = order[: max(BEST, sum(int((one.chances >= one.threshold).sum()) for one in kept))]
    rows = zip(order.tolist(), torch.cat([one.boxes for one in kept])[order].tolist(), chances.tolist(), strict=False)
    return [Detection(labels[index], in_pixels(box, *size), chance) for index, box, chance in rows]
