"""The parent of each phrase of an annotated caption. The linker learns to tell that from the words alone."""

from collections.abc import Sequence

from grounding.structures.boxes import enclosing, share_inside
from grounding.structures.records import NO_PARENT, Caption, Phrase
from grounding.text.english import BODY_PARTS, CROWDS, PEOPLE, WORN, head_word, singular

_WORN_INSIDE = 0.6


def is_belonging(phrase: Phrase, words: str) -> bool:
    """Whether it is worn, is part of a body, or only describes something else."""
    head, is_typed = head_word(words), not {"clothing", "bodyparts", "belonging"}.isdisjoint(phrase.types)
    return is_typed or phrase.role.describes or head in WORN or singular(head) in BODY_PARTS


def is_animate(phrase: Phrase, words: str) -> bool:
    is_typed = not {"people", "animals"}.isdisjoint(phrase.types)
    return is_typed or phrase.mention.is_pronoun or singular(head_word(words)) in PEOPLE | CROWDS


def _holds(owner: Phrase, item: Phrase) -> bool:
    return bool(owner.boxes and item.boxes) and share_inside(*map(enclosing, (item.boxes, owner.boxes))) > _WORN_INSIDE


def parents_of(phrases: Sequence[Phrase], texts: Sequence[str]) -> list[int]:
    """A belonging hangs from its owner and has no dependants. Someone depends on the last one, and a thing on any."""
    belongings, animate = (list(map(test, phrases, texts)) for test in (is_belonging, is_animate))
    parents = [NO_PARENT] * len(phrases)
    for row, phrase in enumerate(phrases[1:], 1):
        others = [one for one in range(row) if not belongings[one]]
        beings = [one for one in others if animate[one]]
        if phrase.role.describes or phrases[row - 1].span[0] == phrase.span[0]:
            choices = []
        elif belongings[row]:
            choices = [one for one in beings if _holds(phrases[one], phrase)] or beings or others
        else:
            choices = (animate[row] and beings) or others
        parents[row] = choices[-1] if choices else row - 1
    return parents


def as_tree(caption: Caption) -> Caption:
    """A caption that is read in several sentences stays a chain in each."""
    if len(caption.sentences) > 1:
        return caption
    parents = parents_of(caption.phrases, list(map(caption.words_of, caption.phrases)))
    return caption._replace(
        phrases=tuple(one.with_mention(parent=parents[row]) for row, one in enumerate(caption.phrases))
    )
