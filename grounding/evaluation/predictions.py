"""The prediction file that MDETR's and GLIP's evaluator reads."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, FiniteFloat

from grounding.boxes import Box
from grounding.data.records import Photo
from grounding.errors import GroundingError
from grounding.files import read_json, validated, write_json
from grounding.images import image_id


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
        if image in numbers and sentence not in numbers[image]:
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
    return ranked
