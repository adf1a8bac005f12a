"""What a person has said of who is who: that two phrases name one thing, or that they do not."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from grounding.errors import GroundingError
from grounding.structures.records import Phrase
from grounding.text.english import head_word
from grounding.text.passages import Passage

Pairs = Iterable[Sequence[int]]


class Constraints(NamedTuple):
    """Pairs of phrases, by their numbers."""

    same: tuple[tuple[int, int], ...] = ()
    different: tuple[tuple[int, int], ...] = ()

    @classmethod
    def checked(cls, same: Pairs, different: Pairs, phrases: int) -> "Constraints":
        constraints = cls(_checked(same, phrases, "same"), _checked(different, phrases, "different"))
        first = _groups(phrases, constraints.same, ())
        for one, other in constraints.different:
            if first[one] == first[other]:
                raise GroundingError(f"The phrases {one} and {other} cannot be both the same and different.")
        return constraints

    def applied(self, passage: Passage) -> Passage:
        """The text's own antecedents stay, except where they would join two that are different."""
        if not any(self):
            return passage
        same, different = ([(passage.asked[one], passage.asked[other]) for one, other in own] for own in self)
        phrases = passage.caption.phrases
        read = [
            (row, one.mention.antecedent)
            for row, one in enumerate(phrases)
            if one.mention.antecedent is not None and not one.is_presumed
        ]
        first = _groups(len(phrases), [*same, *read], different)
        rivals = [(row, rival) for row, one in enumerate(phrases) for rival in one.mention.rivals]
        apart = {tuple(sorted((first[one], first[other]))) for one, other in (*different, *rivals)}

        changed, options = list[Phrase](), []
        for row, (phrase, own) in enumerate(zip(phrases, passage.options, strict=True)):
            own_rivals = tuple(sorted(earlier for earlier, later in apart if later == row != earlier))
            if first[row] != row:
                source = changed[first[row]]
                words = source.mention.words or passage.caption.words_of(source)
                phrase = phrase.with_mention(antecedent=first[row], words=words, said_absent=False)
            elif phrase.mention.antecedent is not None and (own_rivals or not phrase.is_presumed):
                # A pronoun has no noun of its own to be looked for by.
                noun = head_word(phrase.mention.words or "") if phrase.mention.is_pronoun else None
                phrase = phrase.with_mention(antecedent=None, words=noun)
            changed.append(phrase.with_mention(rivals=own_rivals))
            options.append(own._replace(ruled_out=own.ruled_out.union(own_rivals)))
        return passage._replace(caption=passage.caption._replace(phrases=tuple(changed)), options=tuple(options))


def _checked(pairs: Pairs, phrases: int, name: str) -> tuple[tuple[int, int], ...]:
    try:
        checked = tuple((one, other) for one, other in pairs)
    except (TypeError, ValueError):
        raise GroundingError(f"{name} must be pairs of phrase numbers, as in [(0, 2)].") from None
    for pair in checked:
        if not all(number in range(phrases) for number in pair):
            raise GroundingError(f"{name} has {pair!r:.60}, and the caption has {phrases} phrases, counted from 0.")
    return tuple((int(one), int(other)) for one, other in checked)


def _groups(count: int, links: Sequence[tuple[int, int]], apart: Sequence[tuple[int, int]]) -> list[int]:
    """The first member of each one's group. The links are taken in order, less those that would join a pair."""
    first = list(range(count))
    for one, other in links:
        earlier, later = sorted((first[one], first[other]))
        if not any({first[left], first[right]} == {earlier, later} for left, right in apart):
            first = [earlier if own == later else own for own in first]
    return first
