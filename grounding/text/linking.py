"""From the linker's scores to a caption whose phrases know their parents, their pronouns and who may be who."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from grounding.structures.records import NO_PARENT, Caption, Phrase
from grounding.text.english import split_negation, split_possessor
from grounding.text.linker import NOT_A_THING, PRONOUN, SAID_ABSENT, Links

# A phrase that gets no box is lost to the user, so the linker must be this sure that it names nothing.
_SURELY_NOTHING = 0.8


def is_dropped(kinds: Tensor) -> Tensor:
    return kinds.softmax(1)[:, NOT_A_THING] > _SURELY_NOTHING


def with_owners(caption: Caption) -> list[tuple[Phrase, bool]]:
    """Its phrases, and before "his hat" or "the man's hat" one for the owner, which is flagged."""
    found: list[tuple[Phrase, bool]] = []
    for phrase in caption.phrases:
        owner, _ = split_possessor(caption.words_of(phrase))
        if owner and not (found and found[-1][0].span[0] == phrase.span[0]):
            found.append((Phrase((phrase.span[0], phrase.span[0] + len(owner))), True))
        found.append((phrase, False))
    return found


class _Linking:
    """Settles one phrase after another. `rows` are those that stay, by their numbers in `links`."""

    def __init__(self, caption: Caption, found: Sequence[tuple[Phrase, bool]], links: Links) -> None:
        self.caption, self.found, self.sentences = caption, found, links.sentences.tolist()
        self.kinds = links.kinds[:, :NOT_A_THING].argmax(1).tolist()
        tables = (links.by_distance(one).tolist() for one in (links.coreference, links.antecedents, links.parents))
        self.coreference, self.antecedents, self.parents = tables
        self.rows: dict[int, Phrase] = {}
        # For a pronoun, the noun phrase that it goes back to.
        self.nouns: dict[int, int] = {}

    def _best(self, row: int, table: list[list[float]], among: Sequence[int]) -> int | None:
        scores = {one: table[row][row - one - 1] for one in among if row - one <= len(table[row])}
        return max(scores, key=scores.__getitem__, default=None)

    def _noun(self, row: int | None) -> int | None:
        return None if row is None else self.nouns.get(row, row)

    def settle(self, row: int) -> None:
        (phrase, is_owner), kind = self.found[row], self.kinds[row]
        words = self.caption.words_of(phrase)
        if kind == SAID_ABSENT:
            thing = split_negation(words)[1] or None
            self.rows[row] = phrase._replace(said_absent=True, parent=NO_PARENT, words=thing)
            return
        earlier = [one for one, own in self.rows.items() if not own.said_absent]
        near = [one for one in earlier if self.sentences[one] == self.sentences[row]]
        if phrase.is_part:
            near = near[max((place for place, one in enumerate(near) if self.rows[one].marked), default=0) :]
        parent = self._best(row, self.parents, near)
        antecedent = self._best(row, self.antecedents, earlier) if kind == PRONOUN else None
        if antecedent is not None:
            self.nouns[row] = noun = self.nouns.get(antecedent, antecedent)
            # Within a sentence, "his hat" hangs from the man himself, as it does in training.
            if is_owner and any(self._noun(one) == noun for one in near):
                return
            sought = self.rows[noun].words or self.caption.words_of(self.rows[noun])
            phrase = phrase._replace(is_pronoun=True, words=sought)
            parent = None if self._noun(parent) == noun else parent
        elif row and self.found[row - 1][1]:
            parent = max((one for one in near if self._noun(one) == self._noun(row - 1)), default=parent)
            if self.kinds[row - 1] != PRONOUN:
                phrase = phrase._replace(words=split_possessor(words)[1])
        self.rows[row] = phrase._replace(parent=NO_PARENT if parent is None else parent)

    def _odds(self, row: int, other: int) -> float:
        """A pronoun goes with its noun, and is no evidence for any other phrase."""
        phrase, earlier = self.rows[row], self.rows[other]
        if phrase.is_pronoun:
            return math.inf if other == self.nouns[row] else -math.inf
        is_apart = earlier.is_pronoun or earlier.said_absent or phrase.said_absent or earlier.span[0] == phrase.span[0]
        scores = self.coreference[row]
        return -math.inf if is_apart or row - other > len(scores) else round(scores[row - other - 1], 3)

    def phrases(self, tree: bool) -> tuple[Phrase, ...]:
        rows = list(self.rows)
        places = {NO_PARENT: NO_PARENT, None: None} | {row: place for place, row in enumerate(rows)}
        return tuple(
            phrase._replace(
                parent=places[phrase.parent] if tree else None,
                coreference=tuple(self._odds(row, other) for other in reversed(rows[:place])),
            )
            for place, (row, phrase) in enumerate(self.rows.items())
        )


@torch.no_grad()
def linked(caption: Caption, found: Sequence[tuple[Phrase, bool]], links: Links, tree: bool) -> Caption:
    """`found` is from `with_owners`. Without `tree`, each sentence stays a chain."""
    linking, dropped = _Linking(caption, found, links), is_dropped(links.kinds).tolist()
    for row, (_, is_owner) in enumerate(found):
        if not (is_owner and dropped[row]):
            linking.settle(row)
    return caption._replace(phrases=linking.phrases(tree))
