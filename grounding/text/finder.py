"""The models that read text alone, with their encoder: the chunker, the linker and the picker."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import torch

from grounding.errors import GroundingError
from grounding.io.files import digest, user_path
from grounding.structures.records import Span
from grounding.text.chunker import Words, encode_words
from grounding.text.chunker_file import SHIPPED_CHUNKER, ChunkerFile
from grounding.text.encoder import TextEncoder
from grounding.text.english import NAMING
from grounding.text.linker import Linker, Mentions
from grounding.text.sentences import sentences_of

_SENTENCES_A_PASS = 256


class PhraseFinder:
    """It loads on first use. The encoder remembers its latest sentences, so each is encoded once.

    Args:
        file: by default, the chunker that ships with the package. One with no linker or no picker gets that one's.
        encoders: by name, those that are loaded anyway.
    """

    def __init__(
        self,
        file: str | Path | None = None,
        encoders: Mapping[str, TextEncoder] | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        self.file, self.encoders, self.device = user_path(file or SHIPPED_CHUNKER), dict(encoders or {}), device

    @cached_property
    def _own(self) -> ChunkerFile:
        return ChunkerFile.load(self.file)

    @cached_property
    def _shipped(self) -> ChunkerFile:
        return ChunkerFile.load(SHIPPED_CHUNKER)

    @property
    def _linking(self) -> ChunkerFile:
        return self._own if self._own.linker else self._shipped

    def _encoder(self, file: ChunkerFile) -> TextEncoder:
        encoder = self.encoders.get(file.encoder)
        if encoder is None or len({encoder.revision, file.revision} - {None}) > 1:
            encoder = self.encoders[file.encoder] = TextEncoder(file.encoder, self.device, revision=file.revision)
        return encoder

    @property
    def fingerprint(self) -> str:
        files = [digest(one.read_bytes()) for one in (self.file, SHIPPED_CHUNKER)[: 1 if self._own.linker else 2]]
        return digest([*files, self._encoder(self._own).fingerprint])

    def _words(self, sentences: Sequence[str], file: ChunkerFile) -> list[Words]:
        encoder = self._encoder(file)
        for text, pieces in zip(sentences, encoder.pieces(sentences), strict=True):
            if len(pieces.tokens) >= encoder.tokenizer.model_max_length:
                raise GroundingError(f"The sentence {text!r:.80} is longer than the encoder can read. Shorten it.")
        return encode_words(sentences, encoder)

    def __call__(self, texts: Sequence[str]) -> list[list[Span]]:
        """The spans of each plain text's phrases. Some may name nothing to point at, as "the mood" does."""
        found: list[list[Span]] = [[] for _ in texts]
        sentences = [(row, *span) for row, text in enumerate(texts) for span in sentences_of(text)]
        for first in range(0, len(sentences), _SENTENCES_A_PASS):
            some = sentences[first : first + _SENTENCES_A_PASS]
            words = self._words([texts[row][start:end] for row, start, end in some], self._own)
            for (row, offset, _), spans in zip(some, self._own.chunker.find(words), strict=True):
                found[row] += [(offset + start, offset + end) for start, end in spans]
        return found

    @property
    def linker(self) -> Linker:
        assert self._linking.linker is not None
        return self._linking.linker

    def mentions(self, text: str, sentences: Sequence[Span], phrases: Sequence[Span]) -> list[Mentions]:
        """What the linker reads of each sentence. `phrases` are in reading order, and each sentence has some."""
        texts = [text[start:end] for start, end in sentences]
        found = []
        for (start, end), sentence, words in zip(sentences, texts, self._words(texts, self._linking), strict=True):
            inside = [(max(first - start, 0), last - start) for first, last in phrases if first < end and start < last]
            found.append(Mentions.of(sentence, words, inside))
        return found

    @torch.no_grad()
    def picks_one(self, phrase: str) -> bool:
        file = self._own if self._own.picker else self._shipped
        assert file.picker is not None
        return bool(file.picker.logits(self._words([NAMING.format(phrase)], file)) > 0)
