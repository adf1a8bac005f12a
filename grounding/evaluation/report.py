"""The report page: report.html with one run's data inside it."""

import base64
import json
import logging
from pathlib import Path

from grounding.errors import GroundingError
from grounding.evaluation import tables
from grounding.evaluation.analysis import analyse
from grounding.io.files import read_json
from grounding.io.images import thumbnail
from grounding.runs.folder import RunFolder

log = logging.getLogger(__name__)

_THUMBNAIL_SIDE = 360


def render_report(run: RunFolder, split: str | None, images: Path) -> str:
    settings = run.read_settings()
    if not run.metrics.is_file():
        raise GroundingError(f"{run.path} has no results yet. Finish it with resume={run.path}")
    metrics = read_json(run.metrics)
    if not metrics:
        raise GroundingError(f"{run.path} has no val split, so it scored nothing that could be shown.")
    split = split or next(iter(metrics))
    photos = run.read_outcomes(split)
    analysis = analyse(photos)
    labels = read_json(run.detections(split)) if "detection" in metrics[split] else None
    photos = labels["photos"] if labels else photos
    thumbnails = [_thumbnail(images / photo["file"]) for photo in photos]
    if absent := thumbnails.count(None):
        log.warning("%d images are not in %s, so only their boxes are drawn. Use --images DIR.", absent, images)
    data = {
        "title": f"{run.path.resolve().name}: {split}",
        "protocol": settings.protocol,
        "tables": tables.all_of(metrics[split], analysis),
        "curves": {name: points for name, points in run.read_curves().items() if name.startswith(("train/", "val/"))},
        "settings": {key: json.dumps(value) for key, value in settings.flat().items()},
        "provenance": run.read_provenance().get("starts", []),
        "photos": photos,
        "precision": labels and labels["curves"],
        "thumbnails": thumbnails,
    }
    # With no "<" in it, no caption can end the element that holds the data.
    embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return Path(__file__).with_name("report.html").read_text(encoding="utf-8").replace("@DATA@", embedded)


def _thumbnail(path: Path) -> str | None:
    if not path.is_file():
        return None
    return "data:image/jpeg;base64," + base64.b64encode(thumbnail(path, _THUMBNAIL_SIDE)).decode()
