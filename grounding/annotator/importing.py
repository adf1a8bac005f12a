"""Bringing photos into a project, alone or with a COCO, YOLO or VOC set's boxes. A photo is known by its content."""

import itertools
import json
import logging
import os
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath

from grounding.annotator.documents import Document, Kept, Mark
from grounding.annotator.project import Project, StoredPhoto
from grounding.data.sets import Coco, LabelledSet, Voc, open_set
from grounding.data.sets.splits import SPLITS
from grounding.errors import GroundingError, listed
from grounding.io.files import digest, files_under, stamp, write_whole
from grounding.io.images import is_photo, read_image
from grounding.jobs.exports import distinct_stems
from grounding.jobs.requests import photos_under
from grounding.structures.boxes import has_area
from grounding.structures.objects import AnnotatedPhoto

log = logging.getLogger(__name__)


def _size(name: str, content: bytes) -> tuple[int, int]:
    try:
        return read_image(content).size
    except GroundingError as error:
        raise GroundingError(str(error).replace("in memory", name)) from None


def _register(project: Project, path: Path, content: bytes, size: tuple[int, int]) -> int:
    name = path.relative_to(project.photo_folder).as_posix()
    project.rows(
        """INSERT INTO photos (digest, name, stamp, width, height) VALUES (?, ?, ?, ?, ?)
        ON CONFLICT (digest) DO UPDATE SET name = excluded.name, stamp = excluded.stamp, state = 'left'""",
        *(digest(content), name, json.dumps(stamp(path)[:2]), *size),
    )
    ((number, is_confirmed),) = project.rows("SELECT id, confirmed NOT NULL FROM photos WHERE name = ?", name)
    with project.change(labels=is_confirmed):
        project.restate(number)
    return number


def add_photo(project: Project, name: str, content: bytes, folder: str = "") -> int:
    """Copy it into a `folder` of photos/, under a name that no other has, unless it is already here. Give its id."""
    size, given = _size(name, content), PurePosixPath(name.replace("\\", "/").replace("\0", "_"))
    stem = (PurePosixPath(folder) / (distinct_stems([given])[0].lstrip(".") or "photo")).as_posix()
    # Pillow goes by a file's content, so any known suffix serves.
    suffix = given.suffix if is_photo(Path(given.name)) else ".jpg"
    with project.change():
        for (known,) in project.rows("SELECT name FROM photos WHERE digest = ? AND name NOT NULL", digest(content)):
            if (project.photo_folder / known).is_file():
                return _register(project, project.photo_folder / known, content, size)
        names = (f"{stem}{f'-{number}' * (number > 1)}{suffix}" for number in itertools.count(1))
        taken = "SELECT 1 FROM photos WHERE name = ? COLLATE NOCASE"
        free = next(one for one in names if not (project.photo_folder / one).exists() and not project.rows(taken, one))
        path = project.photo_folder / free
        write_whole(path, content)
        return _register(project, path, content, size)


def follow_the_folder(project: Project) -> None:
    """Notice the files of photos/ that were added, replaced, renamed or deleted by hand."""
    home = project.photo_folder
    files = {path.relative_to(home).as_posix(): path for path in files_under(home) if is_photo(path)}
    with project.change():
        labelled = dict(project.rows("SELECT id, name FROM photos WHERE confirmed NOT NULL AND state != 'removed'"))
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
    without_file = project.rows("SELECT id FROM photos WHERE name IS NULL")
    if gone := [labelled[number] for (number,) in without_file if number in labelled]:
        log.warning(
            "Warning: %d confirmed photos of %s were changed or deleted, so they leave the exports: %s. Their boxes "
            "come back if the files do.",
            *(len(gone), home, listed(gone, 3)),
        )


def _take_annotations(
    project: Project, photo: StoredPhoto, given: AnnotatedPhoto, split: str, ids: Mapping[str, int]
) -> None:
    """They count as checked. As in training, a photo whose file was resized has its boxes resized with it."""
    scales, marks, kept = (photo.width / given.width, photo.height / given.height) * 2, [], []
    for label, (left, top, right, bottom), ignored, _, is_crowd, record in given.annotations:
        box = (left * scales[0], top * scales[1], right * scales[2], bottom * scales[3])
        if has_area(box) and not ignored:
            marks.append(Mark(label=ids[label], box=box, record=record))
        else:
            kept.append(Kept(label=ids[label], box=box, ignored=ignored, is_crowd=is_crowd, record=record))
    project.set_origin(photo.id, split, kept)
    if given.checked:
        document = Document(boxes=marks, classes=[ids[name] for name in given.checked], record=given.record)
        project.save(photo.id, document, confirm=True)


