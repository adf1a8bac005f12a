"""How long a first question, a second one and a pin take, and whether memory stays flat."""

import itertools
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from time import perf_counter

from grounding.api import Predictor
from grounding.structures.records import Photo
from grounding.text.english import words_of

_CAPTIONS = 10_000
_CAPTIONS_A_CALL = 20
_LENGTHS = (1, 300, 1000)


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    start = perf_counter()
    work(*arguments)
    return perf_counter() - start


def speed(checkpoint: str, photos: Sequence[Photo], images: Path) -> Iterator[str]:
    """On each photo's own captions, unmarked, so that the chunker runs too. The first photo loads the models."""
    predictor, times = Predictor(checkpoint), []
    for photo in photos:
        path, first, second = images / photo.file, photo.captions[0].text, photo.captions[-1].text
        questions = [(first,), (second,), (second, {0: (10, 10, 100, 100)})]
        times.append([_seconds(predictor.predict, path, *question) for question in questions])
    first_time, second_time, pin = (1e3 * statistics.median(column) for column in zip(*times[1:], strict=True))
    yield f"A first question: {first_time:.0f} ms"
    yield f"A second question: {second_time:.0f} ms, 1/{first_time / second_time:.1f} of the first"
    yield f"A pin: {pin:.0f} ms, 1/{first_time / pin:.0f} of the first"


def memory(checkpoint: str, photo: Path) -> Iterator[str]:
    import psutil

    predictor, sizes = Predictor(checkpoint), []
    captions = (f"[a dog {number}]" for number in itertools.count())
    for done in range(_CAPTIONS_A_CALL, _CAPTIONS + 1, _CAPTIONS_A_CALL):
        predictor.predict_many(photo, list(itertools.islice(captions, _CAPTIONS_A_CALL)))
        if done % (_CAPTIONS // 5) == 0:
            sizes.append(f"{psutil.Process().memory_info().rss / 1e6:,.0f}")
    yield f"MB resident after each {_CAPTIONS // 5:,} different captions: {', '.join(sizes)}"


def length(checkpoint: str, photos: Sequence[Photo], images: Path) -> Iterator[str]:
    """Texts of the photos' captions, none of which the predictor has met, each on a photo that is new to it."""
    predictor, times = Predictor(checkpoint), {words: list[float]() for words in _LENGTHS}
    captions = (caption.text for photo in photos for caption in photo.captions)
    predictor.predict(images / photos[0].file, next(captions))
    for photo, words in zip(photos[1:], _LENGTHS * 3, strict=False):
        text = next(captions)
        while len(words_of(text)) < words:
            text += " " + next(captions)
        times[words].append(_seconds(predictor.predict, images / photo.file, text))
    for words, own in times.items():
        ratio = statistics.median(own) / statistics.median(times[_LENGTHS[0]])
        name = f"{words:,} words" if words > 1 else "One caption"
        yield f"{name} on a new photo: {statistics.median(own):.2f} s, {ratio:.1f} times one caption"
