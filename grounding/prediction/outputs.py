"""Where answers go: pictures and label files, none of which replaces a file of the user's."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from grounding.errors import GroundingError
from grounding.io.images import image_bytes
from grounding.io.own_files import OwnFiles, write_own
from grounding.prediction import exports
from grounding.prediction.exports import Labelled
from grounding.prediction.picture import draw


def check_writable(flag: str, path: Path, is_folder: bool) -> None:
    if path.is_dir() and not is_folder:
        raise GroundingError(f"{flag} {path} is a folder. Name a file.")
    folder = path.resolve() if is_folder else path.resolve().parent
    nearest = next(one for one in (folder, *folder.parents) if one.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise GroundingError(f"{flag} {path} cannot be written: {nearest} is not a folder that you may write in.")
    if not is_folder:
        OwnFiles(path.parent).check(path)


class Outputs:
    """Any of the four may be None. `asked` has the photo of each question, and so decides the files' names."""

    def __init__(
        self, asked: Sequence[Path], coco: Path | None, yolo: Path | None, jsonl: Path | None, pictures: Path | None
    ) -> None:
        self.coco, self.jsonl = coco, jsonl
        self.yolo, self.pictures = (OwnFiles(folder) if folder else None for folder in (yolo, pictures))
        photos = list(dict.fromkeys(asked))
        self._stems = dict(zip(photos, exports.distinct_stems(photos), strict=True))
        self._picture_stems = exports.distinct_stems(asked)

    @property
    def progress(self) -> Path | None:
        """The hidden folder in which a job keeps its answers so far. It belongs to the first output."""
        homes = [file.with_name(f".{file.name}.progress") for file in (self.coco, self.jsonl) if file]
        return next(iter(homes + [own.folder / ".progress" for own in (self.yolo, self.pictures) if own]), None)

    @property
    def label_files(self) -> list[Path]:
        in_yolo = [self.yolo.folder / name for name in exports.YOLO_FILES] if self.yolo else []
        return [*filter(None, (self.coco, self.jsonl)), *in_yolo]

    def check(self) -> None:
        """Fail before any model loads."""
        for flag, own in (("--yolo", self.yolo), ("--pictures", self.pictures)):
            if own:
                check_writable(flag, own.folder, is_folder=True)
        for flag, file in (("--coco", self.coco), ("--jsonl", self.jsonl)):
            if file:
                check_writable(flag, file, is_folder=False)
        if self.yolo:
            # Other photos or labels would join the set, and their class numbers may differ.
            for path in (*(self.yolo.folder / name for name in exports.YOLO_FILES), *self._in_yolo()):
                self.yolo.check(path)
        if self.pictures:
            for stem in self._picture_stems:
                self.pictures.check(self.pictures.folder / f"{stem}.jpg")

    def _in_yolo(self) -> list[Path]:
        assert self.yolo is not None
        return [path for name in ("images", "labels") for path in (self.yolo.folder / name).glob("[!.]*")]

    def write_photo(self, number: int, photo: Labelled) -> None:
        """What needs the photo's own file, which may be gone by the end. `number` counts the questions."""
        if self.pictures:
            path = self.pictures.folder / f"{self._picture_stems[number]}.jpg"
            self.pictures.write(path, image_bytes(draw(photo.path, *photo.questions[0], present=1e-9), path))
        if self.yolo:
            suffix, content = exports.upright_copy(photo.path)
            self.yolo.write(self.yolo.folder / "images" / (self._stems[photo.path] + suffix), content)
            other = self.yolo.folder / "images" / (self._stems[photo.path] + {".jpg": ".png", ".png": ".jpg"}[suffix])
            if self.yolo.is_ours(other):
                other.unlink()

    def write_labels(self, photos: Callable[[], Iterable[Labelled]], val: Collection[Path] = ()) -> None:
        """`val` has the photos to hold out, if they are chosen already."""
        if self.coco:
            write_own(self.coco, exports.coco_text(photos))
        if self.jsonl:
            write_own(self.jsonl, exports.jsonl_text(photos(), self.jsonl.parent))
        if self.yolo:
            folder, stems = self.yolo.folder, set()
            copies = {path.stem: path.name for path in folder.glob("images/[!.]*")}
            copied = ((copies[stem], one) for one in photos() if (stem := self._stems[one.path]) in copies)
            for name, text in exports.yolo_files(copied, val):
                self.yolo.write(folder / name, text)
                stems |= {Path(name).stem} if name.startswith("labels/") else set()
            # What an earlier run left would count as part of this set.
            for path in self._in_yolo():
                if path.stem not in stems and self.yolo.is_ours(path):
                    path.unlink()
