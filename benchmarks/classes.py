"""AP on the classes of a detection set: the plain detector's, and ours before and after learning."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torchvision.ops import batched_nms, box_convert
from tqdm import tqdm

from benchmarks.questions.asking import Scores
from grounding import Detector
from grounding.detection.average_precision import Scored, mistakes
from grounding.io.images import read_image
from grounding.structures.objects import AnnotatedPhoto, Detection

Photos = Sequence[tuple[Path, AnnotatedPhoto]]
_DETECTOR = "google/owlvit-base-patch32"
_MOST_BOXES = 300


def _ap(val: Photos, found: Sequence[Sequence[Detection]], classes: Sequence[str]) -> tuple[float, int]:
    return 100 * Scored([photo for _, photo in val], found, classes, by_size=False).ap, len(val)


@torch.no_grad()
def plain(val: Photos, classes: Sequence[str]) -> Scores:
    """What a user could write with transformers alone: "a photo of a ...", and NMS at 0.5 within each class."""
    from transformers import OwlViTForObjectDetection, OwlViTProcessor

    model = OwlViTForObjectDetection.from_pretrained(_DETECTOR)
    processor = OwlViTProcessor.from_pretrained(_DETECTOR)
    prompts = [f"a photo of a {name.replace('-', ' ').replace('_', ' ')}" for name in classes]
    queries = model.owlvit.text_projection(model.owlvit.text_model(**processor(text=prompts, return_tensors="pt"))[1])
    found = []
    for path, photo in tqdm(val, "The plain detector", unit="photo"):
        grid = model.image_embedder(processor(images=read_image(path), return_tensors="pt").pixel_values)[0]
        features, frame = grid.flatten(1, 2), torch.tensor((photo.width, photo.height) * 2)
        boxes = box_convert(model.box_predictor(features, grid)[0], "cxcywh", "xyxy") * frame
        chances = model.class_predictor(features, queries[None])[0][0].sigmoid().flatten()
        scores, best = chances.topk(min(10 * _MOST_BOXES, len(chances)))
        boxes, labels = boxes[best // len(classes)], best % len(classes)
        kept = batched_nms(boxes, scores, labels, 0.5)[:_MOST_BOXES]
        rows = zip(labels[kept].tolist(), boxes[kept].tolist(), scores[kept].tolist(), strict=True)
        found.append([Detection(classes[label], tuple(box), score) for label, box, score in rows])
    return {"AP of the plain detector": _ap(val, found, classes)}


def _plainly_shows(photo: AnnotatedPhoto, name: str) -> bool:
    boxes = (one.box for one in photo.annotations if one.label == name)
    return any(10 * (right - left) * (bottom - top) >= photo.width * photo.height for left, top, right, bottom in boxes)


def ours(detector: Detector, train: Photos, val: Photos, classes: Sequence[str]) -> Scores:
    """With no `train` photos, nothing is learnt."""
    every, verdicts, people = [], list[str](), list[bool]()
    for path, photo in tqdm(val, "Detecting", unit="photo"):
        every.append(detector.detect(path, classes, 0))
        verdicts += [one["verdict"] for one in mistakes(photo, detector.detect(path, classes))["boxes"]]
        people += [bool(detector.detect(path, ["person"]))] if _plainly_shows(photo, "person") else []
    right = verdicts.count("right")
    scores = {"AP": _ap(val, every, classes), "F1 at the threshold": (200 * right / (right + len(verdicts)), len(val))}
    if people:
        scores["a large person is found"] = 100 * sum(people) / len(people), len(people)
    if train:
        learnt = detector.learn_from(train, {})
        scores["AP after learning"] = _ap(val, [learnt.detect(path, classes, 0) for path, _ in val], classes)
    return scores
