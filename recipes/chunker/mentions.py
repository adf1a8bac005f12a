"""Annotated captions as the linker learns from them. Two phrases name one entity if they have the same boxes."""

from collections.abc import Sequence

from grounding.structures.records import Caption, Phrase
from grounding.text.english import HE, IT, PRONOUNS, SHE, THEY, head_word, pronouns_for, split_possessor


def _referent(pronoun: str, earlier: Sequence[tuple[Phrase, str]]) -> Phrase:
    """Entities gives a pronoun no box. It gets those of the only earlier phrase that it could stand for."""
    fitting = [forms for forms in (HE, SHE, IT, THEY) if pronoun in forms] + [None] * (pronoun in (*HE, *SHE))
    options = {
        phrase.boxes
        for phrase, words in earlier
        if phrase.boxes and not phrase.mention.is_pronoun and pronouns_for([head_word(words)]) in fitting
        if {"clothing", "bodyparts"}.isdisjoint(phrase.types)
    }
    return Phrase((0, 0), options.pop() if len(options) == 1 else ()).with_mention(is_pronoun=True)


def with_mentions(caption: Caption) -> Caption:
    """With its pronouns marked, and a phrase for the owner in "his hat"."""
    found: list[tuple[Phrase, str]] = []
    for phrase in caption.phrases:
        words = caption.words_of(phrase)
        if words.lower() in PRONOUNS:
            phrase = _referent(words.lower(), found)._replace(span=phrase.span)
        elif (owner := split_possessor(words)[0]).lower() in PRONOUNS and phrase.boxes:
            span = (phrase.span[0], phrase.span[0] + len(owner))
            found.append((_referent(owner.lower(), found)._replace(span=span), owner))
        found.append((phrase, words))
    return caption._replace(phrases=tuple(phrase for phrase, _ in found))
