"""BERT: from captions to word pieces and their states."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from grounding import hub

Span = tuple[int, int]

_CAPTIONS_A_PASS = 32


class Pieces(NamedTuple):
    """A caption's word pieces: their ids, and the [start, end) characters of each, empty for [CLS] and [SEP]."""

    tokens: list[int]
    offsets: list[Span]

    def covering(self, span: Span) -> Span | None:
        """The [start, end) pieces that overlap a span of characters, if any do."""
        inside = [index for index, (start, end) in enumerate(self.offsets) if max(start, span[0]) < min(end, span[1])]
        return (inside[0], inside[-1] + 1) if inside else None


class Bert(nn.Module):
    """Any transformers encoder. A piece's state is its middle and its last layer, side by side."""

    def __init__(self, name: str) -> None:
        super().__init__()
        from transformers import AutoModel

        self.network = hub.fetch(name, AutoModel.from_pretrained, dtype=torch.float32, trust_remote_code=False)
        # The pooler would get no gradient, which DDP refuses.
        if getattr(self.network, "pooler", None) is not None:
            self.network.pooler = None
        self.size = 2 * self.network.config.hidden_size

    def forward(self, tokens: Tensor, counts: Tensor) -> Tensor:
        """[N, size] states of N packed tokens, of which each caption has its share of `counts`."""
        padded = pad_sequence(list(tokens.split(counts.tolist())), batch_first=True)
        real = torch.arange(padded.shape[1], device=tokens.device) < counts[:, None]
        layers = self.network(input_ids=padded, attention_mask=real.long(), output_hidden_states=True).hidden_states
        return torch.cat([layers[len(layers) // 2][real], layers[-1][real]], 1)


class TextEncoder:
    """A tokenizer and its frozen encoder. A wrong name or folder fails at once; the weights load on first use."""

    def __init__(self, name: str, device: torch.device | str = "cpu") -> None:
        self.name, self.device = name, device
        self.fingerprint = hub.fingerprint(name)

    @cached_property
    def tokenizer(self) -> Any:
        from transformers import AutoConfig

        config = hub.fetch(self.name, AutoConfig.from_pretrained, trust_remote_code=False)
        tokenizer = hub.load_tokenizer(self.name)
        positions = getattr(config, "max_position_embeddings", tokenizer.model_max_length)
        tokenizer.model_max_length = min(tokenizer.model_max_length, positions)
        return tokenizer

    @cached_property
    def bert(self) -> Bert:
        return Bert(self.name).to(self.device).eval()

    def pieces(self, captions: Sequence[str]) -> list[Pieces]:
        encoded = self.tokenizer(
            list(captions), truncation=True, return_offsets_mapping=True, split_special_tokens=True
        )
        return [Pieces(*fields) for fields in zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)]

    @torch.no_grad()
    def states(self, captions: Sequence[Pieces]) -> list[Tensor]:
        """Each caption's [pieces, size] states, in float16 as the cache holds them."""
        by_length = sorted(range(len(captions)), key=lambda index: len(captions[index].tokens))
        states: dict[int, Tensor] = {}
        for start in range(0, len(captions), _CAPTIONS_A_PASS):
            chosen = by_length[start : start + _CAPTIONS_A_PASS]
            counts = [len(captions[index].tokens) for index in chosen]
            tokens = torch.tensor([token for index in chosen for token in captions[index].tokens], device=self.device)
            packed = self.bert(tokens, torch.tensor(counts, device=self.device))
            states.update(zip(chosen, packed.half().cpu().split(counts), strict=True))
        return [states[index] for index in range(len(captions))]
