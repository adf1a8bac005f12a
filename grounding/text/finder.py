"""The chunker and the linker with their encoder: from a text to its phrases, and to the links among them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import torch

from grounding.errors import GroundingError
from grounding.io.files import digest, user_path
from grounding.structures.records import Caption, Span
from grounding.text.chunker import Words, encode_words
from grounding.text.chunker_file import SHIPPED_CHUNKER, ChunkerFile
from grounding.text.encoder import TextEncoder
from grounding.text.linker import Links, Mentions
from grounding.text.linking import is_dropped, linked, with_owners
from grounding.text.sentences import holding, sentences_of, without_markup

_SENTENCES_A_PASS = 256


class PhraseFinder:
    """It loads on first use. The encoder remembers its latest sentences, so each is encoded once.

    Args:
        file: by default, the chunker that ships with the package. One with no linker gets that one's.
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
    def _linking(self) -> ChunkerFile:
        return self._own if self._own.linker else ChunkerFile.load(SHIPPED_CHUNKER)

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
        """The spans of each text's phrases, whether or not they name a thing."""
        plain, found = list(map(without_markup, texts)), [list[Span]() for _ in texts]
        sentences = [(row, *span) for row, text in enumerate(plain) for span in sentences_of(text)]
        for first in range(0, len(sentences), _SENTENCES_A_PASS):
            own = sentences[first : first + _SENTENCES_A_PASS]
            words = self._words([plain[row][start:end] for row, start, end in own], self._own)
            for (row, offset, _), spans in zip(own, self._own.chunker.find(words), strict=True):
                found[row] += [(offset + start, offset + end) for start, end in spans]
        return found

    @torch.no_grad()
    def _links(self, text: str, phrases: Sequence[Span], apart: bool = False) -> tuple[tuple[Span, ...], Links]:
        """The sentences that have a phrase, and their links. With `apart`, each is read as a text of its own."""
        plain = without_markup(text, phrases)
        sentences = holding(sentences_of(plain, phrases), phrases)
        texts, mentions = [plain[start:end] for start, end in sentences], []
        for (start, end), own, words in zip(sentences, texts, self._words(texts, self._linking), strict=True):
            inside = [(max(first - start, 0), last - start) for first, last in phrases if first < end and start < last]
            mentions.append(Mentions.of(own, words, inside))
        assert self._linking.linker is not None
        return sentences, self._linking.linker([[one] for one in mentions] if apart else [mentions])

    def things(self, text: str, phrases: Sequence[Span]) -> list[Span]:
        """Less those that name nothing to point at, such as "the left", "there" and "the mood"."""
        dropped = is_dropped(self._links(text, phrases, apart=True)[1].kinds).tolist() if phrases else []
        return [span for span, is_gone in zip(phrases, dropped, strict=True) if not is_gone]

    def linked(self, caption: Caption, tree: bool) -> Caption:
        """With its sentences, and with a phrase for each owner that the grounder must find."""
        found = with_owners(caption)
        sentences, links = self._links(caption.text, [one.phrase.span for one in found])
        return linked(caption._replace(sentences=sentences), found, links, tree)
