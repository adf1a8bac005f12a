"""Does `present` follow the photo, or believe the text? SugarCrepe gives each true caption a false twin."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from tqdm import tqdm

from benchmarks.questions.asking import Scores, summary
from grounding import GroundingError, Predictor
from grounding.io import hub
from grounding.io.files import read_json
from grounding.io.images import read_image
from grounding.text.english import colours_in

_KINDS = ("add_obj", "replace_obj", "add_att", "replace_att", "swap_att", "swap_obj", "replace_rel")
_SIGLIP = "google/siglip-base-patch16-224"
_SENTENCES_BEFORE = 3


class Pair(NamedTuple):
    kind: str
    true: str
    false: str

    @property
    def falsehood(self) -> str | None:
        if self.kind in ("add_obj", "replace_obj"):
            return "object"
        if not self.kind.endswith("_att"):
            return None
        return "colour" if colours_in(self.false) - colours_in(self.true) else "other attribute"


def _sentence(caption: str) -> str:
    caption = caption.strip()
    return caption[0].upper() + caption[1:].rstrip(". ") + "."


def read_pairs(folder: Path, photos: Path, names: Sequence[str]) -> dict[Path, list[Pair]]:
    """`folder` is the data folder of SugarCrepe's repository, and `photos` is COCO's val2017."""
    pairs = defaultdict(list)
    for kind in _KINDS:
        if not (file := folder / f"{kind}.json").is_file():
            raise GroundingError(f"{file} does not exist. data/README.md says where each file comes from.")
        for one in (one for one in read_json(file).values() if one["filename"] in names):
            pairs[photos / one["filename"]].append(
                Pair(kind, *map(_sentence, (one["caption"], one["negative_caption"])))
            )
    return pairs


def _verdicts(predictor: Predictor, photo: Path, pairs: Sequence[Pair]) -> Iterator[tuple[str, bool]]:
    truths = list(dict.fromkeys(pair.true for pair in pairs))

    @cache
    def present(caption: str, before: str = "") -> list[float]:
        return [one.present for one in predictor.predict(photo, before + caption) if one.span[0] >= len(before)]

    def passes(caption: str, true: str) -> Iterator[tuple[str, bool]]:
        lone = [f"[{caption[slice(*span)]}]" for span in predictor.spans(caption)]
        chances = {
            "": present(caption),
            ", each phrase alone": [own[0].present for own in predictor.predict_many(photo, lone)],
        }
        if others := [one for one in truths if one != true][:_SENTENCES_BEFORE]:
            chances[", ending a paragraph"] = present(caption, " ".join(others) + " ")
        return ((way, min(own, default=1) >= 0.5) for way, own in chances.items())

    for true in truths:
        yield from ((f"a true caption passes{way}", verdict) for way, verdict in passes(true, true))
    for pair in pairs:
        yield f"ranking: {pair.kind}", math.prod(present(pair.true)) > math.prod(present(pair.false))
        if pair.falsehood:
            for way, verdict in passes(pair.false, pair.true):
                yield f"a false {pair.falsehood} is doubted{way}", not verdict


def score(predictor: Predictor, pairs: Mapping[Path, Sequence[Pair]]) -> Scores:
    photos = tqdm(pairs.items(), "Asking", unit="photo")
    return summary(verdict for photo, own in photos for verdict in _verdicts(predictor, photo, own))


@torch.no_grad()
def plain(pairs: Mapping[Path, Sequence[Pair]]) -> Scores:
    """SigLIP's ranking of the whole captions, against the whole photo."""
    from transformers import AutoModel, AutoProcessor

    model, processor, verdicts = (
        hub.load_model(_SIGLIP, AutoModel),
        hub.fetch(_SIGLIP, AutoProcessor.from_pretrained),
        [],
    )
    for photo, own in tqdm(pairs.items(), "Asking SigLIP", unit="photo"):
        texts = list(dict.fromkeys(text for pair in own for text in (pair.true, pair.false)))
        inputs = processor(text=texts, images=read_image(photo), padding="max_length", return_tensors="pt")
        logits = dict(zip(texts, model(**inputs).logits_per_image[0].tolist(), strict=True))
        verdicts += [(f"ranking: {pair.kind}", logits[pair.true] > logits[pair.false]) for pair in own]
    return summary(verdicts)
