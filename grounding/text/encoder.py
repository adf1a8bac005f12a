"""BERT: from captions to word pieces and their states."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from cachetools import LRUCache
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from grounding.errors import GroundingError, first_line
from grounding.io import hub
from grounding.io.batching import similar_lengths
from grounding.io.devices import has_fast_bf16
from grounding.structures.records import Span

_CAPTIONS_A_PASS = 32
_USUAL_LENGTH = 512
# The chunker, the linker and the grounder read the same sentences, one after another. At BERT's size this is 50 MB.
_REMEMBERED_PIECES = 16384


class Pieces(NamedTuple):
    """A caption's word pieces: their ids, and the [start, end) characters of each, empty for [CLS] and [SEP]."""

    tokens: list[int]
    offsets: list[Span]

    def covering(self, span: Span) -> Span | None:
        """The [start, end) pieces that overlap a span of characters, if any do."""
        inside = [index for index, (start, end) in enumerate(self.offsets) if max(start, span[0]) < min(end, span[1])]
        return (inside[0], inside[-1] + 1) if inside else None


class Bert(nn.Module):
    """A BERT-like encoder of transformers. A piece's state is its middle and its last layer, side by side."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        super().__init__()
        from transformers import AutoModel

        self.network = hub.load_model(name, AutoModel, revision)
        # The pooler would get no gradient, which DDP refuses.
        if getattr(self.network, "pooler", None) is not None:
            self.network.pooler = None
        # Models that want a decoder's input or an image fail here, each in its own way.
        try:
            with torch.no_grad():
                self.size = self(torch.arange(5), torch.tensor([3, 2])).shape[1]
        except Exception as error:
            raise GroundingError(
                f"encoder.name={name} is a {type(self.network).__name__}, which gives no state for each word piece "
                f"({first_line(error)}). Use a text encoder such as BERT, RoBERTa or DistilBERT."
            ) from None

    def forward(self, tokens: Tensor, counts: Tensor) -> Tensor:
        """[N, size] states of N packed tokens, of which each caption has its share of `counts`."""
        padded = pad_sequence(list(tokens.split(counts.tolist())), batch_first=True)
        real = torch.arange(padded.shape[1], device=tokens.device) < counts[:, None]
        layers = self.network(input_ids=padded, attention_mask=real.long(), output_hidden_states=True).hidden_states
        return torch.cat([layers[len(layers) // 2][real], layers[-1][real]], 1)


class TextEncoder:
    """A tokenizer and its frozen encoder. A wrong name or folder fails at once; the weights load on first use.

    Args:
        bf16: multiply in bfloat16 where the hardware can, which is faster and changes the states a little.
    """

    def __init__(
        self, name: str, device: torch.device | str = "cpu", bf16: bool = False, revision: str | None = None
    ) -> None:
        self.name, self.device, self.bf16 = name, torch.device(device), bf16 and has_fast_bf16(device)
        self.revision = hub.revision_of(name, revision)
        self.fingerprint = hub.fingerprint(name, revision) + ("/bf16" if self.bf16 else "")
        self._states = LRUCache[tuple[int, ...], Tensor](_REMEMBERED_PIECES, len)

    def release(self) -> None:
        """Free the weights until they are next needed."""
        self.__dict__.pop("bert", None)

    @cached_property
    def tokenizer(self) -> Any:
        config, tokenizer = hub.load_config(self.name, self.revision), hub.load_tokenizer(self.name, self.revision)
        # A model with relative positions gives no length, or -1.
        positions = max(getattr(config, "max_position_embeddings", 0), 0) or _USUAL_LENGTH
        tokenizer.model_max_length = min(tokenizer.model_max_length, positions)
        return tokenizer

    @cached_property
    def bert(self) -> Bert:
        return Bert(self.name, self.revision).to(self.device).eval()

    def pieces(self, captions: Sequence[str]) -> list[Pieces]:
        encoded = self.tokenizer(
            list(captions), truncation=True, return_offsets_mapping=True, split_special_tokens=True
        )
        return [Pieces(*fields) for fields in zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)]

    @torch.no_grad()
    def states(self, captions: Sequence[Pieces]) -> list[Tensor]:
        """Each caption's [pieces, size] states, in float16 as the cache holds them."""
        wanted = [tuple(caption.tokens) for caption in captions]
        states = {tokens: self._states[tokens] for tokens in wanted if tokens in self._states}
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            for chosen in similar_lengths(set(wanted) - states.keys(), _CAPTIONS_A_PASS):
                counts = [len(tokens) for tokens in chosen]
                tokens = torch.tensor([token for own in chosen for token in own], device=self.device)
                packed = self.bert(tokens, torch.tensor(counts, device=self.device))
                for own, rows in zip(chosen, packed.half().cpu().split(counts), strict=True):
                    states[own] = self._states[own] = rows.clone()
        return [states[tokens] for tokens in wanted]
