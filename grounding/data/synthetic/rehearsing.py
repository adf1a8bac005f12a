"""Questions with no known answer, on which a model that is fine-tuned must keep the answers that it had."""

import itertools
import random
from collections.abc import Iterator, Sequence

from grounding.data.synthetic.wordings import SIDES, WORDINGS, Writer, noun_forms
from grounding.structures.records import Caption, Photo, Phrase, Role
from grounding.text.english import COLOURS, singular, with_article

# Photos share their questions, which are then encoded once.
_QUESTIONS = 600
_WAYS = (*SIDES, *SIDES, "2 left", "3 right", "middle", "large", "small")
_PHRASES = [Phrase((0, 0), role=Role(rehearsed=True))] * 2


def _questions(nouns: Sequence[str], writer: Writer) -> Iterator[Caption]:
    choose = writer.chance.choice
    while True:
        # The commonest nouns are drawn most often.
        noun, other = (nouns[int(len(nouns) * writer.chance.random() ** 2)] for _ in range(2))
        forms, way, item = noun_forms(noun), choose(_WAYS), with_article(choose([other, f"{choose(COLOURS)} {other}"]))
        yield writer.caption("[{item}]", _PHRASES, item=item)
        words = {part: writer.singling_out(way, part) for part in ("adjective", "tail")}
        yield writer.caption(writer.pick(WORDINGS["singled_out"]), _PHRASES, **forms, **words)
        words = writer.description(choose(["wears", "holds"]), item, denied=writer.chance.random() < 0.5)
        yield writer.caption(writer.pick(WORDINGS["described"]), _PHRASES, **forms, **words)


def rehearsal(photos: Sequence[Photo], known: Sequence[str], taught: Sequence[str], count: int) -> list[Photo]:
    """Each photo with `count` questions about the head words that the model has `known` and is not `taught` now."""
    new = set(map(singular, taught))
    if not (nouns := [word for word in known if singular(word) == word and word not in new]):
        return []
    questions = list(itertools.islice(_questions(nouns, Writer(random.Random(0), held_out=False)), _QUESTIONS))
    return [photo._replace(captions=tuple(random.Random(photo.id).choices(questions, k=count))) for photo in photos]
