"""The label files of a project. They hold what was confirmed, and nothing else."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from grounding.annotator.documents import Sentence
from grounding.annotator.project import Class, Project, StoredPhoto
from grounding.data.sets import writing
from grounding.data.sets.writing import WrittenBox, WrittenPhoto
from grounding.errors import GroundingError, listed
from grounding.io.images import image_bytes
from grounding.io.own_files import PAGE, OwnFiles
from grounding.jobs.exports import Labelled, Question, distinct_stems, jsonl_text
from grounding.prediction.answers import GroundedPhrase, Instance
from grounding.structures.boxes import Box, has_area
from grounding.structures.objects import AnnotatedPhoto, Annotation
from grounding.structures.records import Span

LABEL_FILES = ("coco.json", "train.jsonl", "val.jsonl")
Files = Iterator[tuple[str, bytes | str | Iterable[str]]]


def annotated(photo: StoredPhoto, classes: Sequence[Class]) -> AnnotatedPhoto:
    """What was confirmed of these classes."""
    assert photo.confirmed is not None
    names = {one.id: one.name for one in classes if one.id in photo.confirmed.classes}
    boxes = [
        Annotation(names[one.label], one.box, record=one.record) for one in photo.confirmed.boxes if one.label in names
    ]
    boxes += [
        Annotation(names[one.label], one.box, one.ignored, None, one.is_crowd, one.record)
        for one in photo.kept
        if one.label in names
    ]
    return AnnotatedPhoto(str(photo.id), photo.name, photo.width, photo.height, tuple(boxes), list(names.values()))


def _phrase(text: str, span: Span, head: str, boxes: Sequence[Box], photo: StoredPhoto) -> GroundedPhrase:
    inside = [(max(x1, 0), max(y1, 0), min(x2, photo.width), min(y2, photo.height)) for x1, y1, x2, y2 in boxes]
    instances = [Instance(box, 1.0) for box in inside if has_area(box)]
    return GroundedPhrase(text, span, (0, 0, 0, 0), 1.0, [], head, float(bool(instances)), instances)


def _classes(photo: StoredPhoto, classes: Sequence[Class]) -> Question:
    """A class that has only regions to ignore is not absent, so it is left out."""
    *_, annotations, checked, _ = annotated(photo, classes)
    boxes = {name: [one.box for one in annotations if one.label == name and not one.ignored] for name in checked}
    names = [name for name in checked if boxes[name] or all(one.label != name for one in annotations)]
    phrases = (_phrase(name, (0, len(name)), "", boxes[name], photo) for name in names)
    return Question(names, [replace(one, is_label=True, is_class=True) for one in phrases])


def _sentence(photo: StoredPhoto, sentence: Sentence) -> Question:
    phrases = (
        replace(_phrase(one.text, one.span, one.head, sentence.boxes_of(number), photo), entity=one.entity)
        for number, one in enumerate(sentence.phrases)
    )
    return Question(sentence.caption, list(phrases))


class Snapshot:
    """The confirmed labels at one moment.

    COCO, YOLO and VOC take a missing box for background, so each of their photos must be checked for each of their
    classes. A new class joins them once that holds, and so they never shrink. They begin with the class that most
    photos are checked for, or with the sentences if more photos have those.
    """

    def __init__(self, project: Project) -> None:
        # Read first, so that a change which comes in meanwhile is exported again.
        self.version, self.project = project.version, project
        self.every, classes = project.confirmed(), project.classes()
        checked = {photo.id: set(photo.confirmed.classes) for photo in self.every if photo.confirmed}
        required = {one.id for one in classes}.intersection(project.fact("exported classes", []))
        self.photos = [photo for photo in self.every if required <= checked[photo.id]]
        if not required:
            by_class = ([photo for photo in self.every if one.id in checked[photo.id]] for one in classes)
            captioned = [photo for photo in self.every if photo.confirmed and photo.confirmed.sentences]
            self.photos = max(*by_class, captioned, [], key=len)
        self.classes = [one for one in classes if all(one.id in checked[photo.id] for photo in self.photos)]
        self.unchecked = {
            one.id: count for one in classes if (count := sum(one.id not in own for own in checked.values()))
        }

    def left_out(self, kind: str) -> str:
        """What the project has and an export of this kind does not."""
        project, exported = self.project, {photo.id for photo in self.photos}
        drafts = project.rows("SELECT name FROM photos WHERE state != 'removed' AND draft NOT NULL")
        ((unconfirmed,),) = project.rows("SELECT count(*) FROM photos WHERE state != 'removed' AND confirmed IS NULL")
        found = {
            "Classes that not every photo is checked for": [
                one.name for one in project.classes() if one not in self.classes
            ],
            "Photos that are not checked for its classes": [one.name for one in self.every if one.id not in exported],
            "Edits that are not confirmed, in": [name for (name,) in drafts],
            "Sentences, which only the .jsonl files hold, of": [
                one.name for one in self.photos if self.classes and one.confirmed and one.confirmed.sentences
            ],
            "Regions to ignore, which YOLO cannot mark, in": [
                one.name for one in self.photos if kind == "yolo" and any(own.ignored for own in one.kept)
            ],
        }
        said = [f"{what}: {listed(names, 4)}." for what, names in found.items() if names]
        if unconfirmed:
            said.append(f"Photos that are not confirmed: {unconfirmed:,}.")
        return " ".join(["Left out.", *said]) if said else ""

    def _labelled(self, photo: StoredPhoto, classes: Sequence[Class], with_sentences: bool) -> Labelled:
        sentences = photo.confirmed.sentences if photo.confirmed and with_sentences else []
        questions = [_classes(photo, classes)] * bool(classes) + [_sentence(photo, one) for one in sentences]
        return Labelled(
            self.project.path(photo), f"photos/{photo.name}", (photo.width, photo.height), questions, photo.id
        )

    def _written(self, photo: StoredPhoto, name: str) -> WrittenPhoto:
        boxes: Sequence[WrittenBox] = list(map(WrittenBox, annotated(photo, self.classes).annotations))
        if not self.classes:
            boxes = self._labelled(photo, [], True).written().boxes
        record = photo.confirmed.record if photo.confirmed else ""
        return WrittenPhoto(name, (photo.width, photo.height), boxes, photo.id, photo.split, record)

    def _numbers(self, kind: str) -> dict[str, int]:
        """Of "yolo" or "coco". In a project of sentences, each head noun keeps the number that it first got."""
        if self.classes:
            return {one.name: getattr(one, kind) for one in self.classes}
        phrases = (one for photo in self.photos for one in self._labelled(photo, [], True).phrases)
        heads = list(
            dict.fromkeys([*self.project.fact("heads", []), *(one.category for one in phrases if one.category)])
        )
        self.project.note("heads", heads)
        return {head: number for number, head in enumerate(heads, kind == "coco")}

    def _record(self) -> None:
        if self.photos:
            self.project.note("exported classes", [one.id for one in self.classes])

    def write_label_files(self) -> None:
        folder, classes = self.project.folder, self.project.classes()
        written = [self._written(photo, f"photos/{photo.name}") for photo in self.photos]
        contents = {"coco.json": writing.coco_text(lambda: written, self._numbers("coco"))}
        own, refusals = OwnFiles(folder, PAGE), []
        has_test = any(photo.split == "test" for photo in self.every) or own.owner_of(folder / "test.jsonl") == PAGE
        for side in ("train", "val", *["test"] * has_test):
            photos = [self._labelled(photo, classes, True) for photo in self.every if photo.side == side]
            contents[f"{side}.jsonl"] = jsonl_text(photos, folder, mark_absent=True)
        for name, content in contents.items():
            try:
                own.write(folder / name, content)
            except GroundingError as error:
                refusals.append(error)
        if refusals:
            raise refusals[0]
        self._record()
        self.project.note("unchecked", list(self.unchecked.items()))
        self.project.note("exported", self.version)

    def write_folder(self, kind: str) -> Path:
        """`kind` is "yolo", "coco", "voc" or "pictures". What the user has removed from the project leaves it too."""
        if not self.photos:
            raise GroundingError("No photo has been confirmed yet.")
        own, written = OwnFiles(self.project.folder / kind, PAGE), set()
        for name, content in getattr(self, f"_{kind}")():
            own.write(own.folder / name, content)
            written.add(own.folder / name)
        for path in own.names() - written:
            if own.owner_of(path) == PAGE:
                path.unlink()
        self._record()
        return own.folder

    def _stems(self) -> Iterator[tuple[StoredPhoto, str]]:
        """Each photo's path less its suffix, which no other has."""
        by_folder = defaultdict(list)
        for photo in self.photos:
            by_folder[PurePosixPath(photo.name).parent].append(photo)
        for folder, photos in by_folder.items():
            stems = distinct_stems(PurePosixPath(photo.name) for photo in photos)
            yield from ((photo, (folder / stem).as_posix()) for photo, stem in zip(photos, stems, strict=True))

    def _copies(self) -> Iterator[tuple[StoredPhoto, str, bytes]]:
        """With each file's name and content. A set's photos go out as they came in."""
        for photo, stem in self._stems():
            path = self.project.path(photo)
            suffix, content = (path.suffix, path.read_bytes()) if photo.split else writing.upright_copy(path)
            yield photo, stem + suffix, content

    def _yolo(self) -> Files:
        numbers, splits = self._numbers("yolo"), {}
        for photo, name, content in self._copies():
            name = name if "/images/" in f"/{name}" else f"images/{name}"
            splits[name] = photo.side
            yield name, content
            yield writing.yolo_label_file(name), writing.yolo_rows(self._written(photo, name), numbers)
        yield from writing.yolo_description(splits, numbers).items()

    def _coco(self) -> Files:
        ids, splits = self._numbers("coco"), defaultdict(list)
        for photo, name, content in self._copies():
            splits[photo.side].append(self._written(photo, name)._replace(split=None))
            yield f"images/{name}", content
        for split, photos in splits.items():
            yield f"annotations/instances_{split}.json", writing.coco_text(photos.copy, ids)

    def _voc(self) -> Files:
        splits = defaultdict(list)
        for photo, name, content in self._copies():
            splits[photo.side].append(stem := name.rpartition(".")[0])
            yield f"JPEGImages/{name}", content
            yield f"Annotations/{stem}.xml", writing.voc_text(self._written(photo, name))
        for split, stems in splits.items():
            yield f"ImageSets/Main/{split}.txt", "".join(f"{stem}\n" for stem in stems)

    def _pictures(self) -> Files:
        for photo, stem in self._stems():
            path, _, _, questions, _ = self._labelled(photo, self.classes, not self.classes)
            for question in questions[:1]:
                yield f"{stem}.jpg", image_bytes(question.drawn(path), Path(f"{stem}.jpg"))
