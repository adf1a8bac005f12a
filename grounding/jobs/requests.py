"""Many questions at once: the lines of a file, or one question for each photo of a folder."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, JsonValue

from grounding.errors import GroundingError
from grounding.io.files import decode, digest, file_digest, files_under, parse_json, rows, user_path, validated
from grounding.io.images import SUFFIXES, is_photo
from grounding.io.own_files import OwnFiles
from grounding.prediction.answers import GroundedPhrase


class _Line(BaseModel):
    image: str
    caption: str | list[str] | dict[str, str]
    id: JsonValue = None


class Request(NamedTuple):
    """`image` is as it was typed. A line that could not be read has only its place and its `error`.

    Attributes:
        content: a digest of the photo's file, in a job that writes any output.
        id: the user's own, which every output gives back.
    """

    place: str
    image: str = ""
    path: Path = Path()
    caption: str | list[str] | dict[str, str] = ""
    phrases: Sequence[GroundedPhrase] = ()
    error: str | None = None
    size: tuple[int, int] = (0, 0)
    content: str | None = None
    id: JsonValue = None

    @property
    def key(self) -> str:
        """Stands for what is asked, and of what."""
        # As pairs, since the order of the classes gives them their numbers.
        caption = list(self.caption.items()) if isinstance(self.caption, dict) else self.caption
        return digest([self.image, self.content, caption, self.id])

    def as_json(self) -> dict[str, Any]:
        asked: dict[str, Any] = {} if self.id is None else {"id": self.id}
        asked |= {"image": self.image, "caption": self.caption} if self.image else {}
        return asked | ({"error": self.error} if self.error else {"phrases": [one.as_json() for one in self.phrases]})


def read_requests(path: Path) -> list[Request]:
    requests = []
    with path.open("rb") as file:
        for number, row in rows(file, path):
            place = f"{path}, line {number}"
            fields = None
            try:
                if text := decode(row, place).strip():
                    line = validated(_Line, fields := parse_json(text, place), place)
                    if re.search("[\0\ud800-\udfff]", line.image):
                        raise GroundingError(f"{place}: the image's name, {line.image!r:.80}, cannot be a path.")
                    photo = path.parent / user_path(line.image.strip().replace("\\", "/"))
                    requests.append(Request(place, line.image, Path(os.path.normpath(photo)), line.caption, id=line.id))
            except GroundingError as error:
                requests.append(
                    Request(place, error=str(error), id=fields.get("id") if isinstance(fields, dict) else None)
                )
    return requests


def photos_under(folder: Path, outputs: Sequence[Path] = ()) -> list[Path]:
    """Linked folders are followed. Hidden files, the `outputs` folders and pictures that we drew are left out."""
    found = list(filter(is_photo, files_under(folder, set(outputs) - {folder})))
    folders = {parent for path in found for parent in path.parents if parent.is_relative_to(folder)}
    written = {path for parent in folders for path in OwnFiles(parent).names()}
    # Two links may lead to one folder.
    real = {parent: parent.resolve() for parent in folders}
    if not (
        photos := sorted(
            {real[path.parent] / path.name: path for path in reversed(found) if path not in written}.values()
        )
    ):
        raise GroundingError(f"{folder} holds no photo. Their names end in {', '.join(SUFFIXES)}.")
    return photos


def folder_requests(folder: Path, caption: Any, outputs: Sequence[Path] = ()) -> list[Request]:
    return [
        Request(str(path), path.relative_to(folder).as_posix(), path, caption) for path in photos_under(folder, outputs)
    ]


def with_contents(requests: Sequence[Request]) -> list[Request]:
    """A photo that cannot be read gets none, and fails when it is asked about."""
    contents = {}
    for path in dict.fromkeys(request.path for request in requests):
        with suppress(OSError):
            contents[path] = file_digest(path)
    return [request._replace(content=contents.get(request.path)) for request in requests]


def by_photo(requests: Sequence[Request], numbers: Iterable[int]) -> dict[Path, list[int]]:
    grouped: dict[Path, list[int]] = {}
    for number in numbers:
        grouped.setdefault(requests[number].path, []).append(number)
    return grouped
