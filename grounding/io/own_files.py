"""Writing among a user's files. One is replaced only if we wrote it, and nobody has changed it since."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from grounding.errors import GroundingError
from grounding.io.files import append_record, replacing, whole_records

LEDGER = ".written-by-grounding"


class OwnFiles:
    """Those under one folder. A hidden ledger there has the name and the checksum of each."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._written = self._read()

    def _read(self) -> set[tuple[str, ...]]:
        return {tuple(map(str, one)) for _, one in whole_records(self.folder / LEDGER) if isinstance(one, list)}

    def _entry(self, path: Path, checksum: str) -> tuple[str, str]:
        return path.relative_to(self.folder).as_posix(), checksum[:32]

    def _entry_now(self, path: Path) -> tuple[str, str]:
        with path.open("rb") as file:
            return self._entry(path, hashlib.file_digest(file, "sha256").hexdigest())

    def adopt(self, path: Path) -> None:
        """For a file that an earlier release is known to have written."""
        append_record(self.folder / LEDGER, self._entry_now(path))

    def is_ours(self, path: Path) -> bool:
        if not self._written and not (self.folder / LEDGER).is_file():
            return False
        if path.is_symlink() or not path.is_file():
            return False
        if (entry := self._entry_now(path)) not in self._written:
            # Another shard may have written it since.
            self._written = self._read()
        return entry in self._written

    def names(self) -> set[Path]:
        """Every path that was ever written, whatever it holds now."""
        return {self.folder / entry[0] for entry in self._written if entry}

    def check(self, path: Path) -> None:
        if (path.exists() or path.is_symlink()) and not self.is_ours(path):
            raise GroundingError(
                f"{path} was not written by this program, or has been changed since, so it is not replaced. "
                "Choose another name, or move it away."
            )

    def write(self, path: Path, content: bytes | str | Iterable[str]) -> None:
        self.check(path)
        checksum = hashlib.sha256()
        with replacing(path) as file:
            for part in [content] if isinstance(content, bytes | str) else content:
                file.write(encoded := part if isinstance(part, bytes) else part.encode())
                checksum.update(encoded)
            # Before the rename, so that no kill leaves a file of ours that the ledger lacks.
            if (entry := self._entry(path, checksum.hexdigest())) not in self._written:
                append_record(self.folder / LEDGER, entry)
                self._written.add(entry)


def write_own(path: Path, content: bytes | str | Iterable[str]) -> None:
    OwnFiles(path.parent).write(path, content)
