"""The phrase chunker: a log-linear chain CRF that tags words B, I or O."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from grounding.crf import ChainCRF
from grounding.structures.records import Span
from grounding.text.encoder import Pieces, TextEncoder
from grounding.text.spans import span_means

OUTSIDE, BEGIN, INSIDE = range(3)
# Punctuation and clitics stand alone, so "who's" and "hat." split as Entities' "who 's" and "hat ." do.
_WORD = re.compile(r"\w[\w\u0300-\u036f]*(?:-\w[\w\u0300-\u036f]*)*|\S")


class Words(NamedTuple):
    """A caption's words: the characters of each, and its [words, H] mean encoder state."""

    spans: list[Span]
    features: Tensor

    def tags(self, phrases: Sequence[Span]) -> Tensor:
        tags = [OUTSIDE] * len(self.spans)
        for start, end in phrases:
            inside = [index for index, word in enumerate(self.spans) if word[0] < end and start < word[1]]
            for index in inside:
                tags[index] = BEGIN if index == inside[0] else INSIDE
        return torch.tensor(tags, dtype=torch.long)

    def phrases(self, tags: Sequence[int]) -> list[Span]:
        found: list[Span] = []
        for (start, end), tag in zip(self.spans, tags, strict=False):
            if tag != OUTSIDE:
                found.append((start if tag == BEGIN else found.pop()[0], end))
        return found


def words_in(caption: str, pieces: Pieces, states: Tensor) -> Words:
    """A word that gives the encoder no piece, such as a zero-width space, is passed over."""
    words = {match.span(): covering for match in _WORD.finditer(caption) if (covering := pieces.covering(match.span()))}
    features = span_means(states.float(), torch.tensor(list(words.values()), dtype=torch.long).view(-1, 2))
    return Words(list(words), features.half())


def encode_words(captions: Sequence[str], encoder: TextEncoder) -> list[Words]:
    pieces = encoder.pieces(captions)
    return list(map(words_in, captions, pieces, encoder.states(pieces)))


class Chunker(nn.Module):
    """A tagging's score is linear in the weights: ε in the features of a word and its two neighbours, and one τ."""

    def __init__(self, feature_size: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(feature_size, 3, 3))  # [feature, neighbour, tag]
        self.bias = nn.Parameter(torch.zeros(3))
        self.transitions = nn.Parameter(torch.zeros(3, 3))

    def forward(self, captions: Sequence[Words]) -> ChainCRF:
        lengths = [len(words.spans) for words in captions]
        features = torch.cat([words.features for words in captions]).to(self.weights)
        votes = pad_sequence(list((features @ self.weights.flatten(1)).split(lengths)), batch_first=True)
        before, own, after = nn.functional.pad(votes, (0, 0, 1, 1)).chunk(3, 2)
        emissions = before[:, :-2] + own[:, 1:-1] + after[:, 2:] + self.bias
        # A phrase cannot go on before it has begun.
        emissions[:, :1, INSIDE] = -torch.inf
        transitions = self.transitions.clone()
        transitions[OUTSIDE, INSIDE] = -torch.inf
        return ChainCRF(emissions, transitions, lengths=lengths)

    def loss(self, captions: Sequence[Words], tags: Sequence[Tensor]) -> Tensor:
        """The negative log-likelihood, summed over the captions."""
        return -self(captions).log_prob(pad_sequence(list(tags), batch_first=True).to(self.weights.device)).sum()

    @torch.no_grad()
    def find(self, captions: Sequence[Words]) -> list[list[Span]]:
        paths = self(captions).viterbi()[0].tolist()
        return [words.phrases(path) for words, path in zip(captions, paths, strict=True)]
