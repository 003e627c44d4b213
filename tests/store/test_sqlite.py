"""The file under stress: each fault is named, loses nothing, and ends when its cause does."""

import signal
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from hstar.store.base import Retention, StoreError
from hstar.store.sqlite import MIGRATIONS, SqliteStore
from tests.support.ledger import row

RETENTION = Retention(plan_days=14, ledger_days=90)
PLANS = {b"key": [b"plan"]}


@pytest.fixture
def path(tmp_path):
    """A closed store with one plan in it."""
    path = tmp_path / "state" / "hstar.db"
    with closing(SqliteStore(path, RETENTION)) as store:
        store.add_plan(b"key", 0, b"plan")
    return path


@pytest.fixture
def store(path):
    with closing(SqliteStore(path, RETENTION)) as store:
        yield store


def sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def in_another_process(path, code):
    start = f"""
import os, pathlib, resource, signal
from hstar.store.base import Retention
from hstar.store.sqlite import SqliteStore
store = SqliteStore(pathlib.Path({path.name!r}), Retention(14, 90))
"""
    return subprocess.run(
        [sys.executable, "-c", start + code], cwd=path.parent, capture_output=True, text=True
    )


def assert_refused_and_untouched(store, path, message):
    before = path.read_bytes()
    for call in (
        lambda: store.find_plans([b"key"]),
        lambda: store.add_plan(b"other", 0, b"plan"),
        lambda: store.update_profile("p", lambda _: b"x"),
        lambda: store.add_rows([row()]),
        lambda: list(store.rows()),
        store.expire,
    ):
        with pytest.raises(StoreError, match=message) as raised:
            call()
        assert str(path) in str(raised.value)
    assert path.read_bytes() == before


def test_only_the_owner_can_read_the_state(store, path):
    store.add_rows([row()])
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in [path.parent, *path.parent.iterdir()]}
    assert modes == {"state": 0o700, "hstar.db": 0o600, "hstar.db-wal": 0o600, "hstar.db-shm": 0o600}


def test_a_plan_survives_sigkill(store, path):
    done = in_another_process(path, "store.add_plan(b'last', 0, b'words'); os.kill(os.getpid(), 9)")
    assert done.returncode == -signal.SIGKILL
    assert store.find_plans([b"last"]) == {b"last": [b"words"]}


def test_finding_a_plan_that_was_used_lately_writes_nothing(store, path):
    assert store.find_plans([b"key"]) == PLANS
    assert Path(f"{path}-wal").stat().st_size == 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"not a database\n" * 100,
        lambda data: data[:5000],
        lambda data: data[:100] + bytes(len(data)),
    ],
    ids=["text", "cut short", "zeroed"],
)
def test_a_corrupt_file_is_left_alone_until_it_is_moved_aside(store, path, damage):
    path.write_bytes(damage(path.read_bytes()))
    assert_refused_and_untouched(store, path, "corrupt: move it aside")
    path.rename(path.with_suffix(".bad"))
    assert store.add_plan(b"key", 0, b"fresh") == b"fresh"


def test_a_file_from_a_newer_version_is_left_alone(store, path):
    sql(path, "PRAGMA user_version = 99")
    assert_refused_and_untouched(store, path, "newer hstar .format 99")


def test_another_programs_database_is_left_alone(store, path):
    path.unlink()
    sql(path, "CREATE TABLE recipes (name)")
    assert_refused_and_untouched(store, path, "another program")


def test_a_state_dir_that_is_a_file_is_named(path):
    with pytest.raises(StoreError, match="File exists"):
        SqliteStore(path / "hstar.db", RETENTION).profiles()


def test_a_corrupt_row_is_reported(store, path):
    sql(path, "INSERT INTO ledger VALUES (1, '[1')")
    with pytest.raises(StoreError, match="ledger row is corrupt"):
        store.latest_rows(1)


def test_a_row_with_a_field_from_a_later_release_is_read(store, path):
    sql(
        path, """INSERT INTO ledger VALUES (1, '{"time": 1, "tenant": "t", "workspace": "w", "joules": 3}')"""
    )
    assert [each.workspace for each in store.rows()] == ["w"]


def test_a_locked_file_gives_up_its_plans_and_takes_new_ones_once_it_is_free(store, path):
    sql(path, "UPDATE plans SET used = used - 86400")  # due for renewal, which is a write
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert store.find_plans([b"key"]) == PLANS
        with pytest.raises(StoreError, match=r"locked\. Another process"):
            store.add_plan(b"new", 0, b"plan")
    assert store.add_plan(b"new", 0, b"plan") == b"plan"


def test_a_file_that_cannot_grow_keeps_what_it_has(store, path):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))\n"
    done = in_another_process(path, limit + "store.add_plan(b'big', 0, bytes(200_000))")
    assert "StoreError" in done.stderr
    assert "space" in done.stderr
    assert store.find_plans([b"key", b"big"]) == PLANS


def test_a_full_file_says_what_to_do(path):
    capped = (*MIGRATIONS, ["PRAGMA max_page_count = 20"])  # the error of a full disk, for one connection
    with closing(SqliteStore(path, RETENTION, capped)) as store:
        with pytest.raises(StoreError, match=r"disk is full\. Free some space"):
            store.add_plan(b"big", 0, bytes(200_000))
        assert store.find_plans([b"key", b"big"]) == PLANS


def test_a_read_only_file_is_named(path):
    before = path.read_bytes()
    # Root ignores file modes, so the file is also marked as read-only in its own header.
    read_only = before[:18] + b"\x03" + before[19:]
    path.write_bytes(read_only)
    path.chmod(0o400)
    with closing(SqliteStore(path, RETENTION)) as store:
        with pytest.raises(StoreError, match=r"readonly database\. Make it and its folder writable"):
            store.add_plan(b"new", 0, b"plan")
        assert store.find_plans([b"key"]) == PLANS
    assert path.read_bytes() == read_only


def test_a_migration_keeps_the_data_and_shuts_out_a_running_older_version(store, path):
    assert store.find_plans([b"key"]) == PLANS
    migrations = (*MIGRATIONS, ["UPDATE plans SET plan = CAST(plan || ' v2' AS BLOB)"])
    for _ in range(2):
        with closing(SqliteStore(path, RETENTION, migrations)) as newer:
            assert newer.find_plans([b"key"]) == {b"key": [b"plan v2"]}
    with pytest.raises(StoreError, match="newer hstar"):
        store.add_rows([row()])


def test_a_migration_that_fails_changes_nothing(store, path):
    broken = (*MIGRATIONS, ["DELETE FROM plans"], ["ALTER TABLE absent ADD x"])
    with pytest.raises(StoreError, match="no such table"):
        SqliteStore(path, RETENTION, broken).profiles()
    assert store.find_plans([b"key"]) == PLANS
