"""The default store: one SQLite file.

Write-ahead logging makes a commit survive the death of the process, and lets lookups go on while
something else writes. Each call borrows a connection of its own, so threads never queue here, and a
connection that fails is closed, so a later call sees a file that has been mended or replaced.
Nothing is written to a file before it is known to be hstar's, in a format that this version reads.
"""

import os
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import orjson

from hstar.store.base import SECONDS_PER_HOUR, Retention, Store, StoreError, refuse_newer
from hstar.store.rows import FormatError, LedgerRow, decode_row, encode_row, encoded_fields

APPLICATION_ID = int.from_bytes(b"hstr")
LOCK_WAIT_MS = 1000
LOCK_POLL_SECONDS = 0.01
PAGE_CACHE_KIB = 512
EXPIRY_BATCH = 5000
"""Ledger rows deleted in one transaction: few enough that a new plan does not wait long for the lock."""

Migration = Sequence[str]

MIGRATIONS: Sequence[Migration] = (
    (
        f"PRAGMA application_id = {APPLICATION_ID}",
        """CREATE TABLE plans (
            key TEXT NOT NULL, generation INTEGER NOT NULL, used REAL NOT NULL, plan BLOB NOT NULL,
            PRIMARY KEY (key, generation))""",
        "CREATE TABLE profiles (key TEXT PRIMARY KEY, profile BLOB NOT NULL)",
        "CREATE TABLE ledger (time REAL NOT NULL, turn TEXT NOT NULL)",
        "CREATE INDEX ledger_by_time ON ledger (time)",
    ),
)
"""Entry n takes a file from format n to format n + 1. Append; never edit one that has been released."""

_FIND_PLANS = """
    SELECT plans.key, plan, used FROM json_each(?) AS wanted CROSS JOIN plans ON plans.key = wanted.value
    ORDER BY wanted.key, generation"""
_RENEW_PLANS = "UPDATE plans SET used = ? WHERE key = ?"
_NEXT_ROW = "SELECT min(time) FROM ledger WHERE time >= ?"
_COUNT_ROWS = "SELECT count(*) FROM ledger WHERE time >= ? AND time < ?"
_EXPIRE_ROWS = "DELETE FROM ledger WHERE rowid IN (SELECT rowid FROM ledger WHERE time < ? LIMIT ?)"

_ADVICE = {
    "SQLITE_BUSY": "Another process is holding it",
    "SQLITE_FULL": "Free some space, or lower ledger_days",
    "SQLITE_READONLY": "Make it and its folder writable, or choose another state_dir",
    "SQLITE_CANTOPEN": "Make it and its folder writable, or choose another state_dir",
    "SQLITE_CORRUPT": "It is corrupt: move it aside to start afresh",
    "SQLITE_NOTADB": "It is corrupt: move it aside to start afresh",
    "SQLITE_IOERR": "Check that its disk is healthy and has space",
}