class RenumberingError(GroundingError):
    """An import would give these classes other numbers: (name, its number in the set, its number here)."""

    def __init__(self, changes: list[tuple[str, int, int]]) -> None:
        super().__init__(
            f"Class numbers change: {', '.join(f'{name} from {old} to {new}' for name, old, new in changes)}."
        )
        self.changes = changes


def _take_classes(project: Project, data: LabelledSet, path: Path, may_renumber: bool) -> tuple[dict[str, int], str]:
    """Their ids by name, and a note of new numbers. A path that was imported before keeps its classes."""
    with project.change():
        ids = project.fact(key := f"imported {digest(str(path.resolve()))}", {})
        new = [name for name in data.classes if name not in ids]
        spellings = Counter(name.casefold() for name in data.classes)
        for place, (name, words) in enumerate(data.classes.items()):
            own = data.contents.numbers[name]
            numbers = {"yolo": place, "coco": own} if isinstance(data, Coco) else {"yolo": own, "coco": own + 1}
            exact = spellings[name.casefold()] > 1
            ids[name] = ids.get(name) or project.add_class(name, "" if words == name else words, numbers, exact)
        project.note(key, ids)
        here = {one.id: one.coco if isinstance(data, Coco) else one.yolo for one in project.classes(removed=True)}
        # VOC files have names alone.
        given = {} if isinstance(data, Voc) else data.contents.numbers
        changes = [
            (name, given[name], here[ids[name]]) for name in new if given.get(name) not in (None, here[ids[name]])
        ]
        if changes and not may_renumber:
            raise RenumberingError(changes)
    return ids, str(RenumberingError(changes)) if changes else ""


def import_path(
    project: Project,
    path: Path,
    restore: bool = False,
    on_photo: Callable[[int], object] = int,
    may_renumber: bool = True,
) -> str:
    """Bring in what is new in a folder or a set, and say what came of each photo.

    Args:
        restore: also bring back the photos that were removed.
        on_photo: is told how many are done.
        may_renumber: if not, a set whose class numbers would change is refused before anything is taken.
    """
    if not path.exists():
        raise GroundingError(f"{path} does not exist. Give a folder of photos, or a COCO, YOLO or VOC set.")
    given: dict[Path, tuple[AnnotatedPhoto, str] | None]
    renumbered = ""
    if data := open_set(path, [project.folder]):
        data.keeps_records = True
        splits = filter(data.has, SPLITS)
        photos = [(one, split) for split in splits for one in data.labelled(split)]
        given = {Path(os.path.normpath(data.images.absolute() / own[0].file)): own for own in photos}
        ids, renumbered = _take_classes(project, data, path, may_renumber)
        home = os.path.commonpath([file.parent for file in given] or [path])
    else:
        given = dict.fromkeys(photos_under(path, [project.folder]) if path.is_dir() else [path])
    fates, problems = Counter[str](), []
    for done, (file, annotated) in enumerate(given.items(), 1):
        try:
            content = file.read_bytes()
            with project.change():
                known = project.rows("SELECT state FROM photos WHERE digest = ?", digest(content))
                if known == [("removed",)] and not restore:
                    fates["stay removed"] += 1
                    continue
                folder = "/".join(part.lstrip(".") for part in file.parent.relative_to(home).parts) if annotated else ""
                photo = project.photo(add_photo(project, file.name, content, folder))
                if is_taken := annotated and not (photo.draft or photo.confirmed or photo.split):
                    _take_annotations(project, photo, *annotated, ids)
            is_new = is_taken or known in ([], [("removed",)])
            fates["" if is_new else "were already here, and keep the boxes that they had"] += 1
        except (GroundingError, OSError) as error:
            problems.append(str(error))
        on_photo(done)
    said = [
        f"Imported {fates.pop('', 0):,} of {len(given):,} photos.",
        *(f"{count:,} {fate}." for fate, count in fates.items()),
    ]
    said += filter(None, [renumbered])
    if problems:
        said += [f"{len(problems):,} were left out.", *problems[:5]]
    return " ".join([*said, *(f"{note.rstrip('.')}." for note in (data.notes if data else ()))])
