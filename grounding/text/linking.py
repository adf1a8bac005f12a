"""From the linker's scores to phrases that know their parents, and to pronouns that know their nouns."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from grounding.structures.records import NO_PARENT, Caption, Phrase
from grounding.text.english import HE, SHE, differ_in_gender, head_word, negates, split_negation, split_owner
from grounding.text.linker import NOT_A_THING, PRONOUN, SAID_ABSENT, Described, Links

# By the rows of an earlier and a later phrase.
PairScores = Mapping[tuple[int, int], float]


class Guesses(NamedTuple):
    """The linker's verdicts on the phrases of one text, as `Described` and `Links` explain them."""

    kinds: Sequence[int]
    classes: Sequence[int]
    sentences: Sequence[int]
    coreference: PairScores
    antecedents: PairScores
    parents: PairScores

    @classmethod
    def of(cls, phrases: Described, links: Links) -> "Guesses":
        pairs = list(zip(links.earlier.tolist(), links.later.tolist(), strict=True))
        return cls(
            kinds=phrases.kinds[:, :NOT_A_THING].argmax(1).tolist(),
            classes=phrases.classes.argmax(1).tolist(),
            sentences=phrases.sentences.tolist(),
            coreference=dict(zip(pairs, links.coreference.tolist(), strict=True)),
            antecedents=dict(zip(pairs, links.antecedents.tolist(), strict=True)),
            parents=dict(zip(pairs, links.parents.tolist(), strict=True)),
        )


def best_of(scores: PairScores, earlier: Iterable[int], row: int, above: float = -math.inf) -> int | None:
    """The earlier phrase whose pair with `row` scores best, if any scores above the threshold."""
    options = {one: score for one in earlier if (score := scores.get((one, row), -math.inf)) > above}
    return max(options, key=options.__getitem__, default=None)


def owner_in(caption: Caption, phrase: Phrase, previous: Phrase | None) -> Phrase | None:
    """That of "his hat" or "the head of the horse". A negation belongs to the whole of "without her hat"."""
    start = phrase.span[0]
    previous_start, previous_end = previous.span if previous else (-1, 0)
    split = split_owner(caption.words_of(phrase))
    if split and previous_start != start and not negates(caption.text[previous_end:start]):
        return Phrase((start + split[0][0], start + split[0][1]))
    return None


def linked(caption: Caption, owners: set[int], guesses: Guesses) -> dict[int, Phrase]:
    """The phrases that stay, by their rows, which their mentions also refer to. `owners` are those of `owner_in`."""
    linking = _Linking(caption, owners, guesses)
    for row in range(len(caption.phrases)):
        linking.settle(row)
    return linking.kept


class _Linking:
    """Settles one phrase after another."""

    def __init__(self, caption: Caption, owners: set[int], guesses: Guesses) -> None:
        self.caption, self.owners, self.guesses = caption, owners, guesses
        self.kept: dict[int, Phrase] = {}
        # For each phrase that a later one may refer to, the kept phrase that stands for it.
        self.stand_ins: dict[int, int] = {}

    def settle(self, row: int) -> None:
        phrase, kind = self.caption.phrases[row], self.guesses.kinds[row]
        words = self.caption.words_of(phrase)
        if kind == SAID_ABSENT:
            thing = split_negation(words)[1] or None
            self.kept[row] = phrase.with_mention(said_absent=True, words=thing, parent=NO_PARENT)
        elif kind == PRONOUN:
            self._settle_pronoun(row)
        elif row - 1 in self.owners and row - 1 in self.stand_ins:
            split = split_owner(words)
            thing = split[1] if split and self.guesses.kinds[row - 1] != PRONOUN else None
            self._keep(row, parent=self.stand_ins[row - 1], words=thing)
        else:
            self._keep(row, parent=self._parent(row))

    def _settle_pronoun(self, row: int) -> None:
        parent, pronoun = self._parent(row), self.caption.words_of(self.caption.phrases[row])
        agreeing = [one for one in self.stand_ins if not differ_in_gender(pronoun, self._head(self.stand_ins[one]))]
        if (referent := best_of(self.guesses.antecedents, agreeing, row, above=0)) is None:
            if row not in self.owners:
                is_person = pronoun.lower() in (*HE, *SHE)
                self._keep(row, parent=parent, is_pronoun=True, words="a person" if is_person else None)
            return
        noun = self._noun(self.stand_ins[referent])
        same_entity = [one for one in self._in_sentence(row) if one in self.kept and self._noun(one) == noun]
        if row in self.owners and same_entity:
            # Within a sentence, "his hat" hangs from the man himself, as it does in training.
            self.stand_ins[row] = same_entity[-1]
        else:
            self._keep(row, parent=NO_PARENT if parent in same_entity else parent, is_pronoun=True, antecedent=noun)

    def _keep(self, row: int, **mention: object) -> None:
        self.kept[row] = self.caption.phrases[row].with_mention(**mention)
        self.stand_ins[row] = row

    def _noun(self, row: int) -> int:
        antecedent = self.kept[row].mention.antecedent
        return row if antecedent is None else antecedent

    def _head(self, row: int) -> str:
        return head_word(self.caption.words_of(self.kept[self._noun(row)]))

    def _in_sentence(self, row: int) -> list[int]:
        """The phrases before it. For a part of a marked expression, only those of that expression."""
        phrases, sentences = self.caption.phrases, self.guesses.sentences
        earlier = [one for one in self.stand_ins if sentences[one] == sentences[row]]
        if phrases[row].mention.is_part:
            head = max((one for one in earlier if phrases[one].mention.marked), default=0)
            return [one for one in earlier if one >= head]
        return earlier

    def _parent(self, row: int) -> int:
        best = best_of(self.guesses.parents, self._in_sentence(row), row)
        return NO_PARENT if best is None else self.stand_ins[best]
