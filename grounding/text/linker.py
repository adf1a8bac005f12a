"""The linker: which phrases name a thing, which earlier one each depends on, and which name one entity.

It is a small network over the frozen encoder's states of the words. It never sees the photo.
"""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from grounding.structures.records import Span
from grounding.text.chunker import Words
from grounding.text.english import COLOURS, DETERMINERS, colours_in, head_word, words_of
from grounding.text.spans import span_means

THING, PRONOUN, SAID_ABSENT, NOT_A_THING = range(4)
BEING, BELONGING, OTHER = range(3)
# How many phrases back an entity's last mention may lie.
REACH = 256

_WORD_SIZE, _WIDTH = 96, 128
_WORDS_AFTER, _WORDS_BEFORE, _CHARACTERS_AFTER = 6, 3, 40
_SENTENCE_GAPS, _PHRASE_GAPS = (1, 2, 3, 5), (2, 3, 4, 6, 10)
_PAIR_FEATURES = len(_SENTENCE_GAPS) + len(_PHRASE_GAPS) + 12


class Mentions(NamedTuple):
    """M phrases of one sentence, in reading order.

    Attributes:
        features: [W, H] of its words.
        places: [M, 3], each phrase's first word, its head, and the word after its last.
        names: [M, 2], hashes of its head, and of its words less the determiners.
        colours: [M, 2, colours] that it names, and that the words after it do.
    """

    features: Tensor
    places: Tensor
    names: Tensor
    colours: Tensor

    @classmethod
    def of(cls, text: str, words: Words, phrases: Sequence[Span]) -> "Mentions":
        places, names, colours = [], [], []
        for start, end in phrases:
            inside = [index for index, word in enumerate(words.spans) if word[0] < end and start < word[1]] or [0]
            head = head_word(text[start:end])
            heads = [index for index in inside if text[slice(*words.spans[index])].lower() == head]
            places.append([inside[0], (heads or inside[-1:])[0], inside[-1] + 1])
            name = " ".join(word for word in words_of(text[start:end]) if word not in DETERMINERS)
            names.append([zlib.crc32(one.encode()) for one in (head, name)])
            named = (colours_in(text[start:end]), colours_in(text[end : end + _CHARACTERS_AFTER]))
            colours.append([[colour in own for colour in COLOURS] for own in named])
        return cls(words.features, torch.tensor(places), torch.tensor(names), torch.tensor(colours).float())


class Links(NamedTuple):
    """The scores of M phrases, and of N pairs of an earlier and a later phrase in one text.

    Attributes:
        kinds: [M, 4] logits of THING, PRONOUN, SAID_ABSENT and NOT_A_THING.
        classes: [M, 3] logits of BEING, a person or an animal; BELONGING, a garment or a part of a body; and OTHER.
        sentences: [M], the sentence of each phrase.
        coreference: [N] log odds that the two name one entity.
        antecedents: [N], to be compared among a pronoun's pairs, and with 0 for none.
        parents: [N], to be compared among a phrase's pairs in its own sentence.
    """

    kinds: Tensor
    classes: Tensor
    sentences: Tensor
    earlier: Tensor
    later: Tensor
    coreference: Tensor
    antecedents: Tensor
    parents: Tensor

    def by_distance(self, values: Tensor) -> Tensor:
        """[N] values as [M, distances], where column d is for the phrase d + 1 before. It is -inf where none is."""
        distances = self.later - self.earlier - 1
        table = values.new_full((len(self.kinds), int(distances.max()) + 1 if len(values) else 1), -torch.inf)
        return table.index_put((self.later, distances), values)


def _best_in_group(scores: Tensor, groups: Tensor) -> Tensor:
    _, rows = groups.unique(return_inverse=True)
    return scores.new_zeros(len(scores)).scatter_reduce(0, rows, scores, "amax", include_self=False)[rows]


