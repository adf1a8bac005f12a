"""How well the masks fit COCO's, where a phrase's box hits. The baseline is the filled box."""

import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median

import numpy as np
from pycocotools.coco import COCO
from tqdm import tqdm

from benchmarks.questions.asking import Scores, hits
from grounding import Predictor
from grounding.text.english import with_article


def _iou(mask: np.ndarray, gold: np.ndarray) -> float:
    return int((mask & gold).sum()) / max(int((mask | gold).sum()), 1)


def score(predictor: Predictor, root: Path, names: Sequence[str]) -> Scores:
    """Each class of a photo is asked for, as "a dog". The last row is in seconds, and not in percent."""
    coco, photos = COCO(root / "annotations/instances_train2017.json"), root / "train2017"
    masked, filled, seconds = [], [], []
    for image in tqdm([one for one in coco.imgs.values() if one["file_name"] in names], "Asking", unit="photo"):
        objects = [one for one in coco.imgToAnns[image["id"]] if not one["iscrowd"]]
        classes = sorted({one["category_id"] for one in objects})
        captions = [f"[{with_article(coco.cats[one]['name'])}]" for one in classes]
        predictor.predict_many(photos / image["file_name"], captions)
        start = time.perf_counter()
        answers = predictor.predict_many(photos / image["file_name"], captions, masks=True)
        seconds.append(time.perf_counter() - start)
        for category, (phrase,) in zip(classes, answers, strict=True):
            instance = phrase.instances[0]
            for one in (one for one in objects if one["category_id"] == category):
                x, y, width, height = one["bbox"]
                if hits(instance.box, (x, y, x + width, y + height)) and instance.mask is not None:
                    gold, (left, top, right, bottom) = coco.annToMask(one) > 0, map(round, instance.box)
                    box = np.zeros_like(gold)
                    box[top:bottom, left:right] = True
                    masked.append(_iou(instance.mask, gold))
                    filled.append(_iou(box, gold))
                    break
    return {
        "mask IoU": (100 * fmean(masked), len(masked)),
        "mask IoU of the filled box": (100 * fmean(filled), len(filled)),
        "seconds more for a photo": (median(seconds), len(seconds)),
    }
