"""Finding every thing of some classes in a photo."""

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import nms

from grounding.model.detection.fusion import fused
from grounding.model.detection.lesson import UNTAUGHT, Lesson
from grounding.regions.efforts import Viewed
from grounding.regions.protocols import Detector
from grounding.structures.boxes import HIT_IOU, in_pixels, stacked
from grounding.structures.english import photo_of
from grounding.structures.labels import Detection

# With no threshold, this many are given, which is what AP is computed from.
BEST = 300
_SAME_THING = 0.7
_SURELY_READ = 24


class Found(NamedTuple):
    """One class's [T, 4] boxes in the unit frame, their [T] falling chances of being right, and its own threshold."""

    boxes: Tensor
    chances: Tensor
    cut: float

    def above(self, threshold: float | None) -> "Found":
        """One box for each thing that reaches `threshold`, or the class's own."""
        count = int((self.chances >= (self.cut if threshold is None else threshold)).sum())
        kept = nms(self.boxes[:count], self.chances[:count], HIT_IOU)
        return self._replace(boxes=self.boxes[kept], chances=self.chances[kept])


class Labeller:
    """A class is answered on its own, by the latest of the `lessons` that has it, or else by the detector."""

    def __init__(self, detector: Detector, lessons: Sequence[Lesson] = ()) -> None:
        self.detector, self.lessons = detector, lessons
        exact = {name: (number, row) for number, one in enumerate(lessons) for row, name in enumerate(one.classes)}
        self._places = {name.casefold(): place for name, place in exact.items()} | exact

    def _place(self, name: str) -> tuple[int, int] | None:
        return self._places.get(name) or self._places.get(name.casefold())

    def knows(self, name: str) -> bool:
        return self._place(name) is not None

    def words_for(self, name: str) -> str:
        place = self._place(name)
        return list(self.lessons[place[0]].classes.values())[place[1]] if place else name

    def queries(self, prompts: Sequence[str]) -> Tensor:
        texts = [photo_of(re.sub(r"[-_\s]+", " ", words).strip()) for words in prompts]
        for words, text in zip(prompts, texts, strict=True):
            # A detector that no longer notices one more word has already stopped reading.
            if len(words) > _SURELY_READ and self.detector.queries([text, f"{text} x"]).diff(dim=0).abs().max() < 1e-5:
                warnings.warn(f"The detector reads only the start of {words!r:.100}. Shorten it.", stacklevel=2)
        return self.detector.queries(texts)

    @torch.no_grad()
    def find(self, viewed: Viewed, classes: Mapping[str, str]) -> dict[str, Found]:
        """`classes` gives the words for each name. A class that was learnt keeps those that it was learnt with."""
        regions, found = viewed.regions, {}
        prompts = [self.words_for(name) if self.knows(name) else words for name, words in classes.items()]
        features, boxes = regions.features.float(), dict[int, Tensor]()
        for name, logits in zip(classes, regions.logits(self.queries(prompts)), strict=True):
            own, calibration = regions.boxes, UNTAUGHT
            if place := self._place(name):
                lesson = self.lessons[place[0]]
                own = boxes[place[0]] = boxes[place[0]] if place[0] in boxes else lesson.boxes(regions)
                logits, calibration = lesson.logits(features, logits[None], [place[1]])[0], lesson.calibration
            things, logits = fused(viewed, own, logits)
            found[name] = Found(things, calibration.chances(logits), calibration.cut)
        return found


def detections(found: Mapping[str, Found], size: tuple[float, float], threshold: float | None) -> list[Detection]:
    """Surest first, in pixels. A thing may stand under several classes. A `threshold` of 0 gives the `BEST`."""
    if not found:
        return []
    kept = [one if threshold == 0 else one.above(threshold) for one in found.values()]
    labels = [name for name, one in zip(found, kept, strict=True) for _ in range(len(one.boxes))]
    chances, order = torch.cat([one.chances for one in kept]).sort(descending=True, stable=True)
    order = order[: BEST if threshold == 0 else None]
    rows = zip(order.tolist(), torch.cat([one.boxes for one in kept])[order].tolist(), chances.tolist(), strict=False)
    return [Detection(labels[index], in_pixels(box, *size), chance) for index, box, chance in rows]


def one_class_each(found: Sequence[Detection]) -> list[Detection]:
    """Where classes claim one box, the surest keeps it. A hat on a person has a box of its own, so both stay."""
    boxes, scores = stacked([[one.box for one in found]])[0, : len(found)], torch.tensor([one.score for one in found])
    return [found[index] for index in nms(boxes, scores, _SAME_THING).tolist()]
