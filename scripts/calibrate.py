"""Fit the calibration that ships with the package, on the train split of a COCO set. docs/method.md has the method."""

import argparse
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from grounding.detection import calibration
from grounding.detection.average_precision import mistakes
from grounding.detection.fusion import fused
from grounding.detection.prompts import prompt_for
from grounding.detection.records import Detection
from grounding.detection.sets import Coco
from grounding.detection.stored_views import StoredViews
from grounding.io.own_files import job_name, write_own
from grounding.io.weight_files import weights_bytes
from grounding.regions.owl import Owl
from grounding.runs.checkpoint import SHIPPED_GROUNDER, load_checkpoint
from grounding.runs.parts import build_regions
from grounding.runs.settings import default_cache
from grounding.structures.boxes import in_pixels

# Boxes below this logit are all but never right.
FLOOR = -5.0
# The L2 penalty on a word's offset, chosen by the loss on classes that were held out of the fit.
PENALTY = 3.0
# On val, a higher one gains little F1 and leaves photos of people with no box.
THRESHOLD = 0.16


def judged_boxes(data: Coco, detector: Owl, queries: Tensor) -> Tensor:
    """[boxes, 4]: each one's class number, its logit, its class's best logit in the photo, and whether it is right."""
    photos, rows = data.labelled("train"), []
    views = StoredViews(data, photos, detector, "normal", default_cache())
    for number, photo in enumerate(photos):
        augmented = views(number)
        for index, (name, scores) in enumerate(zip(data.classes, augmented.regions.logits(queries), strict=True)):
            boxes, logits = fused(augmented, augmented.regions.boxes, scores)
            found = [
                Detection(name, in_pixels(box, photo.width, photo.height), logit)
                for box, logit in zip(boxes.tolist(), logits.tolist(), strict=True)
                if logit > FLOOR
            ]
            judged = [one for one in mistakes(photo, found)["boxes"] if one["verdict"] != "missed"]
            rows += [(index, one["score"], float(logits[0]), one["verdict"] == "right") for one in judged]
    return torch.tensor(rows)


def fitted(rows: Tensor, queries: Tensor) -> calibration.Calibration:
    """By logistic regression."""
    classes, logits, best, right = rows.double().unbind(1)
    scale = queries.norm(dim=1).mean()
    line, word = (torch.zeros(size, dtype=torch.double, requires_grad=True) for size in (3, queries.shape[1]))
    optimizer = torch.optim.LBFGS([line, word], max_iter=500, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        odds = line[0] * logits + line[1] * best + line[2] + (queries.double() / scale @ word)[classes.long()]
        total = functional.binary_cross_entropy_with_logits(odds, right, reduction="sum") + PENALTY / 2 * word @ word
        total.backward()
        return total

    optimizer.step(loss)
    slope, of_best, intercept = line.tolist()
    platt = calibration.Platt(slope, intercept, THRESHOLD)
    return calibration.Calibration(platt, word.detach().float() / scale / slope, of_best / slope)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the COCO set")
    parser.add_argument("output", type=Path, help="the safetensors file to write")
    arguments = parser.parse_args()
    data, detector = Coco(arguments.root), build_regions(load_checkpoint(SHIPPED_GROUNDER).card.settings)
    queries = detector.queries([prompt_for(name).wanted for name in data.classes])
    platt, word, best = fitted(judged_boxes(data, detector, queries), queries)
    assert word is not None
    fields = {"format_version": calibration.FORMAT_VERSION, "platt": platt, "best": best}
    tensors = {"fingerprint": detector.queries([calibration.FINGERPRINT])[0], "word": word}
    write_own(arguments.output, weights_bytes(calibration.KIND, fields, tensors), job_name("calibrate.py", data.root))
    print(fields)


if __name__ == "__main__":
    main()
