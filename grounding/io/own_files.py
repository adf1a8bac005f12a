"""The one guard for writing among a user's files. A file belongs to the job that wrote it, until someone changes it."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from grounding.errors import GroundingError
from grounding.io.files import append_record, digest, file_digest, replacing, whole_records

LEDGER = ".written-by-grounding"
# No other job may replace this one's files, even when asked to overwrite.
PAGE = "the labelling page"


def job_name(command: str, source: Path, *more: object) -> str:
    """The owner of what a command makes of `source`. It holds no whole path, since a ledger travels with its folder."""
    return f"{command} on {source.resolve().name} ({digest([str(source.resolve()), *more])[:8]})"


class OwnFiles:
    """Those under one folder. A hidden ledger there has the name, the checksum and the owner of each.

    Args:
        owner: the job that writes. Running the same job again gives the same text.
        overwrite: the user has asked to replace another job's files.
        writer: tells apart the processes of one job. Each has its own ledger, since NFS can lose lines of a shared one.
    """

    def __init__(self, folder: Path, owner: str = "", overwrite: bool = False, writer: str = "") -> None:
        self.folder, self.owner, self.overwrite = folder, owner, overwrite
        self._ledger, self._owners = folder / (LEDGER + writer), self._read()

    def _read(self) -> dict[tuple[str, str], str]:
        """By name and checksum. Release 3 recorded no owner."""
        ledgers = sorted(self.folder.glob(f"{LEDGER}*"), key=lambda path: path.stat().st_mtime_ns)
        records = (one for path in ledgers for _, one in whole_records(path) if isinstance(one, list) and len(one) > 1)
        return {(str(name), str(checksum)): "".join(map(str, owner)) for name, checksum, *owner in records}

    def _key(self, path: Path, checksum: str | None = None) -> tuple[str, str]:
        return path.relative_to(self.folder).as_posix(), (checksum or file_digest(path))[:32]

    def _record(self, key: tuple[str, str]) -> None:
        if self._owners.get(key) != self.owner:
            append_record(self._ledger, [*key, self.owner])
            self._owners[key] = self.owner

    def adopt(self, path: Path) -> None:
        """For a file that this job is known to have written, with an earlier release."""
        self._record(self._key(path))

    def owner_of(self, path: Path) -> str | None:
        """None if it is the user's: we did not write it, or it has been changed since."""
        if path.is_symlink() or not path.is_file():
            return None
        if self._owners.get(key := self._key(path)) != self.owner:
            # Another shard may have written it since.
            self._owners = self._read()
        return self._owners.get(key)

    def names(self) -> set[Path]:
        """Every path that was ever written, whatever it holds now."""
        return {self.folder / name for name, _ in self._owners}

    def check(self, path: Path) -> None:
        if not (path.exists() or path.is_symlink()) or (owner := self.owner_of(path)) == self.owner:
            return
        if owner is None:
            raise GroundingError(
                f"{path} was not written by this program, or has been changed since, so it is not replaced. "
                "Choose another name, or move it away."
            )
        if not self.overwrite or owner == PAGE:
            force = "" if PAGE in (owner, self.owner) else ", or add --overwrite (overwrite=True in Python)"
            raise GroundingError(
                f"{path} belongs to another job ({owner or 'of an earlier release'}), so it is not replaced. "
                f"Choose another name, or move it away{force}."
            )

    def write(self, path: Path, content: bytes | str | Iterable[str]) -> None:
        self.check(path)
        checksum = hashlib.sha256()
        with replacing(path) as file:
            for part in [content] if isinstance(content, bytes | str) else content:
                file.write(encoded := part if isinstance(part, bytes) else part.encode())
                checksum.update(encoded)
            # Before the rename, so that no kill leaves a file of ours that the ledger lacks.
            self._record(self._key(path, checksum.hexdigest()))


def write_own(path: Path, content: bytes | str | Iterable[str], owner: str, overwrite: bool = False) -> None:
    OwnFiles(path.parent, owner, overwrite).write(path, content)
