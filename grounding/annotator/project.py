"""The page's folder. Each change is a transaction on its database, and the label files follow from that."""

import json
import sqlite3
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from grounding.annotator.documents import Document, Kept, Mark
from grounding.errors import GroundingError, check_format_version
from grounding.text.marks import check_typed

# `migration` reads the earlier versions.
FORMAT_VERSION = 4
DATABASE = "project.sqlite"
_VAL_EVERY = 5
SCHEMA = (
    """CREATE TABLE IF NOT EXISTS classes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, words TEXT NOT NULL, removed INTEGER NOT NULL DEFAULT 0,
    yolo INTEGER NOT NULL, coco INTEGER NOT NULL  -- its numbers in label files, which never change
    )""",
    """CREATE TABLE IF NOT EXISTS photos (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest TEXT NOT NULL UNIQUE,
    name TEXT UNIQUE,                    -- its path under photos/, or NULL if its file is gone
    stamp TEXT,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT 'left',  -- left, done or removed
    doubt REAL NOT NULL DEFAULT -1,      -- the model's, or -1 if it has not looked
    is_val INTEGER,                      -- decided when it is first confirmed
    split TEXT,                          -- that of the set that it was imported from, which overrules is_val
    kept TEXT NOT NULL DEFAULT '[]',
    revision INTEGER NOT NULL DEFAULT 0,
    writer TEXT,
    edited INTEGER NOT NULL DEFAULT 0,   -- since it was last confirmed
    confirmed_at INTEGER,
    draft TEXT,
    confirmed TEXT
    )""",
    "CREATE INDEX IF NOT EXISTS by_doubt ON photos (state, doubt DESC, id)",
    "CREATE INDEX IF NOT EXISTS by_time ON photos (state, confirmed_at)",
    "CREATE INDEX IF NOT EXISTS by_state ON photos (state, id)",
    "CREATE INDEX IF NOT EXISTS by_any_case ON photos (name COLLATE NOCASE)",
    "CREATE TABLE IF NOT EXISTS facts (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
)
_KEPT = TypeAdapter(list[Kept])


class StaleError(GroundingError):
    pass


class RemovedError(GroundingError):
    pass


class UnwritableError(GroundingError):
    pass


class Class(NamedTuple):
    id: int
    name: str
    words: str
    yolo: int
    coco: int


class StoredPhoto(NamedTuple):
    """`draft` is the photo as it stands, where that is not all confirmed. Only `confirmed` is exported or learnt."""

    id: int
    digest: str
    name: str
    width: int
    height: int
    state: str
    is_val: bool
    split: str | None
    revision: int
    edited: bool
    kept: list[Kept]
    draft: Document | None
    confirmed: Document | None

    @property
    def confirmed_boxes(self) -> list[Mark]:
        return self.confirmed.boxes if self.confirmed else []

    @property
    def side(self) -> str:
        return self.split or ("val" if self.is_val else "train")


def _photo(row: tuple[Any, ...]) -> StoredPhoto:
    documents = (text and Document.model_validate_json(text) for text in row[-2:])
    return StoredPhoto._make([*row[:-3], _KEPT.validate_json(row[-3]), *documents])


_COLUMNS = ", ".join(StoredPhoto._fields)


