"""The chunker with its encoder, as a function from texts to the spans of their phrases."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import torch

from grounding.errors import GroundingError
from grounding.io.files import digest, user_path
from grounding.io.weight_files import SHIPPED
from grounding.structures.records import Span
from grounding.text.chunker import Chunker, encode_words
from grounding.text.encoder import TextEncoder

_TEXTS_A_PASS = 256


class PhraseFinder:
    """It loads on first use.

    Args:
        file: by default, the chunker that ships with the package.
        encoders: by name, those that are loaded anyway.
    """

    def __init__(
        self,
        file: str | Path | None = None,
        encoders: Mapping[str, TextEncoder] | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        self.file, self.encoders, self.device = user_path(file or SHIPPED / "chunker.safetensors"), encoders, device

    @cached_property
    def _loaded(self) -> tuple[Chunker, TextEncoder]:
        chunker = Chunker.load(self.file)
        encoder = (self.encoders or {}).get(chunker.encoder_name)
        if encoder is None or len({encoder.revision, chunker.revision} - {None}) > 1:
            encoder = TextEncoder(chunker.encoder_name, self.device, revision=chunker.revision)
        return chunker, encoder

    @property
    def fingerprint(self) -> str:
        return digest([digest(self.file.read_bytes()), self._loaded[1].fingerprint])

    def __call__(self, texts: Sequence[str]) -> list[list[Span]]:
        (chunker, encoder), found = self._loaded, []
        for start in range(0, len(texts), _TEXTS_A_PASS):
            own = texts[start : start + _TEXTS_A_PASS]
            for text, pieces in zip(own, encoder.pieces(own), strict=True):
                if len(pieces.tokens) >= encoder.tokenizer.model_max_length:
                    raise GroundingError(f"The caption {text!r:.80} is longer than the encoder can read. Shorten it.")
            found += chunker.find(encode_words(own, encoder))
        return found
