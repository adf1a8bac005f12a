"""The answers of a job so far. A killed job goes on from them, and the shards of one job meet in them."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from grounding.io.files import append_record, digest, whole_records
from grounding.jobs.requests import Request
from grounding.prediction.answers import GroundedPhrase, MaskedInstance

FORMAT_VERSION = 2
_PHRASES = TypeAdapter(list[GroundedPhrase])


class _Entry(NamedTuple):
    file: Path
    place: int
    failed: bool


def _key(request: Request) -> str:
    return request.place if request.error else request.key


class Journal:
    """Each shard appends to a file of its own. Only where each answer lies is held in memory.

    Args:
        job: all that the answers depend on, beside the photos and the captions.
    """

    def __init__(self, home: Path, job: object, shard: str) -> None:
        self.folder = home / digest([FORMAT_VERSION, job])
        self._file = self.folder / f"{shard}.jsonl"
        self.read()

    def read(self) -> None:
        self._entries: dict[str, _Entry] = {}
        for file in sorted(self.folder.glob("*.jsonl"), key=lambda file: file.stat().st_mtime_ns):
            for place, record in whole_records(file):
                self._entries[record["key"]] = _Entry(file, place, bool(record["error"]))

    def has(self, request: Request) -> bool:
        """Whether some shard has come to it, with an answer or with an error."""
        return _key(request) in self._entries

    def is_answered(self, request: Request) -> bool:
        return self.has(request) and not self._entries[_key(request)].failed

    def answer(self, request: Request) -> Request:
        entry = self._entries[_key(request)]
        with entry.file.open("rb") as file:
            file.seek(entry.place)
            record = json.loads(file.readline())
        phrases = _PHRASES.validate_python(record["phrases"])
        for phrase, masks in zip(phrases, record["masks"], strict=True):
            phrase.instances[:] = map(MaskedInstance.of, phrase.instances, masks)
        return request._replace(phrases=phrases, size=tuple(record["size"]), error=record["error"])

    def add(self, request: Request, answered: Request) -> None:
        fields = {
            "phrases": _PHRASES.dump_python(list(answered.phrases), mode="json", warnings=False),
            "masks": [[one.segmentation for one in phrase.instances] for phrase in answered.phrases],
            "size": answered.size,
        }
        append_record(self._file, {"key": _key(request), "error": answered.error, **fields})

    def drop_other_jobs(self) -> None:
        for other in self.folder.parent.glob("[0-9a-f]" * 32):
            if other != self.folder:
                shutil.rmtree(other, ignore_errors=True)
