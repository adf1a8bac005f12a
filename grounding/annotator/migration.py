"""The earlier formats of the page's folder. Version 1 was answers.json, which is left as it is."""

import logging

from pydantic import BaseModel

from grounding.annotator.assistant import MODEL
from grounding.annotator.documents import Document, Sentence
from grounding.annotator.exporting import LABEL_FILES
from grounding.annotator.project import SCHEMA, Project
from grounding.errors import check_format_version
from grounding.io.files import digest, read_json, validated, write_whole
from grounding.io.own_files import PAGE, OwnFiles
from grounding.prediction.answers import PRESENT, GroundedPhrase

log = logging.getLogger(__name__)

ANSWERS, KEPT = "answers.json", "before-migration"
_VAL_EVERY = 5


class _Correction(BaseModel):
    phrase: int


class _Question(BaseModel):
    caption: str
    phrases: list[GroundedPhrase] = []
    corrections: list[_Correction] = []
    saved: bool = False


class _Answers(BaseModel):
    questions: dict[str, list[_Question]] = {}


def _document(project: Project, questions: list[_Question]) -> Document:
    """A label becomes a class, whose latest answer stands."""
    document = Document()
    for question in questions:
        sentence = Sentence.of(question.caption, question.phrases)
        if not all(phrase.is_label for phrase in question.phrases):
            sentence.pinned = list(dict.fromkeys(one.phrase for one in question.corrections))
            document.sentences.append(sentence)
            continue
        for number, phrase in enumerate(question.phrases):
            label = project.add_class(phrase.category)
            own = [mark.model_copy(update={"label": label}) for mark in sentence.boxes if mark.label == number]
            document.boxes = [mark for mark in document.boxes if mark.label != label] + own
            document.classes = list(dict.fromkeys([*document.classes, label]))
    return document


def from_version_1(project: Project) -> None:
    """Once, in one transaction. The photos must be known already."""
    if not (path := project.folder / ANSWERS).is_file() or project.fact("migrated"):
        return
    content = read_json(path)
    check_format_version(content.get("format_version") if isinstance(content, dict) else None, 1, path)
    asked = dict(sorted(validated(_Answers, content, path).questions.items()))
    for file in filter(lambda file: file.is_file(), map(project.folder.joinpath, LABEL_FILES)):
        # They may have been edited, and they hold photos that were not checked for every class.
        if not (kept := project.folder / KEPT / file.name).exists():
            write_whole(kept, file.read_bytes())
        OwnFiles(project.folder, PAGE).adopt(file)
    with project.change(labels=True):
        boxed = []
        for name, questions in asked.items():
            if not (file := project.photo_folder / name).is_file():
                continue
            for (number,) in project.rows("SELECT id FROM photos WHERE digest = ?", digest(file.read_bytes())):
                if saved := [one for one in questions if one.saved]:
                    project.save(number, _document(project, saved), confirm=True)
                    boxed += [number] * any(own.present >= PRESENT for one in saved for own in one.phrases)
                if corrected := [one for one in questions if one.corrections and not one.saved]:
                    project.save(number, _document(project, saved + corrected), confirm=False)
        # A label that was never saved would put every saved photo back on the list. It can be added again.
        if checked := {label for photo in project.confirmed() if photo.confirmed for label in photo.confirmed.classes}:
            for label in {one.id for one in project.classes()} - checked:
                project.remove_class(label)
        # Each photo stays on the side where version 1 had it.
        project.rows("UPDATE photos SET is_val = 0 WHERE confirmed NOT NULL")
        for number in boxed[_VAL_EVERY - 1 :: _VAL_EVERY] or boxed[1:][-1:]:
            project.rows("UPDATE photos SET is_val = 1 WHERE id = ?", number)
        _keep_exporting(project)
        project.note("migrated", True)
    if unchecked := len(project.confirmed()) - project.counts()["done"]:
        log.info("%d saved photos are to be checked again. The earlier label files are in %s.", unchecked, KEPT)


def _keep_exporting(project: Project) -> None:
    """The label files had every class, and the photos that were checked for them all."""
    classes = [one.id for one in project.classes()]
    if any(photo.confirmed and set(classes) <= set(photo.confirmed.classes) for photo in project.confirmed()):
        project.note("exported classes", classes)


def upgrade(project: Project, version: int) -> None:
    """Of the database. The documents of version 3 only lack some fields, whose defaults are right for them."""
    if version == 2:
        _from_version_2(project)
    for statement in SCHEMA:
        project.rows(statement)


def _from_version_2(project: Project) -> None:
    """It had no splits and no class numbers of its own, and told two names apart only if more than case differed."""
    for statement in ("DROP INDEX by_doubt", "DROP INDEX by_time"):
        project.rows(statement)
    for table in ("classes", "photos"):
        project.rows(f"ALTER TABLE {table} RENAME TO old_{table}")
    for statement in SCHEMA:
        project.rows(statement)
    project.rows(
        """INSERT INTO classes SELECT id, name, words, removed, row_number() OVER (ORDER BY removed, id) - 1, id
        FROM old_classes"""
    )
    columns = (
        "id, digest, name, stamp, width, height, state, doubt, is_val, revision, writer, confirmed_at, draft, confirmed"
    )
    project.rows(f"INSERT INTO photos ({columns}, edited) SELECT {columns}, draft NOT NULL FROM old_photos")
    for table in ("classes", "photos"):
        project.rows(f"DROP TABLE old_{table}")
    _keep_exporting(project)
    # A lone photo was in both train.jsonl and val.jsonl.
    project.note("version", project.version + bool(project.version))
    # Its ledgers named no owner.
    for name in ("", "yolo", "pictures"):
        own = OwnFiles(project.folder / name, PAGE)
        for path in own.names() if name else map(project.folder.joinpath, (*LABEL_FILES, MODEL)):
            if own.owner_of(path) == "":
                own.adopt(path)
