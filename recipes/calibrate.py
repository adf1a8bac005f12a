"""Fit the calibration that ships with the package, on the train split of a COCO set. docs/labels.md has the method."""

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from grounding.cli.console import console
from grounding.data.sets import Coco
from grounding.detection import calibration
from grounding.detection.average_precision import mistakes
from grounding.detection.calibration import UNCALIBRATED, Calibration, Platt
from grounding.detection.fitting import Fitter, Rows, sampled
from grounding.detection.fusion import fused
from grounding.detection.prompts import prompt_for
from grounding.detection.stored_views import StoredViews
from grounding.errors import GroundingError
from grounding.io.devices import best_device
from grounding.io.own_files import OwnFiles, job_name
from grounding.io.weight_files import weights_bytes
from grounding.runs.checkpoint import checkpoint_path, load_checkpoint
from grounding.runs.parts import build_regions, has_detector
from grounding.runs.settings import default_cache
from grounding.structures.boxes import in_pixels
from grounding.structures.objects import AnnotatedPhoto, Detection

# A class gets a probe if this many photos show it. The probes learn from a sample of each photo's regions.
FEWEST_PHOTOS, REGIONS_A_PHOTO = 10, 200
# Boxes below this logit are all but never right.
FLOOR = -5.0
# L2 penalties. The probes' was chosen by AP on val, and the offset's by the loss on classes that the fit left out.
PROBE_PENALTY, WORD_PENALTY = 4.0, 3.0
# On val, a higher one gains little F1 and leaves photos of people with no box.
THRESHOLD = 0.16


def with_probes(photos: Sequence[AnnotatedPhoto], views: StoredViews, names: list[str], queries: Tensor) -> Calibration:
    showing = Counter(name for photo in photos for name in {one.label for one in photo.annotations})
    common = torch.tensor([showing[name] >= FEWEST_PHOTOS for name in names])
    if not common.any():
        return UNCALIBRATED
    each = [
        sampled(number, one, views(number), names, queries, REGIONS_A_PHOTO, 0) for number, one in enumerate(photos)
    ]
    rows = Rows(*map(torch.cat, zip(*each, strict=True)))
    rows = rows._replace(**{key: getattr(rows, key)[:, common] for key in ("detected", "targets", "weights")})
    (corrections,) = Fitter(rows).corrections(torch.ones(1, len(rows.photos), dtype=torch.bool), [PROBE_PENALTY])
    return UNCALIBRATED._replace(classes=queries[common], corrections=corrections[0], centre=queries.mean(0))


def judged_boxes(
    photos: Sequence[AnnotatedPhoto], views: StoredViews, names: list[str], queries: Tensor, probes: Calibration
) -> Tensor:
    """[boxes, 4]: each one's class number, its logit, its class's best logit in the photo, and whether it is right."""
    rows = []
    for number, photo in enumerate(photos):
        regions = (augmented := views(number)).regions
        features = regions.features.float()
        for index, (name, query, scores) in enumerate(zip(names, queries, regions.logits(queries), strict=True)):
            boxes, logits = fused(augmented, regions.boxes, probes.corrected(features, scores, query))
            found = [
                Detection(name, in_pixels(box, photo.width, photo.height), logit)
                for box, logit in zip(boxes.tolist(), logits.tolist(), strict=True)
                if logit > FLOOR
            ]
            judged = [one for one in mistakes(photo, found)["boxes"] if one["verdict"] != "missed"]
            rows += [(index, one["score"], float(logits[0]), one["verdict"] == "right") for one in judged]
    if not rows:
        raise GroundingError("The detector finds nothing in these photos, so there is nothing to calibrate it on.")
    return torch.tensor(rows)


def with_levels(probes: Calibration, rows: Tensor, queries: Tensor) -> Calibration:
    """By logistic regression."""
    classes, logits, best, right = rows.double().unbind(1)
    scale = queries.norm(dim=1).mean()
    line, word = (torch.zeros(size, dtype=torch.double, requires_grad=True) for size in (3, queries.shape[1]))
    optimizer = torch.optim.LBFGS([line, word], max_iter=500, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        odds = line[0] * logits + line[1] * best + line[2] + (queries.double() / scale @ word)[classes.long()]
        total = functional.binary_cross_entropy_with_logits(odds, right, reduction="sum")
        total = total + WORD_PENALTY / 2 * word @ word
        total.backward()
        return total

    optimizer.step(loss)
    slope, of_best, intercept = line.tolist()
    platt = Platt(slope, intercept, THRESHOLD)
    return probes._replace(platt=platt, word=word.detach().float() / scale / slope, best=of_best / slope)


def calibrated(data: Coco, detector: Any, cache_dir: Path) -> bytes:
    photos, names = data.labelled("train"), list(data.classes)
    views = StoredViews(data, photos, detector, "normal", cache_dir)
    queries = detector.queries([prompt_for(name).wanted for name in names])
    probes = with_probes(photos, views, names, queries)
    tensors = with_levels(probes, judged_boxes(photos, views, names, queries, probes), queries)._asdict()
    fields = {"format_version": calibration.FORMAT_VERSION, "platt": tensors.pop("platt"), "best": tensors.pop("best")}
    tensors["fingerprint"] = detector.queries([calibration.FINGERPRINT])[0]
    print(fields)
    return weights_bytes(calibration.KIND, fields, tensors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the COCO set")
    parser.add_argument("output", type=Path, help="the safetensors file to write")
    parser.add_argument("--checkpoint", default="shipped", help="the model whose detector it is for")
    parser.add_argument("--trust", action="store_true", help="let it import classes from outside this package")
    parser.add_argument("--cache-dir", type=Path, default=default_cache(), help="for the regions")
    parser.add_argument("--device", help="for the detector (default: CUDA if there is one)")
    arguments = parser.parse_args()
    with console():
        own = OwnFiles(arguments.output.parent, job_name("calibrate.py", arguments.root))
        own.check(arguments.output)
        settings = load_checkpoint(checkpoint_path(arguments.checkpoint), arguments.trust).card.settings
        if not has_detector(settings):
            raise GroundingError(f"{arguments.checkpoint} has no detector of classes to calibrate.")
        detector = build_regions(settings, arguments.device or best_device())
        own.write(arguments.output, calibrated(Coco(arguments.root), detector, arguments.cache_dir))
