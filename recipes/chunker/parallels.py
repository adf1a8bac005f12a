"""Short texts that say the same of several things, as in "A boy runs. A girl runs."

Among one photo's captions, two such sentences are often about one child. The linker must see the other case too.
"""

import random
from collections import defaultdict
from collections.abc import Sequence

from grounding.data.synthetic.wordings import Writer, filled
from grounding.structures.records import Caption, Photo, Phrase
from grounding.text.english import head_word, with_article
from recipes.chunker import PROSE

_LONGEST = 12


def _thing(number: int, span: tuple[int, int], kind: str) -> Phrase:
    """Its box only tells it from the others."""
    return Phrase(span, ((number, 0, number + 1, 1),), (kind,))


def _short(nouns: Sequence[str], kind: str, writer: Writer) -> list[Caption]:
    """It ends with a second mention."""
    is_definite, predicate, sentences = writer.chance.random() < 0.2, writer.pick(PROSE["predicates"]), list[Caption]()
    subjects = [(number, f"the {noun}" if is_definite else with_article(noun)) for number, noun in enumerate(nouns)]
    again = writer.chance.randrange(len(nouns))
    for number, subject in [*subjects, (again, f"the {nouns[again]}")]:
        text, (span,) = filled(f"[{{subject}}] {predicate}.", subject=subject[0].upper() + subject[1:])
        sentences.append(Caption(len(sentences), text, (_thing(number, span, kind),)))
        predicate = writer.pick(PROSE["predicates"]) if writer.chance.random() < 0.4 else predicate
    return sentences


def _retold(caption: Caption, nouns: Sequence[str]) -> list[Caption]:
    """A real caption, with each noun as its subject."""
    (first, *others), sentences = caption.phrases, []
    for number, subject in enumerate(with_article(noun).capitalize() for noun in nouns):
        shift = len(subject) - first.span[1]
        moved = (one._replace(span=(one.span[0] + shift, one.span[1] + shift)) for one in others)
        phrases = (_thing(number, (0, len(subject)), first.types[0]), *moved)
        sentences.append(Caption(number, subject + caption.text[first.span[1] :], phrases))
    return sentences


def parallels_of(photos: Sequence[Photo], count: int) -> list[Photo]:
    writer, nouns, captions = Writer(random.Random(0), held_out=False), defaultdict(list), []
    for caption in (caption for photo in photos for caption in photo.captions if caption.boxed):
        first, is_dressed = caption.boxed[0], any("clothing" in one.types for one in caption.phrases)
        if len(first.boxes) == 1 and first.span[0] == 0 and (words := caption.words_of(first)).lower().startswith("a "):
            nouns[first.types[0]].append(head_word(words))
            captions += [caption] * (len(caption.text.split()) <= _LONGEST and not is_dressed)
    distinct = {kind: sorted(set(own)) for kind, own in nouns.items()}
    texts = []
    for caption in writer.chance.choices(captions, k=count) if captions else ():
        kind = caption.phrases[0].types[0]
        is_retold = writer.chance.random() < 0.3
        kind = kind if is_retold or writer.chance.random() < 0.6 else writer.chance.choice(sorted(nouns))
        # Common nouns and rare ones are drawn equally often.
        drawn = (writer.chance.choice(writer.chance.choice([nouns, distinct])[kind]) for _ in range(3))
        if len(chosen := list(dict.fromkeys(drawn))[: writer.chance.choice([2, 2, 3])]) > 1:
            sentences = _retold(caption, chosen[:2]) if is_retold else _short(chosen, kind, writer)
            texts.append(Photo("", "", 1, 1, tuple(sentences)))
    return texts
