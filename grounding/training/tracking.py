"""Weights & Biases: the run, its example images, its table by type and its checkpoint."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wandb
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import WandbLogger

from grounding.boxes import Box
from grounding.data.records import Photo
from grounding.errors import GroundingError, first_line
from grounding.evaluation import tables
from grounding.evaluation.recall import Results, boxed_phrases, type_counts
from grounding.images import read_image
from grounding.model.decoding import Ranking
from grounding.run_folder import RunFolder
from grounding.settings import Settings
from grounding.training.module import GroundingModule

_EXAMPLE_SIDE = 512


def check_tracking(settings: Settings) -> None:
    """Fail before the slow work, and not after it, if W&B would refuse the run."""
    logger = settings.logger
    try:
        wandb.Settings(project=logger.project, run_id=logger.id, run_tags=tuple(logger.tags or ()))
    except (wandb.Error, ValueError) as error:
        raise GroundingError(f"W&B refuses the logger settings: {' '.join(str(error).split())[:300]}") from None
    if settings.logger.mode == "online":
        try:
            wandb.login()
        except wandb.Error as error:
            raise _cannot_start(error) from None


def _cannot_start(error: Exception) -> GroundingError:
    return GroundingError(f"W&B cannot start: {first_line(error)} Run `wandb login`, or set logger.mode=offline.")


@contextmanager
def tracked(settings: Settings, folder: RunFolder) -> Iterator[WandbLogger]:
    """One W&B run, finished on the way out so that the jobs of a sweep stay apart."""
    logger, online = settings.logger, settings.logger.mode == "online"
    if not online:
        os.environ["WANDB_ERROR_REPORTING"] = "false"
    try:
        run = wandb.init(
            **logger.model_dump(include={"mode", "project", "entity", "name", "group", "tags", "id"}),
            dir=os.environ.get("WANDB_DIR", folder.path),
            resume="allow" if online else None,
            config=settings.plain(),
            settings=wandb.Settings() if online else wandb.Settings(x_disable_stats=True, silent=True, console="off"),
        )
    except wandb.Error as error:
        raise _cannot_start(error) from None
    try:
        run.define_metric("*", step_metric="trainer/global_step", step_sync=True)
        yield WandbLogger(experiment=run)
        if logger.keep_checkpoint and online:
            run.log_artifact(str(folder.best), name=f"model-{run.id}", type="model")
    except BaseException:
        run.finish(exit_code=1)
        raise
    run.finish()


def type_table(results: Results, photos: Sequence[Photo]) -> wandb.Table:
    header, rows = tables.by_type(results, type_counts(boxed_phrases(photos)))
    return wandb.Table(columns=list(header), data=rows)


class LogExamples(Callback):
    """At each validation: the table by type, and a caption of each of the first images with its boxes as overlays."""

    def __init__(self, images: Path, count: int) -> None:
        self.images, self.count = images, count

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, GroundingModule)
        if trainer.state.fn != "fit" or trainer.sanity_checking or wandb.run is None:
            return
        examples, start = [], 0
        for photo in module.photos[: self.count]:
            if (self.images / photo.file).is_file():
                examples.append(self._example(photo, module.rankings[start:]))
            start += len(boxed_phrases([photo]))
        logged: dict[str, Any] = {"val/by_type": type_table(module.results, module.photos)}
        if examples:
            logged["val/examples"] = examples
        wandb.run.log({**logged, "trainer/global_step": trainer.global_step})

    def _example(self, photo: Photo, rankings: Sequence[Ranking]) -> wandb.Image:
        caption = photo.captions[0]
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
            "predicted": layer([ranking.boxes[:1] for ranking in rankings[: len(labels)]]),
            "gold": layer([phrase.boxes for phrase in caption.boxed]),
        }
        image = read_image(self.images / photo.file).resize(size)
        return wandb.Image(image, caption=caption.text, boxes=layers, file_type="jpg")
