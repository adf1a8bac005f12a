"""What the linker is taught, its loss and its scores."""

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from tqdm import trange

from grounding.data.dependencies import is_animate, is_belonging, parents_of
from grounding.structures.records import NO_PARENT, Caption, Phrase
from grounding.text.chunker import Words
from grounding.text.english import head_word, words_of
from grounding.text.linker import (
    BEING,
    BELONGING,
    NOT_A_THING,
    OTHER,
    PRONOUN,
    SAID_ABSENT,
    THING,
    Described,
    Linker,
    Links,
    Mentions,
    names_nothing,
)
from recipes.chunker.mentions import with_mentions

_TEXTS_A_STEP = 24
_LEARNING_RATE = 2e-3
_WEIGHT_DECAY = 0.1
_UNKNOWN = -1
_KIND, _ENTITY, _ARTICLE = 0, 2, 4
_THE, _ANOTHER = 1, 2
# Added to the numbers of another photo's entities.
_ELSEWHERE = 1000


class Sentence(NamedTuple):
    """`labels` is [M, 5]: each phrase's kind, class and entity, how far back its parent is, and its article."""

    mentions: Mentions
    labels: Tensor


Text = list[Sentence]


def _kind(phrase: Phrase, words: str) -> int:
    if phrase.mention.is_pronoun or phrase.mention.said_absent:
        return PRONOUN if phrase.mention.is_pronoun else SAID_ABSENT
    # Entities has no box for these, though a photo shows the ground, and the grounder reads "with no shirt" itself.
    is_unboxed_thing = head_word(words) in ("ground", "another") or words_of(words)[:1] == ["no"]
    return THING if phrase.boxes or is_unboxed_thing else NOT_A_THING


def _class(phrase: Phrase, words: str) -> int:
    return BELONGING if is_belonging(phrase, words) else BEING if is_animate(phrase, words) else OTHER


def labelled(
    text: Sequence[tuple[Caption, Words]], form: Literal["captions", "paragraph", "request"]
) -> list[Sentence]:
    """The sentences that have any phrase. In a request, every phrase is a thing, and nothing else is known."""
    entities, sentences = dict[object, int](), []
    for caption, words in (pair for pair in text if pair[0].phrases):
        caption = with_mentions(caption) if form == "captions" else caption
        phrases, texts = caption.phrases, list(map(caption.words_of, caption.phrases))
        kinds = [THING] * len(phrases) if form == "request" else list(map(_kind, phrases, texts))
        kept = [row for row, kind in enumerate(kinds) if kind in (THING, PRONOUN)]
        parents = parents_of([phrases[row] for row in kept], [texts[row] for row in kept])
        steps = {row: row - kept[parent] for row, parent in zip(kept, parents, strict=True) if parent != NO_PARENT}
        labels = [
            [
                kinds[row],
                _class(phrase, texts[row]) if phrase.boxes and not phrase.mention.is_pronoun else _UNKNOWN,
                entities.setdefault(phrase.boxes, len(entities)) if phrase.boxes else _UNKNOWN,
                steps.get(row, _UNKNOWN),
                {"the": _THE, "another": _ANOTHER}.get(texts[row].split()[0].lower(), 0),
            ]
            for row, phrase in enumerate(phrases)
        ]
        mentions = Mentions.of(caption.text, words, [phrase.span for phrase in phrases])
        sentences.append(Sentence(mentions, torch.tensor(labels)))
    return sentences


class _Task(NamedTuple):
    scores: Tensor
    answers: Tensor


def _tasks(phrases: Described, links: Links, labels: Tensor) -> dict[str, _Task]:
    kinds, classes, entities, steps, articles = labels.unbind(1)
    earlier, later = links.earlier, links.later
    known = (entities[earlier] != _UNKNOWN) & (entities[later] != _UNKNOWN)
    # In another caption of the photo, "another man" may be this one's man. In one text, he never is.
    same = known & (entities[earlier] == entities[later]) & (articles[later] != _ANOTHER)
    nouns = known & (kinds[earlier] == THING) & (kinds[later] == THING)
    usable = (kinds[earlier] == THING) | (kinds[earlier] == PRONOUN)

    def choices(scores: Tensor, allowed: Tensor) -> Tensor:
        return links.by_distance(scores.masked_fill(~allowed, -torch.inf))

    # A pronoun is taught its entity's latest mention, or the last column if there is none.
    fits = functional.pad(links.by_distance(same.float()) > 0, (0, 1), value=True)
    pronouns, dependants = (kinds == PRONOUN) & (entities != _UNKNOWN), steps != _UNKNOWN
    antecedents = functional.pad(choices(links.antecedents, usable | same), (0, 1))
    parents = choices(links.parents, usable & (phrases.sentences[earlier] == phrases.sentences[later]))
    return {
        "kind": _Task(phrases.kinds, kinds),
        "class": _Task(phrases.classes[classes != _UNKNOWN], classes[classes != _UNKNOWN]),
        "antecedent": _Task(antecedents[pronouns], fits[pronouns].float().argmax(1)),
        "parent": _Task(parents[dependants], steps[dependants] - 1),
        "coreference": _Task(links.coreference[nouns], same[nouns]),
    }


