"""What every store must do."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from hashlib import sha256

import pytest

from hstar.store.base import SECONDS_PER_DAY
from hstar.store.rows import LONGEST_TEXT
from tests.support.ledger import row


def test_an_empty_store_has_nothing(connect):
    store = connect()
    store.add_rows([])
    store.delete_profile("absent")
    store.expire()
    assert store.find_plans([]) == store.find_plans([b"a"]) == store.profiles() == {}
    assert list(store.rows()) == store.latest_rows(5) == []


def test_plans_come_back_in_the_order_of_their_keys_and_generations(connect):
    for key, generation in [(b"z\x00", 10), (b"\xff", 0), (b"z\x00", 2), (b"unasked", 0)]:
        connect().add_plan(key, generation, b"\x00\xfe%d" % generation)
    found = connect().find_plans([b"\xff", b"absent", b"z\x00", b"z\x00"])
    assert list(found.items()) == [(b"\xff", [b"\x00\xfe0"]), (b"z\x00", [b"\x00\xfe2", b"\x00\xfe10"])]


def test_a_lookup_takes_a_key_for_every_message_of_the_longest_request(connect):
    keys = [sha256(b"%d" % n).digest() for n in range(50_000)]
    store = connect()
    store.add_plan(keys[-2], 0, b"plan")
    assert store.find_plans(keys) == {keys[-2]: [b"plan"]}


def test_replicas_that_race_on_a_new_store_agree_on_one_plan(connect):
    replicas = [connect() for _ in range(8)]
    with ThreadPoolExecutor(8) as threads:
        winners = set(threads.map(lambda n: replicas[n].add_plan(b"key", 0, b"plan %d" % n), range(8)))
    assert connect().find_plans([b"key"]) == {b"key": list(winners)}


def test_no_update_of_a_profile_is_lost_between_threads_and_replicas(connect):
    replicas = [connect(), connect()]

    def count(n):
        return int(replicas[n % 2].update_profile("p", lambda stored: b"%d" % (int(stored or 0) + 1)))

    with ThreadPoolExecutor(4) as threads:
        assert sorted(threads.map(count, range(100))) == list(range(1, 101))
    assert connect().profiles() == {"p": b"100"}


def test_a_change_that_raises_leaves_the_profile_alone(connect):
    store = connect()
    store.update_profile("p", lambda _: b"kept")
    with pytest.raises(ZeroDivisionError):
        store.update_profile("p", lambda _: 1 / 0)
    assert store.update_profile("p", lambda stored: stored + b"!") == b"kept!"


def test_deleting_one_profile_keeps_the_others(connect):
    store = connect()
    for key in ("é'; DROP TABLE profiles", "b"):
        store.update_profile(key, lambda _: b"x")
    store.delete_profile("b")
    assert store.profiles() == {"é'; DROP TABLE profiles": b"x"}


def test_a_row_keeps_unknown_apart_from_zero(connect):
    written = row(model_used="模型 'x'", input_tokens=0, output_tokens=None, estimated_seconds_saved=-1.25)
    connect().add_rows([written, written])
    assert list(connect().rows()) == [written, written]


def test_a_client_cannot_fill_the_ledger_with_a_long_name(connect):
    written = row(model_requested="m" * 100_000)
    connect().add_rows([written])
    assert connect().latest_rows(1) == [replace(written, model_requested="m" * LONGEST_TEXT)]


def test_rows_are_chosen_and_ordered_by_time(connect):
    store = connect()
    store.add_rows([row(time=moment) for moment in (30.5, 10.5, 40.5, 20.5)])
    assert [each.time for each in store.rows(20.5, 40.5)] == [20.5, 30.5]
    assert [each.time for each in store.latest_rows(3)] == [20.5, 30.5, 40.5]
    assert store.latest_rows(0) == []


def test_thousands_of_rows_with_equal_times_each_come_once(connect):
    store = connect()
    store.add_rows([row(time=1.0 + (n > 700) + (n > 3300), turn=n) for n in range(4100)])
    assert [each.turn for each in store.rows()] == list(range(4100))


def test_a_slow_reader_of_rows_does_not_hold_up_a_new_plan(connect):
    store = connect()
    store.add_rows([row(turn=1), row(turn=2), row(turn=3)])
    reader = store.rows()
    next(reader)
    assert store.add_plan(b"key", 0, b"plan") == b"plan"
    assert [each.turn for each in reader] == [2, 3]


def test_old_rows_expire(connect):
    store = connect(ledger_days=1)
    store.add_rows([row(time=time.time() - 1.1 * SECONDS_PER_DAY)] * 6000 + [row(turn=7)])
    store.expire()
    assert [each.turn for each in store.rows()] == [7]


def test_only_the_plans_in_use_outlive_their_lifetime(connect):
    store = connect(plan_days=1.5 / SECONDS_PER_DAY)
    for key, generation in [(b"superseded", 0), (b"latest", 0), (b"latest", 1)]:
        store.add_plan(key, generation, b"plan")
    for _ in range(16):
        time.sleep(0.1)
        store.find_plans([b"superseded", b"latest", b"absent"])
    store.expire()
    assert store.find_plans([b"superseded", b"latest"]) == {b"latest": [b"plan", b"plan"]}


def test_after_a_long_silence_expiry_waits_until_the_clock_has_held_for_a_day(connect):
    store, now = connect(ledger_days=30), time.time()
    store.add_rows([row(time=now - days * SECONDS_PER_DAY, turn=days) for days in (400, 365, 0)])
    store.expire()
    assert [each.turn for each in store.rows()] == [365, 0]
    store.add_rows([row(time=now - 2 * SECONDS_PER_DAY, turn=2)])
    store.expire()
    assert [each.turn for each in store.rows()] == [2, 0]


def test_a_trusted_clock_expires_rows_however_long_the_silence(connect):
    store = connect(ledger_days=30)
    store.add_rows([row(time=time.time() - 365 * SECONDS_PER_DAY)])
    store.expire(trust_clock=True)
    assert list(store.rows()) == []


def test_a_note_is_replaced(connect):
    connect().set_notes({b"a": b"1", b"b": b"2"})
    connect().set_notes({b"a": b"3"})
    assert connect().find_plans([b"a", b"b"]) == {b"a": [b"3"], b"b": [b"2"]}


def test_the_latest_rows_of_one_workspace_are_found_behind_any_number_of_others(connect):
    name, now = 'dé"v', time.time()
    mine = [row(workspace=name, run=run, time=now - 10 + n) for n, run in enumerate("aba")]
    posing = row(workspace=f"{name}2", model_used=f'","workspace":"{name}', time=now)
    store = connect()
    store.add_rows([*mine, *[posing] * 2500])
    assert store.latest_rows(2, workspace=name) == mine[1:]
    assert store.latest_rows(9, workspace=name, run="a") == mine[::2]
    assert store.latest_rows(9, since=now - 8.5, workspace=name) == mine[2:]


def test_rows_are_counted_by_the_hour(connect):
    store, start = connect(), 1_800_000_000
    assert store.rows_by_hour() == {}
    store.add_rows([row(time=start + offset) for offset in (0, 3599.999, 3600, 36_000.5)])
    assert store.rows_by_hour() == {start: 2, start + 3600: 1, start + 36_000: 1}
