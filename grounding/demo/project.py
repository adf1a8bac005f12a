"""The page's folder. Each change is a transaction on its database, and the label files follow from that."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from grounding.demo.documents import Document
from grounding.errors import GroundingError, check_format_version
from grounding.prediction.marks import check_typed

# Version 1 was answers.json, which `migration` reads.
FORMAT_VERSION = 2
DATABASE = "project.sqlite"
_VAL_EVERY = 5
_SCHEMA = """
CREATE TABLE IF NOT EXISTS classes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, words TEXT NOT NULL, removed INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS photos (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest TEXT NOT NULL UNIQUE,
    name TEXT UNIQUE COLLATE NOCASE,     -- under photos/, or NULL if its file is gone
    stamp TEXT,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT 'left',  -- left, done or removed
    doubt REAL NOT NULL DEFAULT -1,      -- the model's, or -1 if it has not looked
    is_val INTEGER,                      -- decided when it is first confirmed
    revision INTEGER NOT NULL DEFAULT 0,
    writer TEXT,
    confirmed_at INTEGER,
    draft TEXT,
    confirmed TEXT
);
CREATE INDEX IF NOT EXISTS by_doubt ON photos (state, doubt DESC, id);
CREATE INDEX IF NOT EXISTS by_time ON photos (state, confirmed_at);
CREATE TABLE IF NOT EXISTS facts (key TEXT PRIMARY KEY, value TEXT NOT NULL);
"""


class StaleError(GroundingError):
    pass


class UnwritableError(GroundingError):
    pass


class Class(NamedTuple):
    id: int
    name: str
    words: str


class StoredPhoto(NamedTuple):
    """`draft` is what was edited since the photo was last confirmed. Only `confirmed` is exported or learnt from."""

    id: int
    digest: str
    name: str
    width: int
    height: int
    state: str
    is_val: bool
    revision: int
    draft: Document | None
    confirmed: Document | None


def _photo(row: tuple[Any, ...]) -> StoredPhoto:
    return StoredPhoto._make([*row[:-2], *(text and Document.model_validate_json(text) for text in row[-2:])])


_COLUMNS = ", ".join(StoredPhoto._fields)


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder, self.photo_folder, self._lock = folder, folder / "photos", threading.RLock()
        folder.mkdir(parents=True, exist_ok=True)
        try:
            self._database = sqlite3.connect(folder / DATABASE, isolation_level=None, check_same_thread=False)
            check_format_version(self.rows("PRAGMA user_version")[0][0], FORMAT_VERSION, folder / DATABASE)
            self._database.executescript(f"{_SCHEMA} PRAGMA user_version = {FORMAT_VERSION};")
        except sqlite3.DatabaseError as error:
            raise GroundingError(f"Cannot open {folder / DATABASE}: {error}.") from None

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def rows(self, query: str, *values: object) -> list[tuple[Any, ...]]:
        with self._lock:
            return self._database.execute(query, values).fetchall()

    @contextmanager
    def change(self, labels: bool = False) -> Iterator[None]:
        """All of it is stored, or none. With `labels`, the label files and the model are then out of date."""
        with self._lock:
            is_outermost = not self._database.in_transaction
            try:
                if is_outermost:
                    self.rows("BEGIN IMMEDIATE")
                yield
                if labels:
                    self.note("version", self.version + 1)
                if is_outermost:
                    self._database.commit()
            except sqlite3.OperationalError as error:
                raise UnwritableError(f"Cannot write {self.folder / DATABASE}: {error}.") from None
            finally:
                if is_outermost:
                    self._database.rollback()

    def fact(self, key: str, default: Any = None) -> Any:
        return next(
            (json.loads(value) for (value,) in self.rows("SELECT value FROM facts WHERE key = ?", key)), default
        )

    def note(self, key: str, value: object) -> None:
        with self.change():
            self.rows("REPLACE INTO facts VALUES (?, ?)", key, json.dumps(value))

    @property
    def version(self) -> int:
        """It rises whenever the confirmed labels change."""
        return self.fact("version", 0)

    def classes(self) -> list[Class]:
        return list(map(Class._make, self.rows("SELECT id, name, words FROM classes WHERE NOT removed ORDER BY id")))

    def add_class(self, name: str, words: str = "") -> int:
        """A class of that name, in any case, stays as it is. One that was removed comes back with its boxes."""
        check_typed(name := " ".join(name.split()), "A class's name")
        with self.change(labels=True):
            every = self.rows("SELECT id, name FROM classes ORDER BY removed, id DESC")
            if (number := next((own for own, other in every if other.casefold() == name.casefold()), None)) is None:
                self.rows("INSERT INTO classes (name, words) VALUES (?, ?)", name, words.strip())
                ((number,),) = self.rows("SELECT last_insert_rowid()")
            self.rows("UPDATE classes SET removed = 0 WHERE id = ?", number)
            self.restate()
        return number

    def rename_class(self, number: int, name: str, words: str = "") -> None:
        check_typed(name := " ".join(name.split()), "A class's name")
        with self.change(labels=True):
            if any(one.name.casefold() == name.casefold() and one.id != number for one in self.classes()):
                raise GroundingError(f"There is already a class called {name!r}.")
            self.rows("UPDATE classes SET name = ?, words = ? WHERE id = ?", name, words.strip(), number)

    def remove_class(self, number: int) -> None:
        with self.change(labels=True):
            self.rows("UPDATE classes SET removed = 1 WHERE id = ?", number)
            self.restate()

    def restate(self, photo: int | None = None) -> None:
        """A photo is done if it is confirmed as it stands, for every class. By default this covers all photos."""
        self.rows(
            f"""UPDATE photos SET state = CASE WHEN draft IS NULL AND confirmed IS NOT NULL AND NOT EXISTS (
                SELECT 1 FROM classes
                WHERE NOT removed AND id NOT IN (SELECT value FROM json_each(confirmed, '$.classes'))
            ) THEN 'done' ELSE 'left' END WHERE state != 'removed' AND {"? IS NULL" if photo is None else "id = ?"}""",
            photo,
        )

    def photo(self, number: int) -> StoredPhoto:
        for row in self.rows(f"SELECT {_COLUMNS} FROM photos WHERE id = ? AND state != 'removed'", number):
            return _photo(row)
        raise GroundingError("That photo is no longer in the project.")

    def path(self, photo: StoredPhoto) -> Path:
        return self.photo_folder / photo.name

    def counts(self) -> dict[str, int]:
        query = "SELECT count(*) FROM photos WHERE state = ?"
        return {state: self.rows(query, state)[0][0] for state in ("left", "done")}

    def listed(self, state: str, count: int, start: int = 0) -> list[StoredPhoto]:
        """Those that are left, with the least certain first; or those that are done, with the latest first."""
        order = "doubt DESC, id" if state == "left" else "confirmed_at DESC"
        query = f"SELECT {_COLUMNS} FROM photos WHERE state = ? ORDER BY {order} LIMIT ? OFFSET ?"
        return list(map(_photo, self.rows(query, state, count, start)))

    def confirmed(self, latest: int = -1) -> list[StoredPhoto]:
        """All that have been confirmed, or the `latest` few, in the order in which they were added."""
        query = f"SELECT {_COLUMNS} FROM photos WHERE confirmed IS NOT NULL AND state != 'removed'"
        return sorted(
            map(_photo, self.rows(f"{query} ORDER BY confirmed_at DESC LIMIT ?", latest)), key=lambda one: one.id
        )

    def save(
        self, number: int, document: Document, confirm: bool, revision: int | None = None, writer: str = ""
    ) -> int:
        """Give the new revision. A `writer` that has not seen another's `revision` is refused."""
        with self.change(labels=confirm):
            photo, text = self.photo(number), document.model_dump_json()
            ((last_writer,),) = self.rows("SELECT writer FROM photos WHERE id = ?", number)
            # A writer may send a change again, if the answer to it was lost.
            if revision not in (None, photo.revision) and last_writer != writer:
                raise StaleError(f"{photo.name} has been changed in another tab.")
            draft = None if confirm or document == photo.confirmed else text
            self.rows(
                "UPDATE photos SET draft = ?, revision = revision + 1, writer = ? WHERE id = ?", draft, writer, number
            )
            if confirm:
                self.note("confirmed", count := self.fact("confirmed", 0) + (photo.confirmed is None))
                query = "UPDATE photos SET confirmed = ?, confirmed_at = ?, is_val = coalesce(is_val, ?) WHERE id = ?"
                self.rows(query, text, self.version, count % _VAL_EVERY == 2, number)
            self.restate(number)
        return photo.revision + 1

    def set_doubt(self, number: int, doubt: float) -> None:
        with self.change():
            self.rows("UPDATE photos SET doubt = ? WHERE id = ?", doubt, number)

    def remove_photo(self, number: int) -> None:
        """Its file and its boxes are kept, and come back if the same photo is added again."""
        with self.change(labels=True):
            self.rows("UPDATE photos SET state = 'removed' WHERE id = ?", number)
