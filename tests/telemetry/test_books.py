"""The hourly sums against one sum of every row."""

import asyncio
import random
import sqlite3
from contextlib import closing

import pytest

from hstar.settings import Settings
from hstar.store.async_store import AsyncStore
from hstar.store.factory import open_store
from hstar.store.ledger import Ledger
from hstar.telemetry import books
from hstar.telemetry.tally import Sheet
from tests.support.ledger import row


@pytest.fixture
def store(tmp_path):
    with closing(open_store(Settings(state_dir=tmp_path))) as store:
        yield store


@pytest.fixture
def opened(store):
    """The books, and a function that reads them."""
    threaded = AsyncStore(store, lambda: None)
    kept = books.Books(threaded, Ledger(threaded), lambda _, work: asyncio.create_task(work))
    with asyncio.Runner() as runner:
        yield kept, lambda: runner.run(kept.sheet_of("dev"))
    threaded.close()


def random_row(chance, run, time):
    return row(
        time=time,
        workspace=chance.choice(["dev", "dev", "other"]),
        run=run,
        outcome=chance.choice(["ok", "ok", "hangup", "refused"]),
        action=chance.choice(["pass", "reuse", "compact", "trim", "shadow"]),
        original_tokens=5000,
        input_tokens=chance.choice([None, chance.randrange(1, 5000)]),
        cache_read_tokens=chance.choice([None, 1]),
        instructions_dropped=chance.randrange(3),
        estimated_seconds_saved=chance.randrange(-5, 20),
        total_seconds=chance.randrange(9),
    )


def test_late_rows_and_expiry_leave_the_sums_exact(store, opened):
    chance, (_, read) = random.Random(0), opened
    for round_ in range(8):
        store.add_rows(
            [random_row(chance, str(chance.randrange(9)), chance.uniform(0, 20_000)) for _ in range(40)]
        )
        store._expire(90 * 86_400 + 1000 * round_)
        sheet, whole = read(), Sheet.of(each for each in store.rows() if each.workspace == "dev")
        assert sheet == whole
        assert list(sheet.runs) == list(whole.runs)


def test_old_runs_leave_the_list_whole_and_stay_in_the_totals(store, opened, monkeypatch):
    monkeypatch.setattr(books, "LISTED_RUNS", 5)
    chance = random.Random(0)
    store.add_rows([random_row(chance, str(turn // 7), 500 * turn) for turn in range(400)])
    sheet, whole = opened[1](), Sheet.of(each for each in store.rows() if each.workspace == "dev")
    assert 5 <= len(sheet.runs) <= 10
    assert list(sheet.runs.items()) == list(whole.runs.items())[-len(sheet.runs) :]
    assert sheet.tally == whole.tally
    assert (sheet.tokens_left_out, sheet.instructions_dropped) == (
        whole.tokens_left_out,
        whole.instructions_dropped,
    )


def test_a_corrupt_row_costs_only_its_hour(store, opened, tmp_path):
    store.add_rows([row(time=10), row(time=30), row(time=4000)])
    with closing(sqlite3.connect(tmp_path / "hstar.db")) as db, db:
        db.execute("INSERT INTO ledger VALUES (20, 'nonsense')")
    kept, read = opened
    assert (read().tally.totals.turns, kept.unread) == (2, 2)
