"""One image with its captions, as tensors. Training caches these steps; prediction runs them directly."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from grounding.errors import GroundingError
from grounding.structures.batch import Candidates, InputSizes, Text
from grounding.structures.records import Caption, Photo, Span
from grounding.text.encoder import TextEncoder

_SIGNED_CHANNELS = 16


class EncodedPhoto(NamedTuple):
    """A photo whose captions hold just the phrases of their chains, with those phrases' inputs.

    Attributes:
        image: for an image encoder, its map or its pixels.
    """

    photo: Photo
    text: Text
    features: Tensor
    candidates: Candidates
    image: Tensor | None = None

    @property
    def sizes(self) -> InputSizes:
        parts = (self.text.states, self.features, self.candidates.cues, self.candidates.queries)
        return InputSizes._make([*(part.shape[-1] for part in parts), 0 if self.image is None else len(self.image)])

    def signature(self) -> list[float]:
        """A few numbers that another encoder or other regions would change, and that rounding hardly does."""
        cells = [] if self.image is None else [self.image.flatten(1).T]
        channels = (part.float().mean(0)[:_SIGNED_CHANNELS] for part in (self.text.states, self.features, *cells))
        return [round(value, 3) for part in channels for value in torch.nn.functional.normalize(part, dim=0).tolist()]


def _sentences(caption: Caption) -> list[tuple[str, Span]]:
    """Each with its place in the caption."""
    spans = caption.sentences or [(0, len(caption.text))]
    return [(caption.text[start:end], (start, end)) for start, end in spans]


def encode_text(photos: Sequence[Photo], encoder: TextEncoder, with_states: bool) -> list[Text]:
    """Each sentence of a caption that has several becomes a caption of the `Text`."""
    each = [[(caption, *one) for caption in photo.captions for one in _sentences(caption)] for photo in photos]
    pieces = encoder.pieces([text for sentences in each for _, text, _ in sentences])
    states = encoder.states(pieces) if with_states else [torch.zeros(len(one.tokens), 0) for one in pieces]
    texts, done = [], 0
    for photo, sentences in zip(photos, each, strict=True):
        own = slice(done, done + len(sentences))
        tokens: list[int] = []
        spans = []
        for (caption, _, (start, end)), one in zip(sentences, pieces[own], strict=True):
            for phrase in (phrase for phrase in caption.phrases if phrase.span[0] < end and start < phrase.span[1]):
                if (covering := one.covering((phrase.span[0] - start, phrase.span[1] - start))) is None:
                    place = f" in sentence {caption.number} of image {photo.id}" if photo.id else ""
                    raise GroundingError(
                        f"The phrase {caption.words_of(phrase)!r}{place} has "
                        f"no word piece: it is invisible, or lies beyond the {encoder.tokenizer.model_max_length} "
                        "pieces that the encoder reads. Mend or shorten the caption."
                    )
                spans.append([len(tokens) + index for index in covering])
            tokens += one.tokens
        counts = torch.tensor([len(one.tokens) for one in pieces[own]])
        texts.append(Text(torch.tensor(tokens), torch.cat(states[own]), counts, torch.tensor(spans)))
        done = own.stop
    return texts