def _read(linker: Linker, texts: Sequence[Sequence[Sentence]]) -> dict[str, _Task]:
    phrases = linker.describe([[one.mentions for one in text] for text in texts])
    labels = torch.cat([one.labels for text in texts for one in text])
    return _tasks(phrases, linker(phrases), labels.to(phrases.kinds.device))


def _loss(tasks: dict[str, _Task]) -> Tensor:
    scores, answers = tasks.pop("coreference")
    total = functional.binary_cross_entropy_with_logits(scores, answers.float(), reduction="sum")
    total = total + sum(functional.cross_entropy(*task, reduction="sum") for task in tasks.values())
    return total / len(tasks["kind"].answers)


def _relabelled(text: Text, unknown: tuple[int, int], shift: int = 0) -> Text:
    """With its entities renumbered, and none known where the column and the value of `unknown` match."""
    changed = []
    for mentions, labels in text:
        labels, is_known = labels.clone(), (labels[:, _ENTITY] != _UNKNOWN) & (labels[:, unknown[0]] != unknown[1])
        labels[:, _ENTITY] = (labels[:, _ENTITY] + shift).where(is_known, _UNKNOWN)
        changed.append(Sentence(mentions, labels))
    return changed


def _texts(photos: Sequence[Text], paragraphs: Sequence[Text], chance: random.Random) -> list[Text]:
    """One epoch's. Sentences of another photo show what look-alikes are like, which one photo seldom has enough of."""
    texts, by_subject = (
        [chance.sample(one, len(one))[: chance.choice([3, 4, 5, 5, 5, 5])] for one in photos],
        defaultdict(list),
    )

    def subject(text: Text) -> int:
        return int(text[0].mentions.names[0, 0])

    for text in texts:
        by_subject[subject(text)].append(text)
    for text in list(texts):
        other = chance.choice(chance.choice([by_subject[subject(text)], photos]))
        is_apart = other is not text and chance.random() < 0.65
        texts.append(text[:1] + _relabelled(other[:1], (_ARTICLE, _THE), _ELSEWHERE) if is_apart else text[:2])
    for text in paragraphs:
        texts.append(text[: chance.randint(2, 6)])
        # The pronouns after the inserted sentences have lost their antecedents.
        cut, others = (
            chance.randint(1, len(text)),
            chance.choice([chance.choice(paragraphs), chance.choice(photos)[:1]]),
        )
        if others is not text:
            inserted = _relabelled(others, (_ARTICLE, _THE) if len(others) == 1 else (_KIND, _UNKNOWN), _ELSEWHERE)
            texts.append(text[:cut] + inserted + _relabelled(text[cut:], (_KIND, PRONOUN)))
    chance.shuffle(texts)
    return texts


def fit_linker(
    photos: Sequence[Text], paragraphs: Sequence[Text], requests: Sequence[Text], epochs: int, device: torch.device
) -> Linker:
    """A photo's captions are read as one text."""
    photos, paragraphs, requests = (list(filter(None, own)) for own in (photos, paragraphs, requests))
    chance = random.Random(0)
    torch.manual_seed(0)
    linker = Linker(photos[0][0].mentions.features.shape[1]).to(device)
    texts = [text for _ in range(epochs) for text in _texts(photos, paragraphs, chance)]
    steps = trange(0, len(texts), _TEXTS_A_STEP, desc="Training the linker", unit="step")
    optimizer = torch.optim.AdamW(linker.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, len(steps))
    for start in steps:
        some = chance.sample(requests, min(_TEXTS_A_STEP // 4, len(requests)))
        optimizer.zero_grad()
        _loss(_read(linker, [*texts[start : start + _TEXTS_A_STEP], *some])).backward()
        optimizer.step()
        schedule.step()
    return linker.eval()


@torch.no_grad()
def link_scores(linker: Linker, texts: Sequence[list[Sentence]]) -> dict[str, float]:
    each = [_read(linker, [text]) for text in texts if text]

    def joined(name: str) -> tuple[Tensor, Tensor]:
        scores, answers = zip(*(tasks[name] for tasks in each), strict=True)
        is_choice = name in ("antecedent", "parent")
        return torch.cat([one.argmax(1) if is_choice else one for one in scores]), torch.cat(answers)

    (logits, kinds), (odds, same) = joined("kind"), joined("coreference")
    shares = {
        "things kept": ~names_nothing(logits)[kinds == THING],
        "others dropped": names_nothing(logits)[kinds == NOT_A_THING],
        "parents": torch.eq(*joined("parent")),
        "antecedents": torch.eq(*joined("antecedent")),
        "coreference precision": same[odds > 0],
        "coreference recall": odds[same] > 0,
    }
    return {name: float(hits.float().mean()) for name, hits in shares.items() if len(hits)}
