"""What W&B gets at each validation beside the numbers: the table by type, and example images."""

from collections.abc import Sequence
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


class LogExamples(Callback):
    """Shows a caption of each of the first `count` images, with its boxes as overlays."""

    def __init__(self, images: Path, count: int) -> None:
        self.images, self.count = images, count

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, GroundingModule)
        if trainer.state.fn != "fit" or trainer.sanity_checking or wandb.run is None:
            return
        examples = [
            self._example(one) for one in module.answered[: self.count] if (self.images / one.photo.file).is_file()
        ]
        header, rows = tables.by_type(module.results, type_counts(one.phrase for one in boxed_answers(module.answered)))
        logged: dict[str, Any] = {"val/by_type": wandb.Table(columns=list(header), data=rows)}
        if examples:
            logged["val/examples"] = examples
        wandb.run.log({**logged, "trainer/global_step": trainer.global_step})

    def _example(self, answered: AnsweredPhoto) -> wandb.Image:
        photo, caption = answered.photo, answered.photo.captions[0]
        labels = dict(enumerate(map(caption.words_of, caption.boxed)))

        def layer(boxes: Sequence[Sequence[Box]]) -> dict[str, Any]:
            frame = dict(zip(("minX", "minY", "maxX", "maxY"), (photo.width, photo.height) * 2, strict=True))
            data = [
                {
                    "position": {name: x / side for (name, side), x in zip(frame.items(), box, strict=True)},
                    "class_id": index,
                    "box_caption": label,
                }
                for index, label in labels.items()
                for box in boxes[index]
            ]
            return {"box_data": data, "class_labels": labels}

        scale = _EXAMPLE_SIDE / max(photo.width, photo.height)
        size = (max(round(photo.width * scale), 1), max(round(photo.height * scale), 1))
        layers = {
            "predicted": layer([answer.ranking.boxes[:1] for answer in boxed_answers([answered])[: len(labels)]]),
            "gold": layer([phrase.boxes for phrase in caption.boxed]),
        }
        image = read_image(self.images / photo.file).resize(size)
        return wandb.Image(image, caption=caption.text, boxes=layers, file_type="jpg")
