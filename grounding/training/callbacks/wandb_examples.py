"""What W&B gets at each validation beside the numbers: tables by type and of mistakes, and example images."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import wandb
from pytorch_lightning import Callback, LightningModule, Trainer

from grounding.evaluation import tables
from grounding.evaluation.analysis import outcomes
from grounding.evaluation.recall import type_counts
from grounding.evaluation.results import AnsweredPhoto, boxed_answers
from grounding.io.images import read_image
from grounding.structures.boxes import Box
from grounding.training.module import GroundingModule

_EXAMPLE_SIDE, _MOST_MISTAKES = 512, 200
_CORNERS = ("minX", "minY", "maxX", "maxY")


class LogExamples(Callback):
    """Shows a caption of each of the first `count` images, with its boxes as overlays."""

    def __init__(self, images: Path, count: int) -> None:
        self.images, self.count = images, count

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, GroundingModule)
        if trainer.state.fn != "fit" or trainer.sanity_checking or wandb.run is None:
            return
        shown = [one for one in module.answered[: self.count] if (self.images / one.photo.file).is_file()]
        # W&B keeps one table of class names for all the images under a key.
        phrases = dict.fromkeys(text for one in shown for text in _phrases(one))
        examples = [self._example(one, {text: number for number, text in enumerate(phrases)}) for one in shown]
        counts = type_counts(one.phrase for one in boxed_answers(module.answered))
        # In fractions, as the metrics are.
        header, rows = tables.by_type(module.results, counts, scale=1)
        logged: dict[str, Any] = {
            "val/by_type": wandb.Table(columns=list(header), data=rows),
            "val/mistakes": _mistakes(module.answered, module.settings.protocol),
        }
        if examples:
            logged["val/examples"] = examples
        # Lightning logs a validation's metrics under the last step that was taken, which it counts from 0.
        wandb.run.log({**logged, "trainer/global_step": trainer.global_step - 1})

    def _example(self, answered: AnsweredPhoto, classes: Mapping[str, int]) -> wandb.Image:
        photo, caption, phrases = answered.photo, answered.photo.captions[0], _phrases(answered)
        longest = max(photo.width, photo.height)

        def layer(boxes: Sequence[Sequence[Box]]) -> dict[str, Any]:
            data = [
                {
                    "position": {name: x / longest for name, x in zip(_CORNERS, box, strict=True)},
                    "class_id": classes[text],
                    "box_caption": text,
                }
                for text, own in zip(phrases, boxes, strict=False)
                for box in own
            ]
            return {"box_data": data, "class_labels": {number: text for text, number in classes.items()}}

        layers = {
            "predicted": layer([answer.ranking.boxes[:1] for answer in boxed_answers([answered])]),
            "gold": layer([phrase.boxes for phrase in caption.boxed]),
        }
        # W&B warns unless the images have one size, so each lies in the corner of a square.
        width, height = (max(round(side * _EXAMPLE_SIDE / longest), 1) for side in (photo.width, photo.height))
        image = read_image(self.images / photo.file).resize((width, height)).crop((0, 0, _EXAMPLE_SIDE, _EXAMPLE_SIDE))
        return wandb.Image(image, caption=caption.text, boxes=layers, file_type="jpg")


def _phrases(answered: AnsweredPhoto) -> list[str]:
    caption = answered.photo.captions[0]
    return list(map(caption.words_of, caption.boxed))


def _mistakes(answered: Sequence[AnsweredPhoto], protocol: str) -> wandb.Table:
    """The misses that the model was surest of."""
    rows = [
        [
            photo["id"],
            caption["text"],
            caption["text"][slice(*one["span"])],
            one["probability"],
            one[protocol],
            str([round(x) for x in one["box"]]),
            str([[round(x) for x in box] for box in one["gold"]]),
        ]
        for photo in outcomes([one.photo for one in answered], boxed_answers(answered))
        for caption in photo["captions"]
        for one in caption["phrases"]
        if one[protocol] != "hit"
    ]
    columns: list[Any] = ["image", "caption", "phrase", "probability", "entity hit instead", "box", "gold"]
    return wandb.Table(columns=columns, data=sorted(rows, key=itemgetter(3), reverse=True)[:_MOST_MISTAKES])
