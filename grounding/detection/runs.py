"""Runs with task=detection. The network is left alone: a set's classes are learnt, and scored by AP."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from grounding.data.leaks import Split, keep_apart
from grounding.data.readers import JsonLines, Odvg
from grounding.data.sets import LabelledSet
from grounding.data.sets.class_lists import with_prompts
from grounding.data.sets.jsonl import JsonClasses
from grounding.detection.average_precision import Scored, mistakes
from grounding.detection.classifier import Classifier, detections
from grounding.detection.learning import learn
from grounding.detection.phrases import class_ranking
from grounding.detection.probe import Probe, superseded
from grounding.detection.stored_views import StoredViews
from grounding.errors import GroundingError, listed
from grounding.evaluation.recall import Results
from grounding.evaluation.results import Answer, AnsweredPhoto, headline, results_of
from grounding.io.files import digest, write_json, write_whole
from grounding.runs import parts
from grounding.runs.checkpoint import Checkpoint, ModelCard, checkpoint_bytes
from grounding.runs.folder import RunFolder
from grounding.runs.settings import Settings
from grounding.runs.writing import SCORE, Inputs, RunWriter, check_same_experiment, check_unused, writing
from grounding.structures.objects import one_class_each
from grounding.training.evaluating import write_results
from grounding.training.tracking import check_tracking, loggers_of, with_run_id
from grounding.training.trainer import build_trainer

log = logging.getLogger(__name__)
_FEWEST_TO_TELL = 5


def _set_of(settings: Settings) -> LabelledSet:
    if not parts.has_detector(settings):
        raise GroundingError("task=detection needs regions from a detector, such as OWL-ViT. Or use task=grounding.")
    reader = parts.build_reader(settings)
    if not isinstance(reader, LabelledSet | JsonLines) or isinstance(reader, Odvg):
        raise GroundingError("task=detection needs data=coco, yolo, voc or jsonl. For captions, use task=grounding.")
    return JsonClasses(reader) if isinstance(reader, JsonLines) else reader


class _Run:
    """The photos of some splits, with their regions. The first split must have boxes, and the others may be missing."""

    def __init__(self, settings: Settings, splits: list[str], card: ModelCard, folder: Path) -> None:
        card.check_regions(settings)
        data, trainer = _set_of(settings), build_trainer(settings, folder, with_callbacks=False)
        if trainer.num_devices * trainer.num_nodes > 1:
            raise GroundingError("task=detection runs in one process. Set trainer.devices=1.")
        self.photos = {}
        for split in (splits[0], *filter(data.has, splits[1:])):
            photos = data.labelled(split)
            if boxes := sum(not one.ignored for photo in photos for one in photo.annotations):
                log.info("%s: %s photos, %s boxes", split, f"{len(photos):,}", f"{boxes:,}")
                self.photos[split] = photos
            elif split == splits[0]:
                raise GroundingError(f"The {split} split of {data.root} has no box.")
            else:
                log.info("%s: %s photos and no box, so it is not scored", split, f"{len(photos):,}")
        compared = dict(self.photos)
        if card.probes and card.settings.data == settings.data and "train" not in compared and data.has("train"):
            # The run that learnt the classes need not have scored the split that is evaluated now.
            with suppress(GroundingError):
                compared = {"train": data.labelled("train")} | compared
        files = {split: {photo.id: photo.file for photo in own} for split, own in compared.items()}
        checked = [Split(name, name == "train", "", data.images, files[name]) for name in files]
        copies = keep_apart(checked, settings.cache)
        self.photos = {name: [one for one in own if one.id not in copies[name]] for name, own in self.photos.items()}
        parts.pin_revisions(settings)
        self.detector: Any = parts.build_regions(settings, trainer.strategy.root_device)
        self.start = self.classifier(card)
        words = {name: self.start.words_for(name) if own == name else own for name, own in data.classes.items()}
        prompts = with_prompts(words, settings.data.prompts or {}, "data.prompts")
        self.classes = words | {name: prompt for name, prompt in prompts.items() if prompt != name}
        self._source, self._settings = data, settings
        self._check_unseen()

    @property
    def inputs(self) -> Inputs:
        # Stored runs know their data by this digest, which is older than `Annotation.is_crowd`.
        annotations = {
            split: digest([(*photo[:4], [one[:4] for one in photo.annotations]) for photo in own])
            for split, own in self.photos.items()
        }
        return Inputs(annotations, {split: digest(views.keys) for split, views in self.views.items()}, [])

    def _check_unseen(self) -> None:
        """The page learns from all that is confirmed, and so from the photos that it exports as val."""
        seen = {one for probe in self.start.probes if self.classes.keys() & probe.classes for one in probe.photos}
        scored = (photo for split, own in self.photos.items() if seen and split != "train" for photo in own)
        if names := [one.file for one in scored if digest((self._source.images / one.file).read_bytes()) in seen]:
            raise GroundingError(
                f"The model has learnt from {listed(names, 3)}, so its AP there would be too high. To score these "
                "photos, learn from the train split alone: run train.py on this set with init=shipped."
            )

    def classifier(self, card: ModelCard) -> Classifier:
        return Classifier(self.detector, list(map(Probe.from_plain, card.probes)))

    def extract(self) -> None:
        effort, cache = self._settings.effort, self._settings.cache
        self.views = {
            split: StoredViews(self._source, own, self.detector, effort, cache) for split, own in self.photos.items()
        }

    def scored(self, classifier: Classifier, split: str) -> tuple[Scored, list[AnsweredPhoto], list[dict[str, Any]]]:
        """The AP; the answers as phrases; and what a label file would hold, beside the gold boxes."""
        every, answered, shown = [], [], []
        for number, photo in enumerate(self.photos[split]):
            found, size = classifier.find(self.views[split](number), self.classes), (photo.width, photo.height)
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
            scored, answered, shown = self.scored(self.classifier(card), split)
            metrics[split] = results_of(answered) | {"detection": scored.results()}
            write_json(writer.folder.detections(split), {"curves": scored.curves(), "photos": shown})
            analyses[split] = write_results(writer.folder, split, answered, metrics[split])
        writer.finish(metrics, analyses)
        log.info("\nSaved in %s", writer.folder.path)
        return metrics


def _splits(settings: Settings) -> list[str]:
    return ["train", "val", *["test"] * settings.test]


def prepare(start: Checkpoint, settings: Settings, output_dir: Path) -> None:
    (run := _Run(settings, _splits(settings), start.card, output_dir)).extract()
    log.info("Regions are in %s", run.views["train"].store.folder)


def evaluate(checkpoint: Checkpoint, settings: Settings, split: str, output_dir: Path) -> dict[str, Results]:
    check_unused(folder := RunFolder(output_dir), [split])
    run = _Run(settings, [split], checkpoint.card, folder.path)
    if checkpoint.card.chain_labels and not all(map(run.start.knows, run.classes)):
        raise GroundingError("This model's network was trained to answer classes itself. Score it with task=grounding.")
    for name in (
        name for name, words in run.classes.items() if run.start.knows(name) and words != run.start.words_for(name)
    ):
        raise GroundingError(f"The model has learnt {name!r} from other words, so its prompt would have no effect.")
    run.start.check(run.classes)
    run.extract()
    with writing(folder) as writer:
        writer.begin(settings, run.inputs, resume=False, scored=checkpoint.card)
        return run.write_scores(checkpoint.card, [split], writer, {})


def train(start: Checkpoint, settings: Settings, output_dir: Path, resume: bool) -> dict[str, Results]:
    """It takes seconds once the regions are stored, so a resumed run does it again."""
    folder, settings = RunFolder(output_dir), with_run_id(settings)
    if resume:
        check_same_experiment(folder, folder.read_settings(), settings)
    else:
        check_unused(folder, _splits(settings)[1:])
    check_tracking(settings)
    (run := _Run(settings, _splits(settings), start.card, folder.path)).extract()
    splits = list(run.photos)[1:]
    with writing(folder) as writer:
        writer.begin(settings, run.inputs, resume)
        with loggers_of(settings, folder) as loggers:
            probes, outcome = learn(run.start, run.classes, run.photos["train"], run.views["train"], settings.seed)
            log.info("%s", outcome)
            card = start.card._replace(settings=settings, probes=superseded(run.start.probes, probes))
            run.classifier(card).check(run.classes)
            for path in (folder.best, folder.last):
                write_whole(path, checkpoint_bytes(start._replace(card=card), **{SCORE: outcome.after}))
            before = {split: run.scored(run.start, split)[0].ap for split in splits[:1]}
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
