"""The reader of MDETR-style annotation JSON."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, FiniteFloat, PositiveFloat

from grounding.data.records import Photo, Phrase, check_span, checked_caption, same_photo
from grounding.errors import GroundingError, listed
from grounding.files import read_json, validated
from grounding.images import image_id
from grounding.model.text import Span


class _Entry(BaseModel, coerce_numbers_to_str=True, allow_inf_nan=False):
    id: str
    file_name: str
    caption: str
    width: PositiveFloat
    height: PositiveFloat
    sentence_id: int | None = None
    tokens_positive_eval: list[list[Span]] | None = None


class _Annotation(BaseModel, coerce_numbers_to_str=True):
    image_id: str
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    tokens_positive: list[Span]


class _File(BaseModel):
    images: list[_Entry]
    annotations: list[_Annotation]


def read_mdetr(path: Path) -> list[Photo]:
    content = validated(_File, read_json(path), path)
    annotations = defaultdict(list)
    for annotation in content.annotations:
        annotations[annotation.image_id].append(annotation)

    photos: dict[str, Photo] = {}
    seen = set()
    for index, entry in enumerate(content.images):
        place = f"{path}, images[{index}] (id {entry.id})"
        file, size = entry.file_name.strip(), (entry.width, entry.height)
        photo = same_photo(photos.get(image_id(file)), Photo(image_id(file), file, *size, ()), place)
        number = len(photo.captions) if entry.sentence_id is None else entry.sentence_id
        if entry.id in seen or any(caption.number == number for caption in photo.captions):
            raise GroundingError(f"{place} repeats the id or the sentence_id of an earlier entry. Keep one.")
        seen.add(entry.id)
        caption = checked_caption(number, entry.caption, _phrases(entry, annotations[entry.id], place), size, place)
        photos[photo.id] = photo._replace(captions=(*photo.captions, caption))
    if orphans := sorted(annotations.keys() - seen):
        raise GroundingError(f"{path}: annotations name the image_id {listed(orphans)}, which no entry of images has.")
    return list(photos.values())


def _phrases(entry: _Entry, annotations: Sequence[_Annotation], place: str) -> list[Phrase]:
    mentions = [_joined(entry.caption, annotation.tokens_positive, place) for annotation in annotations]
    boxes = defaultdict(list)
    if entry.tokens_positive_eval is None:
        for annotation, spans in zip(annotations, mentions, strict=True):
            for span in spans:
                boxes[span].append(annotation.bbox)
    else:
        for pieces in filter(None, entry.tokens_positive_eval):
            spans = _joined(entry.caption, pieces, place)
            start, end = spans[0][0], spans[-1][1]
            boxes[start, end] = [
                annotation.bbox
                for annotation, own in zip(annotations, mentions, strict=True)
                if any(left < end and start < right for left, right in own)
            ]
    return [Phrase(span, tuple((x, y, x + w, y + h) for x, y, w, h in found)) for span, found in boxes.items()]


def _joined(text: str, spans: Sequence[Span], place: str) -> list[Span]:
    """Join spans that only white space parts: some data sets list a phrase word by word."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        check_span(text, (start, end), place)
        if joined and not text[joined[-1][1] : start].strip():
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined
