"""The picker: whether a phrase with no article picks one thing out, as "longest stick" does, or names a class."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from grounding.text.chunker import Words
from grounding.text.english import NAMING

_WORDS_BEFORE, _WORDS_AFTER = (len(part.split()) for part in NAMING.split("{}"))


class Picker(nn.Linear):
    """One linear test of the encoder's state of each word, so it carries over to words that it has not seen."""

    def __init__(self, feature_size: int) -> None:
        super().__init__(feature_size, 1)

    def logits(self, sentences: Sequence[Words]) -> Tensor:
        """Each sentence is a phrase inside `NAMING`. It picks one out if any word before its noun does."""
        modifiers = [words.features[_WORDS_BEFORE : -_WORDS_AFTER - 1] for words in sentences]
        states = torch.cat(modifiers).to(self.weight)
        scores = self(functional.layer_norm(states.unflatten(1, (2, -1)), (self.in_features // 2,)).flatten(1))
        return torch.cat([own.logsumexp(0) for own in scores.split(list(map(len, modifiers)))])
