"""The prediction file that MDETR's and GLIP's evaluator reads."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, FiniteFloat

from grounding.errors import GroundingError
from grounding.io.files import read_json, validated, write_json
from grounding.io.images import image_id
from grounding.structures.boxes import Box
from grounding.structures.records import Photo


class _Record(BaseModel):
    image_id: int | str
    sentence_id: int
    boxes: list[list[tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]]]


def write_predictions(path: Path, photos: Sequence[Photo], ranked: Sequence[Sequence[Box]]) -> None:
    remaining = iter(ranked)
    records = [
        {"image_id": photo.id, "sentence_id": caption.number, "boxes": [next(remaining) for _ in caption.boxed]}
        for photo in photos
        for caption in photo.captions
        if caption.boxed
    ]
    write_json(path, records)


def read_predictions(path: Path, photos: Sequence[Photo]) -> list[list[Box]]:
    """The ranked boxes of each boxed phrase of `photos`. Records of other images are left out."""
    content = read_json(path)
    if not isinstance(content, list):
        raise GroundingError(f'{path} must be a JSON list of {{"image_id", "sentence_id", "boxes"}}.')
    numbers = {photo.id: {caption.number for caption in photo.captions} for photo in photos}
    records: dict[tuple[str, int], list[list[Box]]] = {}
    for index, value in enumerate(content):
        record = validated(_Record, value, f"{path}, record {index}")
        image, sentence = image_id(record.image_id), record.sentence_id
        place = f"{path}: image {image}, sentence {sentence}"
        if (image, sentence) in records:
            raise GroundingError(f"{place} has two records. Keep one.")
        if image in numbers and sentence not in numbers[image] and record.boxes:
            raise GroundingError(f"{place} is not in the annotations. Sentence ids count non-empty lines from 0.")
        records[image, sentence] = record.boxes

    ranked: list[list[Box]] = []
    for photo in photos:
        for caption in photo.captions:
            place = f"{path}: image {photo.id}, sentence {caption.number}"
            if (photo.id, caption.number) not in records and caption.boxed:
                raise GroundingError(f"{place} has no record. Predict every caption of the split, or check --split.")
            boxes = records.get((photo.id, caption.number), [])
            if len(boxes) != len(caption.boxed):
                raise GroundingError(
                    f"{place} has boxes for {len(boxes)} phrases, but {len(caption.boxed)} are boxed in the caption."
                )
            ranked += boxes
    _check_frame(path, photos, ranked)
    return ranked


def protocol_note(path: Path) -> str | None:
    """A run ranks boxes in its own way for each protocol, so one of its files gives just one of its figures."""
    other = path.with_name(path.name.replace("_predictions.json", "_any_predictions.json"))
    if other != path and other.is_file() and other.read_bytes() != path.read_bytes():
        return f"{path} ranks boxes for the merged-box protocol. Its run's any-box figure comes from {other}."
    return None


def _check_frame(path: Path, photos: Sequence[Photo], ranked: Sequence[Sequence[Box]]) -> None:
    """Boxes in another form would simply score nothing."""
    boxes = [box for own in ranked for box in own]
    gold = max(max(box) for photo in photos for phrase in photo.phrases for box in phrase.boxes)
    # Boxes that are not clipped overshoot a little.
    if boxes and max(map(max, boxes)) <= 2 < gold:
        raise GroundingError(f"{path}: its boxes are fractions of the image, from 0 to 1. Multiply them into pixels.")
    if len(boxes) >= 20 and 4 * sum(box[2] < box[0] or box[3] < box[1] for box in boxes) > len(boxes):
        raise GroundingError(
            f"{path}: many boxes end before they begin, as x, y, width, height would. Give x1, y1, x2, y2."
        )
