"""Fitting the phrase chunker to marked captions, and scoring it."""

from collections.abc import Sequence

import torch
from tqdm import trange

from grounding.structures.records import Caption
from grounding.text.chunker import Chunker, Words, encode_words
from grounding.text.encoder import TextEncoder

_ENCODED_TOGETHER = 512
_BATCH = 128
_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 1.0


def encode_captions(captions: Sequence[Caption], encoder: TextEncoder) -> list[Words]:
    encoded = []
    for start in trange(0, len(captions), _ENCODED_TOGETHER, desc="Encoding captions"):
        encoded += encode_words([caption.text for caption in captions[start : start + _ENCODED_TOGETHER]], encoder)
    return encoded


def fit_chunker(captions: Sequence[Caption], encoded: Sequence[Words], encoder: TextEncoder, epochs: int) -> Chunker:
    tags = [words.tags([phrase.span for phrase in one.phrases]) for one, words in zip(captions, encoded, strict=True)]
    chunker = Chunker(encoder.name, encoded[0].features.shape[1], encoder.revision)
    groups = [
        {"params": [chunker.weights], "weight_decay": _WEIGHT_DECAY},
        # These twelve have further to go than any one of the thousands of feature weights.
        {"params": [chunker.bias, chunker.transitions], "weight_decay": 0.0, "lr": 10 * _LEARNING_RATE},
    ]
    optimizer = torch.optim.AdamW(groups, _LEARNING_RATE)
    steps = epochs * -(-len(captions) // _BATCH)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
    order = torch.Generator().manual_seed(0)
    for _ in trange(epochs, desc="Training", unit="epoch"):
        for batch in torch.randperm(len(captions), generator=order).split(_BATCH):
            optimizer.zero_grad()
            chunker.loss([encoded[index] for index in batch], [tags[index] for index in batch]).backward()
            optimizer.step()
            schedule.step()
    return chunker


def span_scores(chunker: Chunker, captions: Sequence[Caption], encoded: Sequence[Words]) -> dict[str, float]:
    """Exact-span precision, recall and F1 over every marked phrase."""
    found = [
        spans for start in range(0, len(encoded), _BATCH) for spans in chunker.find(encoded[start : start + _BATCH])
    ]
    predicted = {(index, span) for index, spans in enumerate(found) for span in spans}
    marked = {(index, phrase.span) for index, caption in enumerate(captions) for phrase in caption.phrases}
    right = len(predicted & marked)
    return {
        "precision": right / max(len(predicted), 1),
        "recall": right / len(marked),
        "F1": 2 * right / (len(predicted) + len(marked)),
    }
