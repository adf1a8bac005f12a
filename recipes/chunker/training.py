"""Training the chunker and its linker on Flickr30k Entities' captions and on synthetic text, and scoring them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from tqdm import trange

from grounding.data.encoding import encode_text
from grounding.data.listing import PackedPhoto, chained
from grounding.data.preparing import text_folder
from grounding.structures.records import Caption, Photo
from grounding.text.chunker import Chunker, Words, words_in
from grounding.text.chunker_file import ChunkerFile
from grounding.text.encoder import TextEncoder
from recipes.chunker.linker_training import fit_linker, labelled, link_scores
from recipes.chunker.paragraphs import paragraphs_of
from recipes.chunker.parallels import parallels_of
from recipes.chunker.picker_training import fit_picker, lone_phrases, picker_scores
from recipes.chunker.typed import typed_captions

_BATCH = 128
_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 1.0
# How many of each kind of synthetic text there are for each photo.
_PARAGRAPHS, _PARALLELS = 0.4, 0.25

Encoded = list[tuple[Caption, Words]]


class Recipe(NamedTuple):
    """`typed` counts synthetic requests for each caption. A `linker` needs photos that have their boxes."""

    epochs: int = 5
    typed: float = 0.35
    linker: bool = False


def encoded(photos: Sequence[Photo], encoder: TextEncoder, cache_dir: Path) -> list[Encoded]:
    """Each photo's captions. Their states are kept in the cache, where the grounder's training finds them too."""
    keyed = [chained(one) if any(caption.boxed for caption in one.captions) else one for one in photos]
    keys, folder = [str(PackedPhoto.of(one).text_key) for one in keyed], text_folder(cache_dir, encoder, True)

    def encode(own: Sequence[Photo]) -> list[dict[str, torch.Tensor]]:
        return [text._asdict() for text in encode_text(own, encoder, True)]

    folder.fill(dict(zip(keys, keyed, strict=True)), encode, chunk=128, label="Encoding captions")
    found = []
    for photo, kept, key in zip(photos, keyed, keys, strict=True):
        entry = folder.read_or_make(key, lambda kept=kept: encode([kept])[0])  # type: ignore[misc]
        captions = [photo.captions[one.number] for one in kept.captions]
        texts, states = [one.text for one in captions], entry["states"].split(entry["counts"].tolist())
        found.append(list(zip(captions, map(words_in, texts, encoder.pieces(texts), states), strict=True)))
    return found


def _gathered(captions: Sequence[Caption], size: int) -> list[Photo]:
    groups = (captions[start : start + size] for start in range(0, len(captions), size))
    return [Photo("", "", 1, 1, tuple(one._replace(number=n) for n, one in enumerate(own))) for own in groups]


def _kept_whole(texts: Sequence[Photo]) -> list[Photo]:
    """The cache keeps only captions with a phrase that is scored, so one that has no box counts as absent."""
    return [
        photo._replace(
            captions=tuple(
                one._replace(phrases=tuple(phrase._replace(absent=not phrase.boxes) for phrase in one.phrases))
                for one in photo.captions
            )
        )
        for photo in texts
    ]


def train_chunker(
    train: Sequence[Photo], val: Sequence[Photo], encoder: TextEncoder, cache_dir: Path, recipe: Recipe
) -> tuple[ChunkerFile, dict[str, float]]:
    """The file, and its scores on val."""
    real = [caption for photo in train for caption in photo.captions]
    requests = _gathered(typed_captions(real, round(recipe.typed * len(real))), 8)
    written = []
    if recipe.linker:
        written = paragraphs_of(train[-round(_PARAGRAPHS * len(train)) :])
        written = _kept_whole(written + parallels_of(train, round(_PARALLELS * len(train))))
    photos, typed, paragraphs, checked = (encoded(own, encoder, cache_dir) for own in (train, requests, written, val))
    chunker = fit_chunker(
        [pair for text in photos + typed + paragraphs for pair in text], recipe.epochs, encoder.device
    )
    scores, linker = span_scores(chunker, [pair for text in checked for pair in text]), None
    if recipe.linker:
        lone = [labelled([pair], "request") for text in typed for pair in text]
        linker = fit_linker(
            [labelled(one, "captions") for one in photos],
            [labelled(one, "paragraph") for one in paragraphs],
            lone,
            recipe.epochs,
            encoder.device,
        )
        unseen = [
            labelled(one, "paragraph") for one in encoded(_kept_whole(paragraphs_of(val, True)), encoder, cache_dir)
        ]
        for name, texts in (("captions", [labelled(one, "captions") for one in checked]), ("paragraphs", unseen)):
            scores |= {f"{name}: {what}": value for what, value in link_scores(linker, texts).items()}
    picker = fit_picker(lone_phrases(train), encoder)
    scores |= picker_scores(picker, lone_phrases(val, held_out=True), encoder)
    return ChunkerFile(encoder.name, encoder.revision, chunker, linker, picker), scores


def _outermost(caption: Caption) -> list[tuple[int, int]]:
    """Less the owner inside "his hat", which a rule of grammar finds."""
    return list({phrase.span[0]: phrase.span for phrase in caption.phrases}.values())


def fit_chunker(captions: Encoded, epochs: int, device: torch.device) -> Chunker:
    tags = [words.tags(_outermost(one)) for one, words in captions]
    chunker = Chunker(captions[0][1].features.shape[1]).to(device)
    groups = [
        {"params": [chunker.weights], "weight_decay": _WEIGHT_DECAY},
        # These twelve have further to go than any one of the thousands of feature weights.
        {"params": [chunker.bias, chunker.transitions], "weight_decay": 0.0, "lr": 10 * _LEARNING_RATE},
    ]
    optimizer = torch.optim.AdamW(groups, _LEARNING_RATE)
    steps = epochs * -(-len(captions) // _BATCH)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
    order = torch.Generator().manual_seed(0)
    for _ in trange(epochs, desc="Training the chunker", unit="epoch"):
        for batch in torch.randperm(len(captions), generator=order).split(_BATCH):
            optimizer.zero_grad()
            chunker.loss([captions[index][1] for index in batch], [tags[index] for index in batch]).backward()
            optimizer.step()
            schedule.step()
    return chunker


def span_scores(chunker: Chunker, captions: Encoded) -> dict[str, float]:
    """Exact-span precision, recall and F1 over every marked phrase."""
    batches = (captions[start : start + _BATCH] for start in range(0, len(captions), _BATCH))
    found = [spans for batch in batches for spans in chunker.find([words for _, words in batch])]
    predicted = {(index, span) for index, spans in enumerate(found) for span in spans}
    marked = {(index, phrase.span) for index, (caption, _) in enumerate(captions) for phrase in caption.phrases}
    right = len(predicted & marked)
    return {
        "precision": right / max(len(predicted), 1),
        "recall": right / len(marked),
        "F1": 2 * right / (len(predicted) + len(marked)),
    }
