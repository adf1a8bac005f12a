"""What W&B gets at each validation beside the numbers: the table by type, and example images."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import wandb
from pytorch_lightning import Callback, LightningModule, Trainer

from grounding.evaluation import tables
from grounding.evaluation.recall import type_counts
from grounding.evaluation.results import AnsweredPhoto, boxed_answers
from grounding.io.images import read_image
from grounding.structures.boxes import Box
from grounding.training.module import GroundingModule

_EXAMPLE_SIDE = 512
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
        header, rows = tables.by_type(module.results, type_counts(one.phrase for one in boxed_answers(module.answered)))
        logged: dict[str, Any] = {"val/by_type": wandb.Table(columns=list(header), data=rows)}
        if examples:
            logged["val/examples"] = examples
        wandb.run.log({**logged, "trainer/global_step": trainer.global_step})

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
