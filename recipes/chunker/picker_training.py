"""What the picker is taught: real phrases less their articles, as they are and after a word that picks one out."""

import random
from collections.abc import Sequence

import torch
from torch.nn import functional

from grounding.data.synthetic.wordings import Writer, bare
from grounding.structures.records import Photo
from grounding.text.chunker import Words, encode_words
from grounding.text.encoder import TextEncoder
from grounding.text.english import BODY_PARTS, NAMING, last_word, may_be_a_class, words_of
from grounding.text.picker import Picker
from recipes.chunker import PROSE

_MOST_PHRASES = 2500
_STEPS, _LEARNING_RATE, _WEIGHT_DECAY = 150, 0.01, 1.0

# Each phrase, and whether it picks one thing out.
Labelled = list[tuple[str, bool]]


def lone_phrases(photos: Sequence[Photo], held_out: bool = False) -> Labelled:
    writer = Writer(random.Random(0), held_out)
    picking = {word for words in PROSE["picking"].values() for entry in words for word in words_of(entry)}
    real = {bare(text.lower()) for photo in photos for text in photo.phrase_texts}
    names = sorted(name for name in real if may_be_a_class(name) and 0 < len(words_of(name)) <= 3)
    # "The left hand" is its owner's left, and so a kind of thing.
    classes = [name for name in names if picking.isdisjoint(words_of(name)) or last_word(name) in BODY_PARTS]
    classes = writer.chance.sample(classes, min(len(classes), _MOST_PHRASES))
    things = [writer.chance.choice([name, last_word(name)]) for name in classes if last_word(name) not in BODY_PARTS]
    picked = [f"{writer.pick(PROSE['picking'])} {name}" for name in things[::2]]
    classes += PROSE["compounds"]["held_out" if held_out else "train"] * 3
    return [(name, False) for name in classes if " " in name] + [(name, True) for name in picked]


def _encoded(phrases: Labelled, encoder: TextEncoder) -> tuple[list[Words], torch.Tensor]:
    sentences = encode_words([NAMING.format(name) for name, _ in phrases], encoder)
    return sentences, torch.tensor([picks for _, picks in phrases], device=encoder.device)


def fit_picker(phrases: Labelled, encoder: TextEncoder) -> Picker:
    sentences, labels = _encoded(phrases, encoder)
    torch.manual_seed(0)
    picker = Picker(sentences[0].features.shape[1]).to(encoder.device)
    optimizer = torch.optim.AdamW(picker.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
    for _ in range(_STEPS):
        optimizer.zero_grad()
        functional.binary_cross_entropy_with_logits(picker.logits(sentences), labels.float()).backward()
        optimizer.step()
    return picker


@torch.no_grad()
def picker_scores(picker: Picker, phrases: Labelled, encoder: TextEncoder) -> dict[str, float]:
    sentences, labels = _encoded(phrases, encoder)
    picks = picker.logits(sentences) > 0
    return {
        "lone phrases: classes kept": float((~picks[~labels]).float().mean()),
        "lone phrases: unseen words that pick one": float(picks[labels].float().mean()),
    }
