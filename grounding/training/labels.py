"""Runs on a set of labels. The network is left alone: the classes are learnt, and scored by AP."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from grounding.data.class_lists import with_prompts
from grounding.data.label_sets import StoredViews, as_labels
from grounding.data.readers.class_sets import ClassSet
from grounding.errors import GroundingError
from grounding.evaluation.detection import Scored, mistakes
from grounding.evaluation.recall import Results
from grounding.evaluation.results import Answer, AnsweredPhoto, headline, results_of
from grounding.io.files import digest, write_json
from grounding.model.detection.labeller import Labeller, detections, one_class_each
from grounding.prediction.class_answers import class_ranking
from grounding.prediction.learning import learn
from grounding.runs import parts
from grounding.runs.checkpoint import Checkpoint, ModelCard, write_checkpoint
from grounding.runs.folder import RunFolder
from grounding.runs.settings import Settings
from grounding.runs.writing import SCORE, Inputs, RunWriter, check_same_experiment, check_unused, writing
from grounding.training.evaluating import write_results
from grounding.training.tracking import check_tracking, loggers_of, with_run_id
from grounding.training.trainer import build_trainer

log = logging.getLogger(__name__)

_FEWEST_TO_TELL = 5


def label_set(settings: Settings, split: str) -> ClassSet | None:
    """The data, if it is labels and the model has a detector to score them with. Otherwise the network is trained."""
    parts.check_parts(settings)
    return as_labels(parts.build_reader(settings), split) if parts.has_detector(settings) else None


class _LabelRun:
    def __init__(self, settings: Settings, data: ClassSet, splits: list[str], card: ModelCard, folder: Path) -> None:
        card.check_regions(settings)
        trainer = build_trainer(settings, folder, with_callbacks=False)
        if trainer.num_devices * trainer.num_nodes > 1:
            raise GroundingError("A set of labels is learnt and scored in one process. Set trainer.devices=1.")
        self.photos = {split: data.labelled(split) for split in splits}
        self.detector: Any = parts.build_regions(settings, trainer.strategy.root_device)
        known = Labeller(self.detector, card.lessons)
        words = {name: known.words_for(name) if words == name else words for name, words in data.classes.items()}
        self.classes = words | {
            name: prompt
            for name, prompt in with_prompts(words, settings.data.prompts or {}, "data.prompts").items()
            if prompt != name
        }
        self.inputs = Inputs({split: digest([photo[:5] for photo in own]) for split, own in self.photos.items()}, [])
        self.views = {}
        for split, own in self.photos.items():
            log.info("%s: %s photos, %s boxes", split, f"{len(own):,}", f"{sum(len(one.things) for one in own):,}")
            self.views[split] = StoredViews(data, own, self.detector, settings.effort, settings.cache)

    def scored(self, card: ModelCard, split: str) -> tuple[Scored, list[AnsweredPhoto], list[dict[str, Any]]]:
        """The AP; the answers as phrases; and what a label file would hold, beside the gold boxes."""
        labeller, every, answered, shown = Labeller(self.detector, card.lessons), [], [], []
        for number, photo in enumerate(self.photos[split]):
            found, size = labeller.find(self.views[split](number), self.classes), (photo.width, photo.height)
            every.append(detections(found, size, 0))
            captioned = photo.as_photo()
            rankings = (class_ranking(found[caption.text], size, None) for caption in captioned.captions)
            answered.append(AnsweredPhoto(captioned, list(map(Answer, captioned.phrases, rankings))))
            shown.append(mistakes(photo, one_class_each(detections(found, size, None))))
        return Scored(self.photos[split], every, list(self.classes)), answered, shown

    def write_scores(
        self, card: ModelCard, splits: list[str], writer: RunWriter, more: Mapping[str, Any]
    ) -> dict[str, Results]:
        metrics, analyses = {}, dict(more)
        for split in splits:
            scored, answered, shown = self.scored(card, split)
            metrics[split] = results_of(answered) | {"detection": scored.results()}
            write_json(writer.folder.detections(split), {"curves": scored.curves(), "photos": shown})
            analyses[split] = write_results(writer.folder, split, answered, metrics[split])
        writer.finish(metrics, analyses)
        log.info("\nSaved in %s", writer.folder.path)
        return metrics


def _scored_splits(settings: Settings, data: ClassSet) -> list[str]:
    if settings.mix:
        raise GroundingError(
            "The classes of a set of labels are learnt alone, without mix. Learn one set after another, with "
            "init=RUN/checkpoints/best.ckpt; or train the network on them all, with init=null."
        )
    return list(filter(data.has, ["val", *["test"] * settings.test]))


def prepare_labels(start: Checkpoint, settings: Settings, data: ClassSet, output_dir: Path) -> None:
    run = _LabelRun(settings, data, ["train", *_scored_splits(settings, data)], start.card, output_dir)
    log.info("Regions are in %s", run.views["train"].store.folder)


def evaluate_labels(
    checkpoint: Checkpoint, settings: Settings, data: ClassSet, split: str, output_dir: Path
) -> dict[str, Results]:
    check_unused(folder := RunFolder(output_dir), [split])
    run = _LabelRun(settings, data, [split], checkpoint.card, folder.path)
    with writing(folder) as writer:
        writer.begin(settings, run.inputs, resume=False, scored=checkpoint.card)
        return run.write_scores(checkpoint.card, [split], writer, {})


def train_labels(
    start: Checkpoint, settings: Settings, data: ClassSet, output_dir: Path, resume: bool
) -> dict[str, Results]:
    """It takes seconds once the regions are stored, so a resumed run does it again."""
    folder, settings = RunFolder(output_dir), with_run_id(settings)
    splits = _scored_splits(settings, data)
    check_same_experiment(folder, folder.read_settings(), settings) if resume else check_unused(folder, splits)
    check_tracking(settings)
    run = _LabelRun(settings, data, ["train", *splits], start.card, folder.path)
    # One COCO file stands for any split, and a score on what was learnt from would say nothing.
    splits = [split for split in splits if run.photos[split] != run.photos["train"]]
    with writing(folder) as writer:
        writer.begin(settings, run.inputs, resume)
        with loggers_of(settings, folder) as loggers:
            lessons, outcome = learn(
                Labeller(run.detector, start.card.lessons), run.classes, run.photos["train"], run.views["train"]
            )
            log.info("%s", outcome)
            card = start.card.taught(lessons)._replace(settings=settings)
            for path in (folder.best, folder.last):
                write_checkpoint(path, start._replace(card=card), **{SCORE: outcome.after})
            before = {split: run.scored(start.card, split)[0].ap for split in splits[:1]}
            metrics = run.write_scores(card, splits, writer, {"learning": outcome._asdict() | {"ap_before": before}})
            for split, ap in before.items():
                after, count = metrics[split]["detection"]["ap"], len(run.photos[split])
                if count < _FEWEST_TO_TELL:
                    log.info("%s has only %d photos, which is too few to tell by.", split, count)
                else:
                    log.info("AP on %s (%d photos): %.1f before, %.1f after.", split, count, 100 * ap, 100 * after)
            for logger in loggers:
                for split, results in metrics.items():
                    logger.log_metrics(headline(results, f"best/{split}"), 0)
                logger.save()
    return metrics
