"""Many questions at once: the lines of a file, or one question for each photo of a folder."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from grounding.errors import GroundingError
from grounding.io.files import decode, parse_json, rows, user_path, validated
from grounding.io.images import SUFFIXES
from grounding.prediction.answers import GroundedPhrase


class _Line(BaseModel):
    image: str
    caption: str | list[str]


class Request(NamedTuple):
    """`image` is as it was typed. A line that could not be read has only its place and its `error`."""

    place: str
    image: str = ""
    path: Path = Path()
    caption: str | list[str] = ""
    phrases: Sequence[GroundedPhrase] = ()
    error: str | None = None

    def as_json(self) -> dict[str, Any]:
        asked = {"image": self.image, "caption": self.caption} if self.image else {}
        return asked | ({"error": self.error} if self.error else {"phrases": [one.as_json() for one in self.phrases]})


def read_requests(path: Path) -> list[Request]:
    requests = []
    with path.open("rb") as file:
        for number, row in rows(file, path):
            place = f"{path}, line {number}"
            try:
                if text := decode(row, place).strip():
                    line = validated(_Line, parse_json(text, place), place)
                    if re.search("[\0\ud800-\udfff]", line.image):
                        raise GroundingError(f"{place}: the image's name, {line.image!r:.80}, cannot be a path.")
                    photo = path.parent / user_path(line.image.strip().replace("\\", "/"))
                    requests.append(Request(place, line.image, photo, line.caption))
            except GroundingError as error:
                requests.append(Request(place, error=str(error)))
    return requests


def folder_requests(folder: Path, caption: str, outputs: Sequence[Path] = ()) -> list[Request]:
    """Every photo under the folder, but for hidden files and what lies in the `outputs` folders."""
    inside = [output.resolve() for output in outputs if folder.resolve() in output.resolve().parents]
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not any(path.resolve().is_relative_to(output) for output in inside)
    ]
    if not found:
        raise GroundingError(f"{folder} holds no photo. Their names end in {', '.join(SUFFIXES)}.")
    return [Request(str(path), path.relative_to(folder).as_posix(), path, caption) for path in found]


def answered(requests: Sequence[Request], predictor: Any) -> Iterator[Request]:
    """In their order, and as early as that allows. A photo's questions are asked together, so it is encoded once."""
    by_photo, done = defaultdict(list), {}
    for index, request in enumerate(requests):
        by_photo[request.path].append(index)
    for index, first in enumerate(requests):
        for own in by_photo.pop(first.path, ()):
            request = requests[own]
            try:
                done[own] = (
                    request
                    if request.error
                    else request._replace(phrases=predictor.predict(request.path, request.caption))
                )
            except (GroundingError, OSError) as error:
                done[own] = request._replace(error=f"{request.place}: {error}")
        yield done.pop(index)
