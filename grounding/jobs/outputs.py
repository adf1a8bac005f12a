"""Where a job's answers go: pictures and label files. They replace only its own."""

import os
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from PIL import Image

from grounding.data.sets import writing
from grounding.errors import GroundingError
from grounding.io.images import image_bytes
from grounding.io.own_files import OwnFiles
from grounding.jobs.exports import Labelled, distinct_stems, jsonl_text
from grounding.jobs.odvg import odvg_text

_YOLO_FILES = ("classes.txt", "train.txt", "val.txt", "data.yaml")
_VAL_EVERY = 5


def check_writable(flag: str, path: Path, is_folder: bool) -> None:
    if path.is_dir() and not is_folder:
        raise GroundingError(f"{flag} {path} is a folder. Name a file.")
    folder = path.resolve() if is_folder else path.resolve().parent
    nearest = next(one for one in (folder, *folder.parents) if one.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise GroundingError(f"{flag} {path} cannot be written: {nearest} is not a folder that you may write in.")


def _splits(names: Sequence[str]) -> dict[str, str]:
    """About a fifth are val, chosen by name so that a photo keeps its side as others come and go."""
    hashes = {name: zlib.crc32(name.encode(errors="replace")) for name in names}
    val = {name for name in names if hashes[name] % _VAL_EVERY == 0}
    if not 0 < len(val) < len(names):
        val = set(sorted(names, key=hashes.__getitem__)[: len(names) > 1])
    return {f"images/{name}": "val" if name in val else "train" for name in names}


class Outputs:
    """Any of the five may be None.

    Args:
        asked: the photo of each question, which decides the files' names.
        own_files: gives the guard of a folder, for this job.
    """

    def __init__(
        self,
        asked: Sequence[Path],
        own_files: Callable[[Path], OwnFiles],
        coco: Path | None = None,
        yolo: Path | None = None,
        jsonl: Path | None = None,
        pictures: Path | None = None,
        odvg: Path | None = None,
    ) -> None:
        self.coco, self.jsonl, self.odvg, self._own_files = coco, jsonl, odvg, own_files
        self.yolo, self.pictures = (own_files(folder) if folder else None for folder in (yolo, pictures))
        photos = list(dict.fromkeys(asked))
        self._stems, self._picture_stems = dict(zip(photos, distinct_stems(photos), strict=True)), distinct_stems(asked)

    @property
    def progress(self) -> Path | None:
        """The hidden folder in which a job keeps its answers so far. It belongs to the first output."""
        homes = [file.with_name(f".{file.name}.progress") for file in (self.coco, self.jsonl, self.odvg) if file]
        return next(iter(homes + [own.folder / ".progress" for own in (self.yolo, self.pictures) if own]), None)

    @property
    def label_files(self) -> list[Path]:
        in_yolo = [self.yolo.folder / name for name in _YOLO_FILES] if self.yolo else []
        return [*filter(None, (self.coco, self.jsonl, self.odvg)), *in_yolo]

    def check(self) -> None:
        """Fail before any model loads."""
        for flag, own in (("--yolo", self.yolo), ("--pictures", self.pictures)):
            if own:
                check_writable(flag, own.folder, is_folder=True)
        for flag, file in (("--coco", self.coco), ("--jsonl", self.jsonl), ("--odvg", self.odvg)):
            if file:
                check_writable(flag, file, is_folder=False)
                self._own_files(file.parent).check(file)
        if self.yolo:
            # Other photos or labels would join the set, and their class numbers may differ.
            for path in (*(self.yolo.folder / name for name in _YOLO_FILES), *self._in_yolo("images", "labels")):
                self.yolo.check(path)
        if self.pictures:
            for stem in self._picture_stems:
                self.pictures.check(self.pictures.folder / f"{stem}.jpg")

    def has_label_files(self) -> bool:
        return any(path.exists() for path in self.label_files)

    def _in_yolo(self, *folders: str) -> list[Path]:
        assert self.yolo is not None
        return [path for name in folders for path in (self.yolo.folder / name).glob("[!.]*")]

    def write_picture(self, path: Path, picture: Image.Image) -> None:
        self._own_files(path.parent).write(path, image_bytes(picture, path))

    def write_photo(self, number: int, photo: Labelled) -> None:
        """What needs the photo's own file, which may be gone by the end. `number` counts the questions."""
        if self.pictures:
            path = self.pictures.folder / f"{self._picture_stems[number]}.jpg"
            self.pictures.write(path, image_bytes(photo.questions[0].drawn(photo.path), path))
        if self.yolo:
            suffix, content = writing.upright_copy(photo.path)
            self.yolo.write(self.yolo.folder / "images" / (self._stems[photo.path] + suffix), content)
            other = self.yolo.folder / "images" / (self._stems[photo.path] + {".jpg": ".png", ".png": ".jpg"}[suffix])
            if self.yolo.owner_of(other) is not None:
                other.unlink()

    def write_labels(self, photos: Callable[[], Iterable[Labelled]]) -> None:
        """Classes are numbered in the order in which they were first asked for."""
        names = dict.fromkeys(phrase.category for photo in photos() for phrase in photo.phrases if phrase.category)
        numbers = {name: number for number, name in enumerate(names)}
        if self.coco:
            ids = {name: number + 1 for name, number in numbers.items()}
            self._own_files(self.coco.parent).write(
                self.coco, writing.coco_text(lambda: map(Labelled.written, photos()), ids)
            )
        if self.jsonl:
            self._own_files(self.jsonl.parent).write(self.jsonl, jsonl_text(photos(), self.jsonl.parent))
        if self.odvg:
            self._own_files(self.odvg.parent).write(self.odvg, odvg_text(photos(), self.odvg.parent))
        if self.yolo:
            folder, copies, written = self.yolo.folder, {path.stem: path.name for path in self._in_yolo("images")}, {}
            for photo in (photo for photo in photos() if self._stems[photo.path] in copies):
                stem = self._stems[photo.path]
                written[stem] = copies[stem]
                self.yolo.write(folder / "labels" / f"{stem}.txt", writing.yolo_rows(photo.written(), numbers))
            for name, text in writing.yolo_description(_splits(list(written.values())), numbers).items():
                self.yolo.write(folder / name, text)
            # What --overwrite has let go would still count as part of this set.
            for path in self._in_yolo("images", "labels"):
                if path.stem not in written and self.yolo.owner_of(path) is not None:
                    path.unlink()
