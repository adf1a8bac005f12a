"""What fixing one box does for the rest of its caption."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from grounding.evaluation.recall import hits
from grounding.io.images import read_size
from grounding.prediction.answers import GroundedPhrase
from grounding.prediction.predictor import Predictor
from grounding.structures.boxes import enclosing
from grounding.structures.records import Caption, Photo, Phrase


def _marked(caption: Caption) -> str:
    text = caption.text
    for start, end in (phrase.span for phrase in reversed(caption.boxed)):
        text = f"{text[:start]}[{text[start:end]}]{text[end:]}"
    return text


def _hits(gold: Sequence[Phrase], found: Sequence[GroundedPhrase]) -> list[bool]:
    return hits(gold, [[phrase.box] for phrase in found], "merged")[1]


def effect(photos: Sequence[Photo], images: Path) -> Iterator[str]:
    """In each caption with a wrong phrase, the first such is pinned to its gold box."""
    predictor, others = Predictor(), []
    for photo in photos:
        path = images / photo.file
        scales = [own / annotated for own, annotated in zip(read_size(path), (photo.width, photo.height), strict=True)]
        for caption in (caption for caption in photo.captions if len(caption.boxed) > 1):
            merged = (
                [x * scale for x, scale in zip(enclosing(one.boxes), scales * 2, strict=True)] for one in caption.boxed
            )
            gold = [Phrase((0, 0), (enclosing([box]),)) for box in merged]
            if all(before := _hits(gold, predictor.predict(path, _marked(caption)))):
                continue
            wrong = before.index(False)
            after = _hits(gold, predictor.predict(path, _marked(caption), {wrong: gold[wrong].boxes[0]}))
            others += [pair for index, pair in enumerate(zip(before, after, strict=True)) if index != wrong]
    free, pinned = (100 * sum(column) / len(others) for column in zip(*others, strict=True))
    yield (
        f"Merged-box Recall@1 of the {len(others):,} other phrases: {free:.1f}, and {pinned:.1f} with the pin; "
        f"{others.count((False, True))} mended and {others.count((True, False))} spoilt"
    )
