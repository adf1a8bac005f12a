"""Writing ODVG that both mmdetection and Open-GroundingDino load."""

import json
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from grounding.io.files import relative
from grounding.jobs.exports import Labelled, Question, plain_caption, score_of
from grounding.prediction.answers import numbered
from grounding.prediction.picture import listed_labels
from grounding.structures.records import Span


def odvg_text(photos: Iterable[Labelled], folder: Path) -> Iterator[str]:
    """With paths relative to `folder`. A caption with no box is left out, since Open-GroundingDino fails on one."""
    for photo in photos:
        width, height = photo.size
        fields = {"filename": relative(photo.path.resolve(), folder.resolve()), "height": height, "width": width}
        for question in photo.questions:
            caption, spans = _caption(question)
            if regions := list(_regions(question, caption, spans)):
                grounding = {"caption": caption, "regions": regions}
                yield json.dumps(question.identity("id") | fields | {"grounding": grounding}) + "\n"


def _caption(question: Question) -> tuple[str, list[Span]]:
    """With single spaces, and each phrase's span in it. mmdetection strips a caption and leaves its spans behind."""
    if not isinstance(question.caption, str):
        return listed_labels([phrase.text for phrase in question.phrases], " . ")
    plain = plain_caption(question.caption)
    # Brackets and tags have left spaces before the punctuation.
    gaps = re.finditer(r"^\s+|\s+$|\s+(?=[.,;:!?]|['’]s\b)|(?<=\s)\s+", plain)
    dropped = {position for gap in gaps for position in range(*gap.span())}
    kept = [position for position in range(len(plain)) if position not in dropped]
    spans = [(bisect_left(kept, one.span[0]), bisect_left(kept, one.span[1])) for one in question.phrases]
    return re.sub(r"\s", " ", "".join(plain[position] for position in kept)), spans


def _regions(question: Question, caption: str, spans: list[Span]) -> Iterator[dict[str, Any]]:
    """One for each box, with the spans of all its entity's mentions. A box given twice would be two objects."""
    mentions = defaultdict(list)
    for phrase, span in zip(numbered(question.phrases), spans, strict=True):
        if phrase.instances:
            mentions[phrase.entity].append((phrase, span))
    for entity, own in mentions.items():
        first, first_span = own[0]
        fields = {"phrase": caption[slice(*first_span)], "tokens_positive": [span for _, span in own], "entity": entity}
        for instance in first.instances:
            yield {"bbox": instance.box, **fields, "score": score_of(first, instance)}
