"""What the words say of who is who: which mentions follow another, and which may or may not be one entity."""

from collections.abc import Mapping
from typing import NamedTuple

from grounding.structures.records import Caption, Phrase
from grounding.text.english import (
    definite_modifiers,
    differ_in_gender,
    gives_a_place,
    head_word,
    is_demonstrative,
    is_link,
    is_participle,
    rivals_named,
    words_of,
)
from grounding.text.linker import BEING
from grounding.text.linking import Guesses, best_of

# The linker's log odds below which two mentions stay apart, even on one box.
_UNLIKELY = -6.75
# Those above which a mention follows one with another noun.
_SURE = 1.0


class Options(NamedTuple):
    """The earlier phrases whose entity a mention may join if their boxes agree, and those whose entity it may not."""

    allowed: frozenset[int] = frozenset()
    ruled_out: frozenset[int] = frozenset()


class WhoIsWho:
    """`phrases` are those that stay of the caption's, by their rows, with their pronouns resolved."""

    def __init__(self, caption: Caption, phrases: Mapping[int, Phrase], guesses: Guesses) -> None:
        self.caption, self.guesses = caption, guesses
        self.phrases = dict(phrases)
        self.heads = {row: head_word(caption.words_of(phrase)) for row, phrase in phrases.items()}
        self.options = {row: Options() for row in phrases}
        # The mentions so far that are no pronouns.
        self.nouns: list[int] = []
        rows = list(phrases)
        for previous, row, following in zip([None, *rows], rows, [*rows[1:], None], strict=False):
            self._settle(previous, row, following)

    def _settle(self, previous: int | None, row: int, following: int | None) -> None:
        phrase = self.phrases[row]
        if phrase.mention.said_absent:
            return
        antecedent = phrase.mention.antecedent
        is_bare = not phrase.mention.is_pronoun and not self._is_described(previous, row, following)
        if is_bare:
            antecedent = self._first_mention(row)

        if antecedent is not None:
            self._follow(row, self._source(antecedent))
        else:
            rivals = self._rivals(row)
            self.phrases[row] = phrase.with_mention(rivals=rivals, antecedent=self._presumed(row) if is_bare else None)
            self.options[row] = self._options(row, rivals)
        if not phrase.mention.is_pronoun:
            self.nouns.append(row)

    def _source(self, row: int) -> int:
        """The mention that finds the box."""
        antecedent = self.phrases[row].mention.antecedent
        return row if antecedent is None or self.phrases[row].is_presumed else antecedent

    def _follow(self, row: int, antecedent: int) -> None:
        """With the same words to look for, the two have the same candidates."""
        source = self.phrases[antecedent]
        words = source.mention.words or self.caption.words_of(source)
        self.phrases[row] = self.phrases[row].with_mention(antecedent=antecedent, words=words)

    def _in_one_sentence(self, row: int, other: int | None) -> bool:
        return other is not None and self.guesses.sentences[row] == self.guesses.sentences[other]

    def _is_described(self, previous: int | None, row: int, following: int | None) -> bool:
        """By the words around it, as in "the man in a hat" and "on the left, the man"."""
        text, (start, end) = self.caption.text, self.phrases[row].span
        first, last = next(span for span in self.caption.sentences if span[0] < end and start < span[1])
        before = "" if self._in_one_sentence(row, previous) else text[first:start]
        after = text[end : self.phrases[following].span[0] if following is not None else last][: last - end]
        next_word = "".join(words_of(after)[:1])
        return is_link(next_word) or is_participle(next_word) or gives_a_place(before) or gives_a_place(after)

    def _fitting(self, row: int) -> list[int]:
        """For a definite phrase, the earlier nouns to which it adds no word."""
        if (modifiers := definite_modifiers(self.caption.words_of(self.phrases[row]))) is None:
            return []
        return [
            one
            for one in self.nouns
            if modifiers.issubset(words_of(self.caption.words_of(self.phrases[one])))
            if self.phrases[one].span[0] != self.phrases[row].span[0]
            if not differ_in_gender(self.heads[row], self.heads[one])
        ]

    def _alike(self, row: int) -> list[int]:
        return [one for one in self._fitting(row) if self.guesses.classes[one] == self.guesses.classes[row]]

    def _first_mention(self, row: int) -> int | None:
        """One with its noun, or else any that the linker surely takes it for."""
        namesakes = [
            one
            for one in self._fitting(row)
            if self.heads[one] == self.heads[row] and not self._in_one_sentence(row, one)
        ]
        if namesakes:
            best = best_of(self.guesses.coreference, namesakes, row)
            return namesakes[-1] if best is None else best
        return best_of(self.guesses.coreference, self._alike(row), row, above=_SURE)

    def _presumed(self, row: int) -> int | None:
        """Words cannot tell whether "this fellow" or "this dog" is the one just named. The photo will."""
        phrase = self.phrases[row]
        if phrase.mention.words or not is_demonstrative(self.caption.words_of(phrase)):
            return None
        earlier = [one for one in self._alike(row) if not self._in_one_sentence(row, one)]
        best = best_of(self.guesses.coreference, earlier, row)
        return None if best is None else self._source(best)

    def _rivals(self, row: int) -> tuple[int, ...]:
        """Those that "another man" is not. Where its own sentence has one, τ keeps the two apart."""
        if (named := rivals_named(self.caption.words_of(self.phrases[row]))) == "none":
            return ()
        classes = self.guesses.classes
        namesakes = [one for one in self.nouns if self.heads[one] == self.heads[row]]
        beings = [one for one in self.nouns if classes[one] == classes[row] == BEING]
        if any(self._in_one_sentence(row, one) for one in namesakes + beings):
            return ()
        rivals = namesakes or beings[-1:]
        return tuple(dict.fromkeys(map(self._source, rivals[-1:] if named == "last" else rivals)))

    def _options(self, row: int, rivals: tuple[int, ...]) -> Options:
        allowed, ruled_out = set(), set(rivals)
        for other in self.nouns:
            odds = self.guesses.coreference.get((other, row), _UNLIKELY)
            if self._in_one_sentence(row, other) and odds <= 0:
                ruled_out.add(other)
            elif odds > _UNLIKELY and not differ_in_gender(self.heads[row], self.heads[other]):
                allowed.add(other)
        return Options(frozenset(allowed), frozenset(ruled_out))
