"""From a photo and a caption to a box for each phrase."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from PIL import Image

from grounding import limits
from grounding.boxes import Box
from grounding.checkpoint import candidate_rule, load_checkpoint
from grounding.data.batching import collate
from grounding.data.examples import Example, encode_queries, encode_text
from grounding.data.marks import read_marks
from grounding.data.records import Caption, Photo, Phrase
from grounding.errors import GroundingError
from grounding.hub import best_device
from grounding.images import as_shown, read_image
from grounding.model.chunker import Chunker, encode_words
from grounding.model.decoding import Ranking, decode
from grounding.model.text import Span, TextEncoder
from grounding.pipeline import extractor_for
from grounding.regions.candidates import choose_candidates, every_region
from grounding.regions.owlvit import OwlViT
from grounding.weight_files import SHIPPED

_ALTERNATIVES = 4


@dataclass(frozen=True)
class Alternative:
    box: Box
    probability: float


@dataclass(frozen=True)
class GroundedPhrase:
    """A phrase and where it is.

    Attributes:
        span: [start, end) in the caption as it was given, brackets included.
        box: x1, y1, x2, y2 in the pixels of the upright photo.
        probability: the marginal of this box, summed over the near-duplicate candidates that it stands for.
    """

    text: str
    span: Span
    box: Box
    probability: float
    alternatives: list[Alternative]


class Predictor:
    """Grounds captions in photos.

    Args:
        checkpoint: a run's checkpoint or exported weights. By default, the model that ships with the package.
        chunker: a file from `train_chunker`, in place of the shipped one.
        encoder, detector: local folders for BERT and OWL-ViT, in place of the names that the checkpoint holds.
        device: by default a GPU, if there is one.
    """

    def __init__(
        self,
        checkpoint: str | Path | None = None,
        *,
        chunker: str | Path | None = None,
        encoder: str | None = None,
        detector: str | None = None,
        device: str | torch.device | None = None,
    ) -> None:
        self._blueprint, weights = load_checkpoint(Path(checkpoint or SHIPPED / "grounder.safetensors"))
        settings = self._settings = self._blueprint.settings
        self._device = torch.device(device or best_device())
        settings.regions.model = detector or settings.regions.model
        # One photo is quick enough without int8, which not every machine can run.
        settings.regions.int8 = False
        if (extractor := extractor_for(settings, self._device)) is None:
            raise GroundingError(
                f"{checkpoint} was trained on imported features, which cannot be computed for a new photo. "
                "Use a checkpoint that was trained with regions=owlvit."
            )
        self._extractor = extractor
        self._chunker_file = Path(chunker or SHIPPED / "chunker.safetensors")
        self._trained_encoder = settings.encoder.name
        settings.encoder.name = encoder or settings.encoder.name
        self._encoder = TextEncoder(settings.encoder.name, self._device)
        self._model = self._blueprint.build(weights).to(self._device).eval()

    def predict(self, image: str | Path | Image.Image, caption: str) -> list[GroundedPhrase]:
        """Ground the phrases in [square brackets], or if there are none, those that the chunker finds."""
        return self.predict_many(image, [caption])[0]

    def predict_many(self, image: str | Path | Image.Image, captions: Sequence[str]) -> list[list[GroundedPhrase]]:
        """Ground several captions of one photo, which is encoded once."""
        if isinstance(captions, str):
            raise TypeError("predict_many takes a list of captions; use predict for one")
        picture = as_shown(image) if isinstance(image, Image.Image) else read_image(Path(image))
        parsed = [self._parse(number, caption) for number, caption in enumerate(captions)]
        name = "in memory" if isinstance(image, Image.Image) else str(image)
        photo = Photo(name, name, *picture.size, tuple(caption for caption in parsed if caption.phrases))
        rankings = iter(self._rank(photo, picture) if photo.captions else [])
        return [
            [_grounded(caption, phrase, next(rankings).in_pixels(*picture.size)) for phrase in caption.phrases]
            for caption in parsed
        ]

    @cached_property
    def _chunker(self) -> tuple[Chunker, TextEncoder]:
        chunker = Chunker.load(self._chunker_file)
        shared = chunker.encoder_name == self._trained_encoder
        return chunker, self._encoder if shared else TextEncoder(chunker.encoder_name, self._device)

    def _parse(self, number: int, caption: str) -> Caption:
        text, spans = read_marks(caption)
        if not spans:
            chunker, encoder = self._chunker
            if len(encoder.pieces([text])[0].tokens) >= encoder.tokenizer.model_max_length:
                raise GroundingError(f"The caption {caption!r:.80} is longer than the encoder can read. Shorten it.")
            spans = chunker.find(encode_words([text], encoder))[0]
            limits.check_caption(text, len(spans), "The caption")
        return Caption(number, text, tuple(map(Phrase, spans)))

    @torch.no_grad()
    def _rank(self, photo: Photo, picture: Image.Image) -> list[Ranking]:
        text = encode_text([photo], self._encoder, self._settings.frozen_states)[0]
        regions = self._extractor.extract([picture])[0]
        if isinstance(self._extractor, OwlViT):
            queries, vocabulary = encode_queries([photo], self._extractor)[0], self._blueprint.head_words
            rule = candidate_rule(self._settings)
            candidates = choose_candidates(regions, queries, self._extractor.queries(vocabulary), rule)
        else:
            candidates = every_region(regions, len(text.spans))
        example = Example(photo, text, regions.features, candidates)
        self._blueprint.check_sizes(example.sizes)
        batch = collate([example]).to(self._device)
        return decode(batch, self._model(batch), self._settings.model.decoder, self._settings.model.voting)


def _grounded(caption: Caption, phrase: Phrase, ranking: Ranking) -> GroundedPhrase:
    best, *others = map(Alternative, ranking.boxes, ranking.probabilities)
    return GroundedPhrase(caption.words_of(phrase), phrase.span, best.box, best.probability, others[:_ALTERNATIVES])