class SqliteStore(Store):
    def __init__(
        self, path: Path, retention: Retention, migrations: Sequence[Migration] = MIGRATIONS
    ) -> None:
        self._path, self._bell = path, f"{path}-steered"
        self._retention = retention
        self._migrations = migrations
        self._idle: deque[sqlite3.Connection] = deque()
        self._creating = threading.Lock()

    def find_plans(self, keys: Sequence[bytes]) -> dict[bytes, list[bytes]]:
        wanted = orjson.dumps([key.hex() for key in dict.fromkeys(keys)]).decode()
        with self._reading() as db:
            matches = db.execute(_FIND_PLANS, (wanted,)).fetchall()
        found: dict[bytes, list[bytes]] = {}
        for key, plan, _ in matches:
            found.setdefault(bytes.fromhex(key), []).append(plan)
        if matches:
            key, _, used = matches[-1]
            if time.time() - used > self._retention.renewal_seconds:
                self._renew(key)
        return found

    def add_plan(self, key: bytes, generation: int, plan: bytes) -> bytes:
        now, name = time.time(), key.hex()
        with self._writing() as db:
            db.execute("INSERT OR IGNORE INTO plans VALUES (?, ?, ?, ?)", (name, generation, now, plan))
            db.execute(_RENEW_PLANS, (now, name))  # the generations of a key expire together
            query = "SELECT plan FROM plans WHERE key = ? AND generation = ?"
            stored: bytes = db.execute(query, (name, generation)).fetchone()[0]
        return stored

    def set_notes(self, notes: Mapping[bytes, bytes]) -> None:
        rows = [(key.hex(), time.time(), note) for key, note in notes.items()]
        with self._writing() as db:
            db.executemany("INSERT OR REPLACE INTO plans VALUES (?, 0, ?, ?)", rows)

    def ring(self) -> None:
        """The bell is a file that grows by a byte, since its size is far quicker to get than any query."""
        with self._reading(), open(self._bell, "ab", opener=partial(os.open, mode=0o600)) as bell:
            bell.write(b".")

    def rings(self) -> int:
        try:
            return os.stat(self._bell).st_size  # noqa: PTH116
        except OSError:
            return 0

    def profiles(self) -> dict[str, bytes]:
        with self._reading() as db:
            return dict(db.execute("SELECT key, profile FROM profiles"))

    def update_profile(self, key: str, change: Callable[[bytes | None], bytes]) -> bytes:
        with self._writing() as db:
            stored = db.execute("SELECT profile FROM profiles WHERE key = ?", (key,)).fetchone()
            changed = change(stored[0] if stored else None)
            db.execute("INSERT OR REPLACE INTO profiles VALUES (?, ?)", (key, changed))
        return changed

    def delete_profile(self, key: str) -> None:
        with self._writing() as db:
            db.execute("DELETE FROM profiles WHERE key = ?", (key,))

    def add_rows(self, rows: Sequence[LedgerRow]) -> None:
        encoded = [(row.time, encode_row(row).decode()) for row in rows]
        with self._writing() as db:
            db.executemany("INSERT INTO ledger (time, turn) VALUES (?, ?)", encoded)

    def rows(self, since: float = 0, until: float | None = None) -> Iterator[LedgerRow]:
        query = "SELECT turn FROM ledger WHERE time >= ? AND time < ? ORDER BY time, rowid"
        with self._reading() as db:
            for (turn,) in db.execute(query, (since, float("inf") if until is None else until)):
                yield decode_row(turn)

    def latest_rows(self, limit: int, since: float = 0, **having: str) -> list[LedgerRow]:
        fields = [field.decode() for field in encoded_fields(having)]
        where = "time >= ?" + " AND instr(turn, ?)" * len(fields)
        query = f"SELECT turn FROM ledger WHERE {where} ORDER BY time DESC, rowid DESC LIMIT ?"
        with self._reading() as db:
            newest = db.execute(query, (since, *fields, limit))
            return [decode_row(turn) for (turn,) in reversed(newest.fetchall())]

    def rows_by_hour(self) -> dict[int, int]:
        """Along the index, since GROUP BY would sort every row."""
        counts, end = {}, 0
        with self._reading() as db:
            while (first := db.execute(_NEXT_ROW, (end,)).fetchone()[0]) is not None:
                start = int(first // SECONDS_PER_HOUR) * SECONDS_PER_HOUR
                end = start + SECONDS_PER_HOUR
                counts[start] = db.execute(_COUNT_ROWS, (start, end)).fetchone()[0]
        return counts

    def _last_turn(self, before: float) -> float | None:
        query = "SELECT max(time) FROM ledger WHERE time < ?"
        with self._reading() as db:
            last: float | None = db.execute(query, (before,)).fetchone()[0]
        return last

    def _expire(self, now: float) -> None:
        with self._writing() as db:
            db.execute("DELETE FROM plans WHERE used < ?", (now - self._retention.plan_seconds,))
        oldest, deleted = now - self._retention.ledger_seconds, EXPIRY_BATCH
        while deleted == EXPIRY_BATCH:
            with self._writing() as db:
                deleted = db.execute(_EXPIRE_ROWS, (oldest, EXPIRY_BATCH)).rowcount

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _renew(self, key: str) -> None:
        """A store that cannot be written to still gives up its plans, and without a wait."""
        with suppress(StoreError), self._reading() as db:
            db.execute("PRAGMA busy_timeout = 0")
            db.execute(_RENEW_PLANS, (time.time(), key))
            db.execute(f"PRAGMA busy_timeout = {LOCK_WAIT_MS}")

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        try:
            db = self._borrow()
            try:
                if self._format_of(db) < len(self._migrations):
                    self._migrate(db)
                yield db
            except BaseException:
                db.close()  # which rolls back
                raise
            self._idle.append(db)
        except (sqlite3.Error, OSError, FormatError) as error:
            raise StoreError(f"Cannot use the store {self._path}: {_explain(error)}.") from error

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._reading() as db:
            db.execute("BEGIN IMMEDIATE")
            self._format_of(db)  # a newer hstar may have migrated it during the wait for the lock
            yield db
            db.execute("COMMIT")

    def _borrow(self) -> sqlite3.Connection:
        with suppress(IndexError):
            return self._idle.pop()
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Closing a file drops all of this process's locks on it, so no thread may connect meanwhile.
        with self._creating, suppress(FileExistsError):
            self._path.touch(mode=0o600, exist_ok=False)  # SQLite gives its side files the same mode
        db = sqlite3.connect(self._path, LOCK_WAIT_MS / 1000, isolation_level=None, check_same_thread=False)
        try:
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute(f"PRAGMA cache_size = -{PAGE_CACHE_KIB}")
            self._check_owner(db)
        except BaseException:
            db.close()
            raise
        return db

    @staticmethod
    def _check_owner(db: sqlite3.Connection) -> None:
        query = "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
        owner, tables = db.execute(query).fetchone()
        if owner != APPLICATION_ID and (owner or tables):
            raise FormatError("it is another program's database. Choose another state_dir")

    def _format_of(self, db: sqlite3.Connection) -> int:
        found: int = db.execute("PRAGMA user_version").fetchone()[0]
        refuse_newer(found, len(self._migrations))
        return found

    def _migrate(self, db: sqlite3.Connection) -> None:
        """All the steps or none. The format is read again under the lock, as another process may be first."""
        _use_write_ahead_log(db)
        db.execute("BEGIN IMMEDIATE")
        for migration in self._migrations[self._format_of(db) :]:
            for statement in migration:
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {len(self._migrations)}")
        db.execute("COMMIT")


def _use_write_ahead_log(db: sqlite3.Connection) -> None:
    """Unlike other statements, this one fails at once when two connections race, so it waits here."""
    deadline = time.monotonic() + LOCK_WAIT_MS / 1000
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(LOCK_POLL_SECONDS)


def _explain(error: Exception) -> str:
    name = getattr(error, "sqlite_errorname", "")
    advice = [text for family, text in _ADVICE.items() if name.startswith(family)]
    return ". ".join([str(error), *advice])