class Linker(nn.Module):
    def __init__(self, feature_size: int) -> None:
        super().__init__()
        self.words = nn.Linear(feature_size, _WORD_SIZE)
        self.dropout = nn.Dropout(0.15)
        self.phrase = nn.Sequential(self.dropout, nn.Linear(6 * _WORD_SIZE, 2 * _WIDTH), nn.GELU(), self.dropout)
        self.kinds, self.ends = nn.Linear(2 * _WIDTH, 4 + 3), nn.Linear(2 * _WIDTH, 3 * _WIDTH)
        self.style = nn.Sequential(nn.Linear(4 * _WIDTH + 1, _WIDTH // 4), nn.GELU(), nn.Linear(_WIDTH // 4, _WIDTH))
        self.features = nn.Linear(_WIDTH + _PAIR_FEATURES, _WIDTH)
        self.pair = nn.Sequential(nn.GELU(), nn.Linear(_WIDTH, _WIDTH // 2), nn.GELU())
        self.scores = nn.Linear(_WIDTH // 2, 3)
        self.rivals = nn.Sequential(nn.Linear(_WIDTH // 2 + 4, _WIDTH // 4), nn.GELU(), nn.Linear(_WIDTH // 4, 1))

    def forward(self, texts: Sequence[Sequence[Mentions]]) -> Links:
        """Each text is its sentences, and each of those has some phrase."""
        each = [sentence for text in texts for sentence in text]
        states, places, names, colours = map(torch.cat, zip(*each, strict=True))
        lengths, counts = torch.tensor([(len(one.features), len(one.places)) for one in each]).unbind(1)
        sentences = torch.repeat_interleave(counts)
        first, last = (lengths.cumsum(0) - lengths)[sentences], lengths.cumsum(0)[sentences]
        start, head, end = (places + first[:, None]).unbind(1)
        # The two layers of a state differ in scale.
        states = functional.layer_norm(states.float().unflatten(1, (2, -1)), (states.shape[1] // 2,))
        words = self.words(states.flatten(1))
        before, after = (start - _WORDS_BEFORE).maximum(first), (end + _WORDS_AFTER).minimum(last)
        stretches = ((start, end), (before, start), (end, after), (first, last))
        means = [span_means(words, torch.stack(one, 1)) for one in stretches]
        phrases = self.phrase(torch.cat([words[start], words[head], *means], 1))

        sizes = torch.tensor(list(map(len, texts)))
        owners = torch.repeat_interleave(sizes)[sentences]
        # Captions that each say it all again bring "a man" in anew. In a paragraph, that would be a second man.
        rows, starts = torch.arange(len(owners)), torch.searchsorted(owners, torch.arange(len(texts)))
        pooled = [functional.embedding_bag(rows, phrases, starts, mode=mode) for mode in ("mean", "max")]
        style = self.style(torch.cat([*pooled, sizes.clamp_max(6).log()[:, None]], 1))
        earlier_ones = (rows - starts[owners]).clamp_max(REACH)
        later = torch.repeat_interleave(earlier_ones)
        earlier = later - (earlier_ones.cumsum(0)[later] - torch.arange(len(later)))
        heads = functional.normalize(states[head], dim=2).transpose(0, 1)
        opens = sentences != functional.pad(sentences[:-1], (1, 0), value=-1)
        shared = (colours[earlier] * colours[later]).amax(2)
        features = [
            (sentences[later] - sentences[earlier])[:, None] >= torch.tensor(_SENTENCE_GAPS),
            (later - earlier)[:, None] >= torch.tensor(_PHRASE_GAPS),
            torch.stack([opens[earlier], opens[later], start[earlier] == start[later]], 1),
            names[earlier] == names[later],
            4 * (heads @ heads.mT)[:, earlier, later].T - 2,
            shared,
            colours[earlier].amax(2) * colours[later].amax(2) * (1 - shared),
            (start[later] - end[earlier]).clamp(0, 10)[:, None] / 5,
        ]
        as_earlier, as_later, alike = self.ends(phrases).chunk(3, 1)
        hidden = self.features(torch.cat([alike[earlier] * alike[later], *(one.float() for one in features)], 1))
        hidden = self.pair(hidden + as_earlier[earlier] + (as_later + style[owners])[later])
        coreference, antecedents, parents = self.scores(hidden).unbind(1)
        # A sentence seldom names an entity twice, so a pair competes with the others that join the same two sentences.
        groups = (later * len(each) + sentences[earlier], earlier * len(each) + sentences[later], later)
        margins = torch.stack([coreference, *(coreference - _best_in_group(coreference, one) for one in groups)], 1)
        coreference = coreference + self.rivals(torch.cat([hidden, margins / 4], 1))[:, 0]
        kinds, classes = self.kinds(phrases).split([4, 3], 1)
        return Links(kinds, classes, sentences, earlier, later, coreference, antecedents, parents)
