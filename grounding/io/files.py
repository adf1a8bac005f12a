"""Reading users' text, and writing files that are either whole or absent."""

import contextlib
import errno
import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from grounding.errors import GroundingError, OtherFormatError
from grounding.io import limits

Model = TypeVar("Model", bound=BaseModel)


class BusyError(GroundingError):
    pass


def user_path(typed: str | os.PathLike[str]) -> Path:
    """With ~ as the home folder. Unlike `Path.expanduser`, it leaves a name such as ~photo.jpg alone."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111


def files_under(folder: Path, skipped: Iterable[Path] = ()) -> list[Path]:
    """In order. Linked folders are followed, and hidden files and the `skipped` folders are left out."""

    def walk(parent: Path, closed: set[Path]) -> Iterator[Path]:
        for path in sorted(parent.glob("[!.]*")):
            if not path.is_dir():
                yield path
            elif path.resolve() not in closed and path.name != "__MACOSX":
                yield from walk(path, closed | {path.resolve()})

    return list(walk(folder, {path.resolve() for path in (folder, *skipped)}))


def relative(path: Path, folder: Path) -> str:
    """The way from `folder`, or the whole path where there is none, as between two Windows drives."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        return path.absolute().as_posix()


def read_limited(path: Path, limit: int = limits.ANNOTATION_BYTES) -> bytes:
    limits.check(path.stat().st_size, limit, "bytes", path)
    return path.read_bytes()


def decode(content: bytes, source: object) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise GroundingError(f"{source} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    if "\0" in text:
        raise GroundingError(f"{source} holds NUL characters, as UTF-16 does. Save it as UTF-8.")
    return text


def rows(file: BinaryIO, source: object) -> Iterator[tuple[int, bytes]]:
    """Stream each non-blank line, with the number that an editor shows for it."""
    number = 0
    while chunk := file.readline(limits.ROW_BYTES + 1):
        limits.check(len(chunk), limits.ROW_BYTES, "bytes or more", f"{source}, line {number + 1}")
        # readline knows only LF; splitlines also knows a lone CR.
        for row in chunk.splitlines():
            number += 1
            if row.strip():
                yield number, row


def numbered_lines(file: BinaryIO, source: object) -> Iterator[tuple[int, str]]:
    for number, row in rows(file, source):
        if text := decode(row, f"{source}, line {number}").strip():
            yield number, text


def parse_json(text: str, source: object) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = dict(pairs)
        if len(fields) < len(pairs):
            keys = [key for key, _ in pairs]
            raise GroundingError(f"{source} gives the key {max(keys, key=keys.count)!r} twice. Keep one.")
        return fields

    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise GroundingError(f"{source} is not valid JSON: {error}.") from None


def read_json(path: Path) -> Any:
    return parse_json(decode(path.read_bytes(), path), path)


def validated(schema: type[Model], value: object, source: object) -> Model:
    """Check parsed JSON or YAML against a schema, and name the field that is wrong."""
    try:
        return schema.model_validate(value)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"]))
        got = "" if isinstance(problem["input"], dict) else f" (got {problem['input']!r:.80})"
        message = problem["msg"].removeprefix("Value error, ")
        lacked = [one for one in error.errors() if one["type"] == "missing" and len(one["loc"]) == 1]
        kind = OtherFormatError if len(lacked) > 1 or problem["type"] == "model_type" else GroundingError
        raise kind(f"{source}: {field + ': ' if field else ''}{message}{got}.") from None


def json_lines(path: Path, schema: type[Model]) -> Iterator[tuple[str, Model]]:
    """Yield each record of a JSON Lines file, with its place for use in messages."""
    with path.open("rb") as file:
        for number, line in numbered_lines(file, path):
            place = f"{path}, line {number}"
            yield place, validated(schema, parse_json(line, place), place)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path` and rename, so that no reader and no crash ever meets half a file."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise GroundingError(f"Cannot write {path}: {error.strerror}. Mend that and run again.") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_whole(path: Path, content: bytes | str) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def append_record(path: Path, record: object) -> None:
    """A line break comes first, so that a line which a kill or a full disk cut short spoils no other."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab", buffering=0) as file:
            line = b"\n" + json.dumps(record).encode()
            if file.write(line) != len(line):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    except OSError as error:
        raise GroundingError(f"Cannot write {path}: {error.strerror}. Mend that and run again.") from None


def whole_records(path: Path) -> Iterator[tuple[int, Any]]:
    """Those of `append_record`, each with its place in the file. There are none if there is no file."""
    if path.is_file():
        with path.open("rb") as file:
            for line in iter(file.readline, b""):
                with contextlib.suppress(ValueError):
                    yield file.tell() - len(line), json.loads(line)


@contextlib.contextmanager
def exclusively(folder: Path, wait: bool = False) -> Iterator[None]:
    """Be the only one to write a folder. The lock is the system's, so it ends with its process, however that ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=wait)
    except Timeout:
        raise BusyError(f"Another process is writing {folder}. Wait for it, or stop it first.") from None
    except (OSError, NotImplementedError) as error:
        raise GroundingError(
            f"Cannot lock {folder}: {error}. Choose a folder that you may write in, on a disk with file locks. "
            "Lustre needs the mount option flock."
        ) from None
    try:
        yield
    finally:
        lock.release()


def write_json(path: Path, value: object, indent: int | None = None) -> None:
    write_whole(path, json.dumps(value, indent=indent) + "\n")


def read_derived(path: Path) -> dict[str, Any]:
    """A JSON object that can be worked out again. It is empty if the file is gone or damaged."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def write_derived(path: Path, content: dict[str, Any]) -> None:
    """Keep it for next time if the folder can be written, which a shared cache may not allow."""
    with contextlib.suppress(GroundingError):
        write_json(path, content)


def digest(value: object) -> str:
    """A file name that stands for some bytes, or for any value that JSON can hold."""
    content = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()[:32]


def file_digest(path: Path) -> str:
    """The `digest` of its content, which is never all in memory."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def stamp(path: Path | str) -> list[int]:
    """What changes whenever a file does. The ctime catches a copy that preserved size and mtime."""
    status = os.stat(path)  # noqa: PTH116  (a Path for each of 60,000 files is slow)
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def stamps(paths: Iterable[Path]) -> str:
    return digest([(path.name, stamp(path)) for path in paths])
