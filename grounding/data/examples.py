"""One image with its captions, as tensors. Training caches these steps; prediction runs them directly."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from grounding.batch import Candidates, InputSizes, Text
from grounding.data.records import Photo
from grounding.errors import GroundingError
from grounding.model.text import TextEncoder
from grounding.regions.candidates import head_word
from grounding.regions.owlvit import OwlViT


class Example(NamedTuple):
    """A photo whose captions hold just the phrases of their chains, with those phrases' inputs."""

    photo: Photo
    text: Text
    features: Tensor
    candidates: Candidates

    @property
    def sizes(self) -> InputSizes:
        parts = (self.text.states, self.features, self.candidates.cues, self.candidates.queries)
        return InputSizes(*(part.shape[-1] for part in parts))


def chained(photo: Photo, unboxed: bool = False) -> Photo:
    """Keep the phrases that have a gold box, or with `unboxed` all that are marked, in the captions that are scored."""
    captions = []
    for caption in photo.captions:
        if boxed := caption.boxed:
            whole = unboxed or len(boxed) == len(caption.phrases)
            captions.append(caption if whole else caption._replace(phrases=tuple(boxed)))
    return photo._replace(captions=tuple(captions))


def phrase_texts(photo: Photo) -> list[str]:
    return [caption.words_of(phrase) for caption in photo.captions for phrase in caption.phrases]


def encode_text(photos: Sequence[Photo], encoder: TextEncoder, with_states: bool) -> list[Text]:
    pieces = encoder.pieces([caption.text for photo in photos for caption in photo.captions])
    states = encoder.states(pieces) if with_states else [torch.zeros(len(one.tokens), 0) for one in pieces]
    texts, done = [], 0
    for photo in photos:
        own = slice(done, done + len(photo.captions))
        tokens: list[int] = []
        spans = []
        for caption, one in zip(photo.captions, pieces[own], strict=True):
            for phrase in caption.phrases:
                if (covering := one.covering(phrase.span)) is None:
                    raise GroundingError(
                        f"The phrase {caption.words_of(phrase)!r} in sentence {caption.number} of image {photo.id} has "
                        f"no word piece: it is invisible, or lies beyond the {encoder.tokenizer.model_max_length} "
                        "pieces that the encoder reads. Mend or shorten the caption."
                    )
                spans.append([len(tokens) + index for index in covering])
            tokens += one.tokens
        counts = torch.tensor([len(one.tokens) for one in pieces[own]])
        texts.append(Text(torch.tensor(tokens), torch.cat(states[own]), counts, torch.tensor(spans)))
        done = own.stop
    return texts


def encode_queries(photos: Sequence[Photo], detector: OwlViT) -> list[Tensor]:
    """For each photo, [phrases, 2, D + 1]: the detector's query for each phrase and for its head word."""
    phrases = [phrase_texts(photo) for photo in photos]
    queries = detector.queries([text for own in phrases for phrase in own for text in (phrase, head_word(phrase))])
    return list(queries.unflatten(0, (-1, 2)).split([len(own) for own in phrases]))
