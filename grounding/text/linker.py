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
# A phrase that gets no box is lost to the user, so the linker must be this sure that it names nothing.
_SURELY_NOTHING = 0.8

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


class Described(NamedTuple):
    """What the linker makes of each of M phrases, from its own sentence alone.

    Attributes:
        kinds: [M, 4] logits of THING, PRONOUN, SAID_ABSENT and NOT_A_THING.
        classes: [M, 3] logits of BEING, a person or an animal; BELONGING, a garment or a part of a body; and OTHER.
        heads: [M, 2, H / 2], the direction of its head's state in each of the encoder's two layers.
        spans: [M, 2], its first word and the word after its last, among all the words.
        names, colours: as in `Mentions`.
        sentences, texts: [M] ascending, the numbers of those that it is in.
    """

    vectors: Tensor
    kinds: Tensor
    classes: Tensor
    heads: Tensor
    spans: Tensor
    names: Tensor
    colours: Tensor
    sentences: Tensor
    texts: Tensor

    def of(self, rows: Sequence[int]) -> "Described":
        return Described(*(part[list(rows)] for part in self))


def names_nothing(kinds: Tensor) -> Tensor:
    return kinds.softmax(1)[:, NOT_A_THING] > _SURELY_NOTHING


class Links(NamedTuple):
    """The scores of N pairs of an earlier and a later phrase in one text.

    Attributes:
        phrases: how many there are.
        coreference: [N] log odds that the two name one entity.
        antecedents: [N], to be compared among a pronoun's pairs, and with 0 for none.
        parents: [N], to be compared among a phrase's pairs in its own sentence.
    """

    phrases: int
    earlier: Tensor
    later: Tensor
    coreference: Tensor
    antecedents: Tensor
    parents: Tensor

    def by_distance(self, values: Tensor) -> Tensor:
        """[N] values as [M, distances], where column d is for the phrase d + 1 before. It is -inf where none is."""
        distances = self.later - self.earlier - 1
        table = values.new_full((self.phrases, int(distances.max()) + 1 if len(values) else 1), -torch.inf)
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

    def describe(self, texts: Sequence[Sequence[Mentions]]) -> Described:
        """Each text is its sentences, and each of those has some phrase."""
        each, device = [sentence for text in texts for sentence in text], self.words.weight.device
        states, places, names, colours = (torch.cat(part).to(device) for part in zip(*each, strict=True))
        lengths = torch.tensor([len(one.features) for one in each], device=device)
        sentences = torch.repeat_interleave(torch.tensor([len(one.places) for one in each], device=device))
        text_of_sentence = torch.repeat_interleave(torch.tensor(list(map(len, texts)), device=device))
        last = lengths.cumsum(0)[sentences]
        first = last - lengths[sentences]
        start, head, end = (places + first[:, None]).unbind(1)

        # The two layers of a state differ in scale.
        states = functional.layer_norm(states.float().unflatten(1, (2, -1)), (states.shape[1] // 2,))
        words = self.words(states.flatten(1))
        before = (start - _WORDS_BEFORE).maximum(first)
        after = (end + _WORDS_AFTER).minimum(last)
        stretches = ((start, end), (before, start), (end, after), (first, last))
        means = [span_means(words, torch.stack(one, 1)) for one in stretches]
        vectors = self.phrase(torch.cat([words[start], words[head], *means], 1))
        kinds, classes = self.kinds(vectors).split([4, 3], 1)
        heads, spans = functional.normalize(states[head], dim=2), torch.stack([start, end], 1)
        return Described(vectors, kinds, classes, heads, spans, names, colours, sentences, text_of_sentence[sentences])

    def forward(self, phrases: Described) -> Links:
        rows = torch.arange(len(phrases.texts), device=phrases.texts.device)
        counts = (rows - torch.searchsorted(phrases.texts, phrases.texts)).clamp_max(REACH)
        later = torch.repeat_interleave(counts)
        earlier = later - (counts.cumsum(0)[later] - torch.arange(len(later), device=later.device))

        as_earlier, as_later, alike = self.ends(phrases.vectors).chunk(3, 1)
        features = torch.cat([alike[earlier] * alike[later], _pair_features(phrases, earlier, later)], 1)
        style = self._style(phrases, earlier, later)
        hidden = self.pair(self.features(features) + as_earlier[earlier] + as_later[later] + style)
        coreference, antecedents, parents = self.scores(hidden).unbind(1)

        # A sentence seldom names an entity twice, so a pair competes with the others that join the same two sentences.
        sentences = phrases.sentences
        groups = (sentences[earlier] * len(rows) + later, sentences[later] * len(rows) + earlier, later)
        margins = torch.stack([coreference, *(coreference - _best_in_group(coreference, one) for one in groups)], 1)
        coreference = coreference + self.rivals(torch.cat([hidden, margins / 4], 1))[:, 0]
        return Links(len(rows), earlier, later, coreference, antecedents, parents)

    def _style(self, phrases: Described, earlier: Tensor, later: Tensor) -> Tensor:
        """How each pair's own sentences are written. No other sentence has a say in it."""
        _, sentences, counts = phrases.sentences.unique(return_inverse=True, return_counts=True)
        rows, starts = torch.arange(len(sentences), device=counts.device), counts.cumsum(0) - counts
        sums, peaks = (functional.embedding_bag(rows, phrases.vectors, starts, mode=mode) for mode in ("sum", "max"))
        pairs, places = (sentences[earlier] * len(counts) + sentences[later]).unique(return_inverse=True)
        one, other = pairs // len(counts), pairs % len(counts)
        means = (sums[one] + sums[other]) / (counts[one] + counts[other])[:, None]
        log_count = (1.0 + (one != other)).log()[:, None]
        return self.style(torch.cat([means, peaks[one].maximum(peaks[other]), log_count], 1))[places]


def _pair_features(phrases: Described, earlier: Tensor, later: Tensor) -> Tensor:
    sentences, colours, heads = phrases.sentences, phrases.colours, phrases.heads.transpose(0, 1)
    start, end = phrases.spans.unbind(1)
    opens = sentences != functional.pad(sentences[:-1], (1, 0), value=-1)
    shared_colour = (colours[earlier] * colours[later]).amax(2)
    features = [
        (sentences[later] - sentences[earlier])[:, None] >= later.new_tensor(_SENTENCE_GAPS),
        (later - earlier)[:, None] >= later.new_tensor(_PHRASE_GAPS),
        torch.stack([opens[earlier], opens[later], start[earlier] == start[later]], 1),
        phrases.names[earlier] == phrases.names[later],
        4 * (heads @ heads.mT)[:, earlier, later].T - 2,
        shared_colour,
        colours[earlier].amax(2) * colours[later].amax(2) * (1 - shared_colour),
        (start[later] - end[earlier]).clamp(0, 10)[:, None] / 5,
    ]
    return torch.cat([one.float() for one in features], 1)
