"""From the linker's scores to a caption whose phrases know their parents, their pronouns and who may be who."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from grounding.structures.records import NO_PARENT, Caption, Phrase
from grounding.text.english import HE, SHE, head_word, negates, split_negation, split_possessor, words_of
from grounding.text.linker import BEING, BELONGING, NOT_A_THING, PRONOUN, SAID_ABSENT, Links

# A phrase that gets no box is lost to the user, so the linker must be this sure that it names nothing.
_SURELY_NOTHING = 0.8
# Below these log odds of coreference, two phrases with one noun are surely two things.
_SURELY_ANOTHER = -3.5
# The linker may have a belonging's owner wrong, which is worth so much in log odds.
_OWNER_DOUBT = 1.0


def is_dropped(kinds: Tensor) -> Tensor:
    return kinds.softmax(1)[:, NOT_A_THING] > _SURELY_NOTHING


class Mention(NamedTuple):
    """An owner is the start of the phrase after it, as in "his hat" and "the man's hat"."""

    phrase: Phrase
    is_owner: bool = False


def with_owners(caption: Caption) -> list[Mention]:
    """A negation belongs to the whole of "without her hat", so there the owner is left out."""
    found: list[Mention] = []
    for phrase in caption.phrases:
        start, (last_start, last_end) = phrase.span[0], found[-1].phrase.span if found else (-1, 0)
        owner, _ = split_possessor(caption.words_of(phrase))
        if owner and last_start != start and not negates(caption.text[last_end:start]):
            found.append(Mention(Phrase((start, start + len(owner))), is_owner=True))
        found.append(Mention(phrase))
    return found


class _Linking:
    """Settles one mention after another. `kept` has those that stay, by their rows in `links`."""

    def __init__(self, caption: Caption, mentions: Sequence[Mention], links: Links) -> None:
        self.caption, self.mentions, self.sentences = caption, mentions, links.sentences.tolist()
        self.kinds = links.kinds[:, :NOT_A_THING].argmax(1).tolist()
        self.classes = links.classes.argmax(1).tolist()
        tables = (links.by_distance(one).tolist() for one in (links.coreference, links.antecedents, links.parents))
        self.coreference, self.antecedents, self.parents = tables
        self.heads = [head_word(caption.words_of(one.phrase)) for one in mentions]
        self.kept: dict[int, Phrase] = {}
        # For a pronoun, the noun phrase that it goes back to. For an owner, the kept row that stands for it.
        self.nouns: dict[int, int] = {}
        self.stand_ins: dict[int, int] = {}

    def _best(self, row: int, table: list[list[float]], among: Sequence[int], above: float = -math.inf) -> int | None:
        scores = {one: table[row][row - one - 1] for one in among if row - one <= len(table[row])}
        best = max((one for one in scores if scores[one] > above), key=scores.__getitem__, default=None)
        return None if best is None else self.stand_ins.get(best, best)

    def _words(self, row: int) -> str:
        return self.kept[row].words or self.caption.words_of(self.kept[row])

    def settle(self, row: int) -> None:
        (phrase, is_owner), kind = self.mentions[row], self.kinds[row]
        words = self.caption.words_of(phrase)
        if kind == SAID_ABSENT:
            self.kept[row] = phrase._replace(said_absent=True, parent=None, words=split_negation(words)[1] or None)
            return
        earlier = sorted([*self.stand_ins, *(one for one, own in self.kept.items() if not own.said_absent)])
        near = [one for one in earlier if self.sentences[one] == self.sentences[row]]
        if phrase.is_part:
            near = near[max((place for place, one in enumerate(near) if self.mentions[one].phrase.marked), default=0) :]
        parent = self._best(row, self.parents, near)
        if kind == PRONOUN and (antecedent := self._best(row, self.antecedents, earlier, above=0)) is not None:
            self.nouns[row] = noun = self.nouns.get(antecedent, antecedent)
            same = [one for one in near if one in self.kept and self.nouns.get(one, one) == noun]
            if is_owner and same:
                # Within a sentence, "his hat" hangs from the man himself, as it does in training.
                self.stand_ins[row] = same[-1]
                return
            phrase = phrase._replace(is_pronoun=True, words=self._words(noun))
            parent = None if parent in same else parent
        elif kind == PRONOUN:
            if is_owner:
                return
            phrase = phrase._replace(words="a person" if words.lower() in (*HE, *SHE) else None)
        elif row - 1 in earlier and self.mentions[row - 1].is_owner:
            parent = self.stand_ins.get(row - 1, row - 1)
            if self.kinds[row - 1] != PRONOUN:
                phrase = phrase._replace(words=split_possessor(words)[1])
        self.kept[row] = phrase._replace(parent=parent)

    def _odds(self, row: int, other: int) -> float:
        """A pronoun goes with its noun, and is no evidence for any other phrase."""
        phrase, earlier = self.kept[row], self.kept[other]
        if phrase.is_pronoun:
            return math.inf if other == self.nouns[row] else -math.inf
        is_apart = earlier.is_pronoun or earlier.said_absent or phrase.said_absent or earlier.span[0] == phrase.span[0]
        scores = self.coreference[row]
        if is_apart or row - other > len(scores):
            return -math.inf
        odds, owners = scores[row - other - 1], sorted({self._owner(row), self._owner(other)})
        if len(owners) == 2 and owners[0] >= 0 and owners[1] - owners[0] <= len(scores):
            # Two belongings are one thing only if their owners are.
            odds = min(odds, self.coreference[owners[1]][owners[1] - owners[0] - 1] + _OWNER_DOUBT)
        return round(odds, 3)

    def _owner(self, row: int) -> int:
        parent = self.kept[row].parent
        return -1 if parent is None or self.classes[row] != BELONGING else self.nouns.get(parent, parent)

    def _rival(self, row: int, nouns: Sequence[int]) -> int | None:
        """The last phrase with its noun, or for "another man" the last being. Within a sentence, τ parts the two."""
        rivals = [one for one in nouns if self.heads[one] == self.heads[row]]
        if words_of(self._words(row))[:1] == ["another"] and self.classes[row] == BEING:
            rivals = rivals or [one for one in nouns if self.classes[one] == BEING]
        is_sure = rivals and self._odds(row, rivals[-1]) < _SURELY_ANOTHER
        return rivals[-1] if is_sure and self.sentences[rivals[-1]] != self.sentences[row] else None

    def phrases(self, tree: bool) -> tuple[Phrase, ...]:
        rows, phrases, nouns = list(self.kept), list[Phrase](), list[int]()
        places: dict[int | None, int] = {row: place for place, row in enumerate(rows)}
        for row, phrase in self.kept.items():
            odds = tuple(self._odds(row, other) for other in reversed(rows[: places[row]]))
            phrase = phrase._replace(parent=places.get(phrase.parent, NO_PARENT) if tree else None, coreference=odds)
            is_bare = words_of(self.caption.words_of(phrase)) == ["the", self.heads[row]]
            phrase = phrase._replace(repeats=phrase.is_pronoun or is_bare)
            if not (phrase.is_pronoun or phrase.said_absent):
                phrase = phrase._replace(rival=places.get(self._rival(row, nouns)))
                nouns.append(row)
            phrases.append(phrase)
        return tuple(phrases)


@torch.no_grad()
def linked(caption: Caption, mentions: Sequence[Mention], links: Links, tree: bool) -> Caption:
    """Without `tree`, each sentence stays a chain."""
    linking, dropped = _Linking(caption, mentions, links), is_dropped(links.kinds).tolist()
    for row, mention in enumerate(mentions):
        if not (mention.is_owner and dropped[row]):
            linking.settle(row)
    return caption._replace(phrases=linking.phrases(tree))
