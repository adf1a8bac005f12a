"""Bringing photos into a project, alone or with a COCO, YOLO or VOC set's boxes. A photo is known by its content."""

import contextlib
import itertools
import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

from grounding.data.readers import Coco, Voc, Yolo
from grounding.data.readers.class_sets import ClassSet
from grounding.demo.documents import Document, Mark
from grounding.demo.project import Project, StoredPhoto
from grounding.errors import GroundingError
from grounding.io.files import digest, stamp, write_whole
from grounding.io.images import SUFFIXES, read_image
from grounding.prediction.exports import distinct_stems
from grounding.prediction.requests import photos_under
from grounding.structures.boxes import has_area
from grounding.structures.labels import LabelledPhoto

log = logging.getLogger(__name__)

_SPLITS = ("train", "val", "test")


def _size(name: str, content: bytes) -> tuple[int, int]:
    try:
        return read_image(content).size
    except GroundingError as error:
        raise GroundingError(str(error).replace("in memory", name)) from None


def _register(project: Project, path: Path, content: bytes, size: tuple[int, int]) -> int:
    project.rows(
        """INSERT INTO photos (digest, name, stamp, width, height) VALUES (?, ?, ?, ?, ?)
        ON CONFLICT (digest) DO UPDATE SET name = excluded.name, stamp = excluded.stamp, state = 'left'""",
        *(digest(content), path.name, json.dumps(stamp(path)[:2]), *size),
    )
    ((number, is_confirmed),) = project.rows("SELECT id, confirmed NOT NULL FROM photos WHERE name = ?", path.name)
    with project.change(labels=is_confirmed):
        project.restate(number)
    return number


def add_photo(project: Project, name: str, content: bytes) -> int:
    """Copy it in, under a name that no other has, unless it is already here. Give its id."""
    size, given = _size(name, content), Path(name.replace("\\", "/").replace("\0", "_"))
    stem = distinct_stems([given])[0].lstrip(".") or "photo"
    # Pillow goes by a file's content, so any known suffix serves.
    suffix = given.suffix if given.suffix.lower() in SUFFIXES else ".jpg"
    with project.change():
        for (known,) in project.rows("SELECT name FROM photos WHERE digest = ? AND name NOT NULL", digest(content)):
            if (project.photo_folder / known).is_file():
                return _register(project, project.photo_folder / known, content, size)
        names = (f"{stem}{f'-{number}' * (number > 1)}{suffix}" for number in itertools.count(1))
        path = next(
            path
            for path in map(project.photo_folder.joinpath, names)
            if not path.exists() and not project.rows("SELECT 1 FROM photos WHERE name = ?", path.name)
        )
        write_whole(path, content)
        return _register(project, path, content, size)


def follow_the_folder(project: Project) -> None:
    """Notice the files of photos/ that were added, replaced, renamed or deleted by hand."""
    files = {path.name: path for path in sorted(project.photo_folder.glob("[!.]*")) if path.suffix.lower() in SUFFIXES}
    with project.change():
        for name, known, content in project.rows("SELECT name, stamp, digest FROM photos WHERE name NOT NULL"):
            now = json.dumps(stamp(files[name])[:2]) if name in files else None
            if now and (now == known or digest(files[name].read_bytes()) == content):
                del files[name]
                if now != known:
                    project.rows("UPDATE photos SET stamp = ? WHERE name = ?", now, name)
            else:
                with project.change(labels=True):
                    project.rows("UPDATE photos SET name = NULL, state = 'removed' WHERE name = ?", name)
        for path in files.values():
            content = path.read_bytes()
            try:
                if not project.rows("SELECT 1 FROM photos WHERE digest = ? AND name NOT NULL", digest(content)):
                    _register(project, path, content, _size(str(path), content))
            except GroundingError as error:
                log.warning("Warning: %s", error)


def _class_set(path: Path) -> ClassSet | None:
    by_suffix: dict[str, list[type[ClassSet]]] = {".json": [Coco], ".yaml": [Yolo], ".yml": [Yolo]}
    for reader in (kind(path) for kind in (by_suffix.get(path.suffix.lower(), []) if path.is_file() else [Coco, Voc])):
        if any(map(reader.has, _SPLITS)):
            return reader
    # A YOLO folder is known by its list of classes.
    with contextlib.suppress(GroundingError):
        if path.is_dir() and (yolo := Yolo(path)).classes and any(path.rglob("labels/**/*.txt")):
            return yolo
    return None


def _draft(photo: StoredPhoto, labelled: LabelledPhoto, classes: Mapping[str, int]) -> Document:
    across, down = photo.width / labelled.width, photo.height / labelled.height
    marks = [
        Mark(label=classes[label], box=(x1 * across, y1 * down, x2 * across, y2 * down))
        for label, (x1, y1, x2, y2) in ((one.label, one.box) for one in labelled.things if not one.ignored)
        if has_area((x1, y1, x2, y2))
    ]
    return Document(boxes=marks, classes=list(classes.values()))


def import_path(project: Project, path: Path) -> Iterator[str | None]:
    """Yield once for each photo: None, or why it was left out. A set's boxes are drafts until they are confirmed.

    A path that was imported before brings only what is new, so what was renamed or removed since stays so.
    """
    if not path.exists():
        raise GroundingError(f"{path} does not exist. Give a folder of photos, or a COCO, YOLO or VOC set.")
    files: dict[Path, LabelledPhoto | None]
    if reader := _class_set(path):
        splits = filter(reader.has, _SPLITS)
        files = {reader.images / one.file: one for split in splits for one in reader.labelled(split)}
    else:
        files = dict.fromkeys(photos_under(path, [project.folder]) if path.is_dir() else [path])
    with project.change():
        earlier = project.fact(key := f"imported {digest(str(path.resolve()))}")
        classes = dict(earlier or {})
        for name, words in reader.classes.items() if reader else ():
            classes[name] = classes.get(name) or project.add_class(name, "" if words == name else words)
        project.note(key, classes)
    for file, labelled in files.items():
        try:
            content = file.read_bytes()
            if earlier is not None and project.rows("SELECT 1 FROM photos WHERE digest = ?", digest(content)):
                continue
            with project.change():
                photo = project.photo(add_photo(project, file.name, content))
                if labelled and not (photo.draft or photo.confirmed):
                    project.save(photo.id, _draft(photo, labelled, classes), confirm=False)
        except (GroundingError, OSError) as error:
            yield str(error)
        else:
            yield None
