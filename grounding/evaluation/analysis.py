"""The outcome of each phrase, and the paper's error analysis over those outcomes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from grounding.evaluation.calibration import BINS
from grounding.evaluation.recall import PROTOCOLS, boxed_phrases, hits, type_counts
from grounding.evaluation.results import Answer, AnsweredPhoto
from grounding.structures.boxes import Box
from grounding.structures.records import Photo, Phrase

Outcomes = list[dict[str, Any]]

MISSES = ("same type", "other type", "neither")
_LONG_CHAIN = 5


def outcomes(photos: Sequence[Photo], answers: Sequence[Answer]) -> Outcomes:
    """For each image, its captions with what became of each boxed phrase. docs/formats.md has the layout."""
    phrases = boxed_phrases(photos)
    rivals = [
        _rivals(phrase, caption.boxed) for photo in photos for caption in photo.captions for phrase in caption.boxed
    ]
    verdicts = {
        protocol: _verdicts(phrases, rivals, [answer.ranking.ranked(protocol)[0] for answer in answers], protocol)
        for protocol in PROTOCOLS
    }
    described = (
        {
            "span": phrase.span,
            "types": phrase.types,
            "gold": phrase.boxes,
            "box": ranking.boxes[0],
            "emission_box": ranking.emission_box,
            "probability": round(ranking.probabilities[0], 4),
            "type_is_unique": not any(_share_type(phrase, rival) for rival in rivals[index]),
            **{protocol: verdicts[protocol][index] for protocol in PROTOCOLS},
            "instances": [box for box, _ in ranking.instances],
            "present": round(ranking.present, 4),
            "contenders": [
                one._asdict() for one in contenders if any(own[index] != "hit" for own in verdicts.values())
            ],
        }
        for index, (phrase, ranking, _, contenders) in enumerate(answers)
    )
    return [
        {
            "id": photo.id,
            "file": photo.file,
            "size": [photo.width, photo.height],
            "captions": [
                {"text": caption.text, "phrases": [next(described) for _ in caption.boxed]}
                for caption in photo.captions
                if caption.boxed
            ],
        }
        for photo in photos
        if any(caption.boxed for caption in photo.captions)
    ]


def with_claims(described: Outcomes, answered: Sequence[AnsweredPhoto]) -> Outcomes:
    """Each photo also gets `claimed`: the phrases that it does not show, and that were called present."""
    claims = {
        photo.id: [
            {"text": text, "box": answer.ranking.boxes[0], "present": round(answer.ranking.present, 4)}
            for text, answer in zip(photo.phrase_texts, answers, strict=True)
            if answer.phrase.absent and answer.ranking.present >= 0.5
        ]
        for photo, answers in answered
    }
    return [photo | {"claimed": claims[photo["id"]]} for photo in described]


def _rivals(phrase: Phrase, others: Sequence[Phrase]) -> list[Phrase]:
    """The caption's other entities. A second mention of the same boxes is not one."""
    return [other for other in others if other.boxes != phrase.boxes]


def _share_type(first: Phrase, second: Phrase) -> bool:
    return not set(first.types).isdisjoint(second.types)


def _verdicts(
    phrases: Sequence[Phrase], rivals: Sequence[Sequence[Phrase]], chosen: Sequence[Box], protocol: str
) -> list[str]:
    """ "hit", or which kind of the caption's other entities the box hit instead."""
    pairs = [(index, rival) for index, own in enumerate(rivals) for rival in own]
    strayed = hits([rival for _, rival in pairs], [[chosen[index]] for index, _ in pairs], protocol)[1]
    verdicts = ["hit" if hit else "neither" for hit in hits(phrases, [[box] for box in chosen], protocol)[1]]
    for (index, rival), hit in zip(pairs, strayed, strict=True):
        if hit and verdicts[index] in ("neither", "other type"):
            verdicts[index] = "same type" if _share_type(phrases[index], rival) else "other type"
    return verdicts


def _groups(phrase: dict[str, Any], chain_length: int) -> Iterator[str]:
    yield "type unique in caption" if phrase["type_is_unique"] else "type not unique"
    yield "one box" if len(phrase["gold"]) == 1 else "several boxes"
    yield f"chain of {chain_length}" if chain_length < _LONG_CHAIN else f"chain of {_LONG_CHAIN} or more"


def analyse(photos: Outcomes) -> dict[str, Any]:
    """Recall@1 by group, the kinds of miss, and calibration, each with its denominator."""
    groups, bins = defaultdict(list), defaultdict(list)
    phrases = []
    for caption in (caption for photo in photos for caption in photo["captions"]):
        for phrase in caption["phrases"]:
            phrases.append(phrase)
            bins[min(int(phrase["probability"] * BINS), BINS - 1)].append(phrase)
            for group in _groups(phrase, len(caption["phrases"])):
                groups[group].append(phrase)

    def recall(members: Sequence[dict[str, Any]]) -> dict[str, float]:
        shares = {name: sum(phrase[name] == "hit" for phrase in members) / len(members) for name in PROTOCOLS}
        return {"phrases": len(members), **shares}

    verdicts = {protocol: Counter(phrase[protocol] for phrase in phrases) for protocol in PROTOCOLS}
    return {
        "phrases_by_type": type_counts(Phrase(phrase["span"], types=phrase["types"]) for phrase in phrases),
        "recall@1": {group: recall(members) for group, members in sorted(groups.items())},
        "misses": {protocol: {kind: verdicts[protocol][kind] for kind in MISSES} for protocol in PROTOCOLS},
        "calibration": [
            {"probability": sum(phrase["probability"] for phrase in members) / len(members), **recall(members)}
            for _, members in sorted(bins.items())
        ],
    }
