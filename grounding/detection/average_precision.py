"""Average precision (AP) of detections. pycocotools does the matching and the sums, so the figures are its own."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from grounding.structures.boxes import HIT_IOU, Box, iou, overlaps, stacked
from grounding.structures.objects import AnnotatedPhoto, Annotation, Detection

_FIGURES = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")


def _record(photo: int, category: int, box: Box) -> dict[str, Any]:
    width, height = box[2] - box[0], box[3] - box[1]
    return {"image_id": photo, "category_id": category, "bbox": [*box[:2], width, height], "area": width * height}


def _indexed(photos: int, categories: int, records: list[dict[str, Any]]) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": number} for number in range(photos)],
        "categories": [{"id": number} for number in range(categories)],
        "annotations": [record | {"id": number} for number, record in enumerate(records, 1)],
    }
    coco.createIndex()
    return coco


class Scored:
    """Each photo's detections against its gold boxes. A class counts only in the photos that were checked for it.

    Args:
        by_size: False leaves out the figures by size, which take three quarters of the time.
    """

    def __init__(
        self,
        photos: Sequence[AnnotatedPhoto],
        found: Sequence[Sequence[Detection]],
        classes: Sequence[str],
        by_size: bool = True,
    ) -> None:
        self.classes, numbers = classes, {name: number for number, name in enumerate(classes)}
        gold, guessed = [], []
        for index, (photo, own) in enumerate(zip(photos, found, strict=True)):
            for one in photo.annotations:
                # pycocotools ignores a box whose area is in no range, and still matches it by IoU.
                area = -1 if one.ignored and not one.is_crowd else one.area
                record = _record(index, numbers[one.label], one.box) | {"iscrowd": int(one.is_crowd)}
                gold.append(record if area is None else record | {"area": area})
            guessed += [
                _record(index, numbers[label], box) | {"score": score, "iscrowd": 0}
                for label, box, score in own
                if label in photo.checked
            ]
        with contextlib.redirect_stdout(io.StringIO()):
            self.coco = COCOeval(*(_indexed(len(photos), len(classes), own) for own in (gold, guessed)), "bbox")
            # COCO counts only the best 100 of a class in a photo, which would cap the recall of a dense one.
            self.coco.params.maxDets = [max(map(len, found), default=1)]
            if not by_size:
                self.coco.params.areaRng = self.coco.params.areaRng[:1]
            self.coco.evaluate()
            self.coco.accumulate()
        # [IoU thresholds, recalls, classes, sizes], and -1 where there is no gold box.
        self.precision = self.coco.eval["precision"][..., 0]

    @property
    def ap(self) -> float:
        return _mean(self.precision[..., 0]) or 0.0

    def results(self) -> dict[str, Any]:
        """Fractions. A size or a class with no gold box has None."""
        every = self.precision[..., 0]
        parts = (every, every[0], every[5], *np.moveaxis(self.precision[..., 1:], 3, 0))
        by_class = {name: _mean(every[:, :, index]) for index, name in enumerate(self.classes)}
        return dict(zip(_FIGURES, map(_mean, parts), strict=False)) | {"by_class": by_class}

    def curves(self) -> dict[str, list[float]]:
        """Each class's precision at IoU 0.5, at recalls from 0 to 1 in steps of 0.01."""
        curves = zip(self.classes, self.precision[0, :, :, 0].T, strict=True)
        return {name: curve.round(3).tolist() for name, curve in curves if curve[0] >= 0}

    def verdicts(self, classes: Sequence[str] | None = None) -> tuple[np.ndarray, np.ndarray, int]:
        """The scores of the detections that count, whether each is right at IoU 0.5, and how many gold boxes count."""
        matches = [one for one in self.coco.evalImgs if one and one["aRng"] == self.coco.params.areaRng[0]]
        matches = [one for one in matches if classes is None or self.classes[one["category_id"]] in classes]
        rows = [
            (score, match > 0)
            for one in matches
            for score, match, ignored in zip(one["dtScores"], one["dtMatches"][0], one["dtIgnore"][0], strict=True)
            if not ignored
        ]
        scores, right = np.array(rows, float).reshape(-1, 2).T
        return scores, right > 0, sum(int((one["gtIgnore"] == 0).sum()) for one in matches)


def _mean(precision: np.ndarray) -> float | None:
    return float(precision[precision >= 0].mean()) if (precision >= 0).any() else None


def best_threshold(scores: np.ndarray, right: np.ndarray, gold: int) -> tuple[float, float]:
    """The threshold that gives the highest F1, and that F1."""
    order = np.argsort(-scores, kind="stable")
    f1 = 2 * right[order].cumsum() / (np.arange(1, len(order) + 1) + gold)
    return (float(scores[order[f1.argmax()]]), float(f1.max())) if len(order) else (1.0, 0.0)


def _forgives(ignored: Annotation, box: Box) -> bool:
    overlap, inside, _ = overlaps(stacked([[box]]), stacked([[ignored.box]]))
    return bool((inside if ignored.is_crowd else overlap) >= HIT_IOU)


def mistakes(photo: AnnotatedPhoto, kept: Sequence[Detection]) -> dict[str, Any]:
    """A photo's gold boxes and kept detections, each with its verdict at IoU 0.5. docs/formats.md has the layout."""
    free = [gold for gold in photo.annotations if not gold.ignored]
    boxes = []
    for label, box, score in (one for one in kept if one.label in photo.checked):
        own = [gold for gold in free if gold.label == label]
        ignored = [gold for gold in photo.annotations if gold.ignored and gold.label == label]
        overlap = iou(stacked([[box]]), stacked([[gold.box for gold in own]])).flatten()
        if is_right := bool(overlap.max() >= HIT_IOU):
            free.remove(own[int(overlap.argmax())])
        if is_right or not any(_forgives(gold, box) for gold in ignored):
            boxes.append(
                {"label": label, "box": box, "score": round(score, 3), "verdict": "right" if is_right else "wrong"}
            )
    boxes += [{"label": gold.label, "box": gold.box, "score": None, "verdict": "missed"} for gold in free]
    return {"id": photo.id, "file": photo.file, "size": [photo.width, photo.height], "boxes": boxes}