class Project:
    """`upgrade` brings a database of an earlier version up to this one."""

    def __init__(self, folder: Path, upgrade: Callable[["Project", int], None] = lambda *_: None) -> None:
        self.folder, self.photo_folder, self._lock = folder, folder / "photos", threading.RLock()
        folder.mkdir(parents=True, exist_ok=True)
        try:
            self._database = sqlite3.connect(folder / DATABASE, isolation_level=None, check_same_thread=False)
            check_format_version(version := self.rows("PRAGMA user_version")[0][0], FORMAT_VERSION, folder / DATABASE)
            if version < FORMAT_VERSION:
                with self.change():
                    upgrade(self, version) if version else list(map(self.rows, SCHEMA))
                    self.rows(f"PRAGMA user_version = {FORMAT_VERSION}")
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

    def classes(self, removed: bool = False) -> list[Class]:
        query = f"SELECT {', '.join(Class._fields)} FROM classes WHERE NOT removed OR ? ORDER BY id"
        return list(map(Class._make, self.rows(query, removed)))

    def add_class(self, name: str, words: str = "", numbers: Mapping[str, int] = {}, exact: bool = False) -> int:
        """A class of that name, in any case, stays as it is. One that was removed comes back with its boxes.

        Args:
            numbers: its "yolo" and "coco" numbers, which it gets if they are free.
            exact: a name in another case is another class.
        """
        check_typed(name := " ".join(name.split()), "A class's name")
        with self.change(labels=True):
            every = self.rows("SELECT id, name FROM classes ORDER BY name = ? DESC, removed, id DESC", name)
            same = (own for own, other in every if other == name or (other.casefold() == name.casefold() and not exact))
            if (number := next(same, None)) is None:
                free = [
                    self._free_number(column, numbers.get(column), first)
                    for column, first in (("yolo", 0), ("coco", 1))
                ]
                self.rows(
                    "INSERT INTO classes (name, words, yolo, coco) VALUES (?, ?, ?, ?)", name, words.strip(), *free
                )
                ((number,),) = self.rows("SELECT last_insert_rowid()")
            self.remove_class(number, removed=False)
        return number

    def _free_number(self, column: str, wanted: int | None, first: int) -> int:
        taken = {number for (number,) in self.rows(f"SELECT {column} FROM classes")}
        return max(taken, default=first - 1) + 1 if wanted is None or wanted in taken else wanted

    def rename_class(self, number: int, name: str, words: str = "") -> None:
        check_typed(name := " ".join(name.split()), "A class's name")
        with self.change(labels=True):
            names = {one.id: one.name for one in self.classes()}
            if names.pop(number, None) != name and name.casefold() in map(str.casefold, names.values()):
                raise GroundingError(f"There is already a class called {name!r}.")
            self.rows("UPDATE classes SET name = ?, words = ? WHERE id = ?", name, words.strip(), number)

    def remove_class(self, number: int, removed: bool = True) -> None:
        with self.change(labels=True):
            self.rows("UPDATE classes SET removed = ? WHERE id = ?", removed, number)
            self.restate()

    def declare_absent(self, classes: Sequence[int]) -> list[tuple[int, int]]:
        """Take the confirmed photos that nobody checked for these classes to have none. Give each (photo, class)."""
        with self.change():
            photos = [(photo.id, photo.confirmed.classes) for photo in self.confirmed() if photo.confirmed]
            pairs = [(photo, one) for photo, own in photos for one in classes if one not in own]
            self._set_checked(pairs, True)
            joining = set(classes) - set(self.fact("exported classes", []))
            self.note("declared absent", [*joining.union(self.fact("declared absent", []))])
        return pairs

    def undo_absent(self, pairs: Sequence[tuple[int, int]]) -> None:
        """A class that joined the exports by that answer leaves them again, or it would take these photos out."""
        with self.change():
            self._set_checked(pairs, False)
            leaving = {label for _, label in pairs}.intersection(self.fact("declared absent", []))
            for key in ("exported classes", "declared absent"):
                self.note(key, [one for one in self.fact(key, []) if one not in leaving])

    def _set_checked(self, pairs: Sequence[tuple[int, int]], is_checked: bool) -> None:
        with self.change(labels=True):
            for number, label in pairs:
                if document := self.photo(number).confirmed:
                    document.classes = [one for one in document.classes if one != label] + [label] * is_checked
                    self.rows("UPDATE photos SET confirmed = ? WHERE id = ?", document.model_dump_json(), number)
            self.restate()

    def restate(self, photo: int | None = None) -> None:
        """A photo is done if it is confirmed as it stands, for every class. By default this covers all photos."""
        self.rows(
            f"""UPDATE photos SET state = CASE WHEN NOT edited AND confirmed IS NOT NULL AND NOT EXISTS (
                SELECT 1 FROM classes
                WHERE NOT removed AND id NOT IN (SELECT value FROM json_each(confirmed, '$.classes'))
            ) THEN 'done' ELSE 'left' END WHERE state != 'removed' AND {"? IS NULL" if photo is None else "id = ?"}""",
            photo,
        )

    def photo(self, number: int) -> StoredPhoto:
        for row in self.rows(f"SELECT {_COLUMNS} FROM photos WHERE id = ? AND state != 'removed'", number):
            return _photo(row)
        raise RemovedError("That photo has been removed from the project.")

    def path(self, photo: StoredPhoto) -> Path:
        return self.photo_folder / photo.name

    def counts(self) -> dict[str, int]:
        query = "SELECT count(*) FROM photos WHERE state = ?"
        return {state: self.rows(query, state)[0][0] for state in ("left", "done")}

    def listed(self, state: str, count: int, start: int = 0) -> list[StoredPhoto]:
        """Those that are left, with the least certain first; or those that are done, as they were added."""
        order = "doubt DESC, id" if state == "left" else "id"
        query = f"SELECT {_COLUMNS} FROM photos WHERE state = ? ORDER BY {order} LIMIT ? OFFSET ?"
        return list(map(_photo, self.rows(query, state, count, start)))

    def done_beside(self, number: int, is_after: bool) -> tuple[int, int] | None:
        """The id of the next photo that is done, or of the previous one, and its place among those."""
        nearest = "min(id) FROM photos WHERE id > ?" if is_after else "max(id) FROM photos WHERE id < ?"
        ((found,),) = self.rows(f"SELECT {nearest} AND state = 'done'", number)
        return found and (found, self.rows("SELECT count(*) FROM photos WHERE state = 'done' AND id < ?", found)[0][0])

    def confirmed(self, to_learn: int | None = None) -> list[StoredPhoto]:
        """In the order in which they were added. `to_learn` takes the latest few, and none of a set's val or test."""
        query = f"SELECT {_COLUMNS} FROM photos WHERE confirmed IS NOT NULL AND state != 'removed'"
        query += " AND coalesce(split, 'train') = 'train'" * bool(to_learn)
        rows = self.rows(f"{query} ORDER BY confirmed_at DESC LIMIT ?", to_learn or -1)
        return sorted(map(_photo, rows), key=lambda one: one.id)

    def save(
        self,
        number: int,
        document: Document,
        confirm: bool,
        revision: int | None = None,
        writer: str = "",
        seen: Collection[str] | None = None,
    ) -> int:
        """Give the new revision. A `writer` that has not seen another's `revision` is refused.

        Args:
            seen: the captions to confirm; by default, all. The others stay drafts.
        """
        with self.change(labels=confirm):
            photo = self.photo(number)
            ((last_writer,),) = self.rows("SELECT writer FROM photos WHERE id = ?", number)
            # A writer may send a change again, if the answer to it was lost.
            if revision not in (None, photo.revision) and last_writer != writer:
                raise StaleError(f"{photo.name} has been changed in another tab.")
            confirmed = document.confirmed_over(photo.confirmed, seen) if confirm else photo.confirmed
            document = document.model_copy(update={"suggested": {}}) if confirm else document
            draft = None if document == confirmed else document.model_dump_json()
            query = "UPDATE photos SET draft = ?, edited = ?, revision = revision + 1, writer = ? WHERE id = ?"
            self.rows(query, draft, bool(draft) and not confirm, writer, number)
            if confirm and confirmed:
                self.note("confirmed", count := self.fact("confirmed", 0) + (not photo.confirmed and not photo.split))
                query = "UPDATE photos SET confirmed = ?, confirmed_at = ?, is_val = coalesce(is_val, ?) WHERE id = ?"
                self.rows(query, confirmed.model_dump_json(), self.version, count % _VAL_EVERY == 2, number)
            self.restate(number)
        return photo.revision + 1

    def set_origin(self, number: int, split: str, kept: list[Kept]) -> None:
        self.rows("UPDATE photos SET split = ?, kept = ? WHERE id = ?", split, _KEPT.dump_json(kept).decode(), number)

    def set_doubt(self, number: int, doubt: float) -> None:
        with self.change():
            self.rows("UPDATE photos SET doubt = ? WHERE id = ?", doubt, number)

    def remove_photo(self, number: int, removed: bool = True) -> None:
        """Its file and its boxes are kept, and come back if the same photo is added again."""
        with self.change(labels=True):
            query = "UPDATE photos SET state = ? WHERE id = ? AND name NOT NULL"
            self.rows(query, "removed" if removed else "left", number)
            self.restate(number)
