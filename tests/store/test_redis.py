"""Redis under stress: each fault is named, loses nothing, and ends when its cause does."""

import signal
from contextlib import closing

import pytest

from hstar.store.base import Retention, StoreError
from hstar.store.redis import FORMAT, MIGRATIONS, PROFILES, RedisStore
from tests.support.ledger import row
from tests.support.redis_server import PASSWORD

pytestmark = pytest.mark.real

RETENTION = Retention(plan_days=14, ledger_days=90)
PLANS = {b"key": [b"plan"]}


@pytest.fixture
def store(redis):
    with closing(RedisStore(redis.url, RETENTION)) as store:
        store.add_plan(b"key", 0, b"plan")
        yield store


def test_a_server_that_is_down_is_named_without_its_password_and_used_when_it_is_back(store, redis):
    redis.stop()
    with pytest.raises(StoreError, match=f"127.0.0.1:{redis.port}") as raised:
        store.find_plans([b"key"])
    assert PASSWORD not in str(raised.value)
    redis.start()
    assert store.add_plan(b"key", 0, b"fresh") == b"fresh"
    assert redis.client.get(FORMAT) == b"1"


def test_a_restart_between_calls_goes_unnoticed(store, redis):
    redis.stop()
    redis.start()
    assert store.add_plan(b"key", 0, b"fresh") == b"fresh"


def test_a_server_that_stalls_times_out(store, redis):
    redis.process.send_signal(signal.SIGSTOP)
    with pytest.raises(StoreError, match="Timeout"):
        store.profiles()
    redis.process.send_signal(signal.SIGCONT)
    assert store.find_plans([b"key"]) == PLANS


def test_a_wrong_password_is_not_repeated(redis):
    with pytest.raises(StoreError, match="password") as raised:
        RedisStore(redis.url.replace(PASSWORD, "hunter2"), RETENTION).profiles()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("setting", "cause"), [("maxmemory", "memory"), ("min-replicas-to-write", "replicas")]
)
def test_a_server_that_refuses_writes_still_gives_up_its_plans(store, redis, setting, cause):
    redis.client.expire(b"hstar:plans:" + b"key".hex().encode(), 1000)  # due for renewal, which is a write
    redis.client.config_set(setting, 1)
    with pytest.raises(StoreError, match=cause) as raised:
        store.add_plan(b"new", 0, b"a summary")
    assert "a summary" not in str(raised.value)
    assert store.find_plans([b"key", b"new"]) == PLANS


def test_finding_a_plan_that_was_used_lately_writes_nothing(store, redis):
    changes = redis.client.info("persistence")["rdb_changes_since_last_save"]
    assert store.find_plans([b"key"]) == PLANS
    assert redis.client.info("persistence")["rdb_changes_since_last_save"] == changes


@pytest.mark.parametrize(("marker", "message"), [(b"99", "newer hstar"), (b"junk", "corrupt")])
def test_a_format_that_is_not_understood_is_left_alone(store, redis, marker, message):
    redis.client.set(FORMAT, marker)
    for call in (lambda: store.add_rows([row()]), lambda: store.add_plan(b"new", 0, b"plan"), store.expire):
        with pytest.raises(StoreError, match=message):
            call()
    assert (redis.client.get(FORMAT), redis.client.dbsize()) == (marker, 2)


def test_a_migration_runs_once_and_shuts_out_a_running_older_version(store, redis):
    store.update_profile("p", lambda _: b"1")
    migrations = (*MIGRATIONS, [("HINCRBY", PROFILES, "p", "1")])
    for _ in range(2):
        with closing(RedisStore(redis.url, RETENTION, migrations)) as newer:
            assert newer.profiles() == {"p": b"2"}
            assert newer.find_plans([b"key"]) == PLANS
    with pytest.raises(StoreError, match="newer hstar"):
        store.profiles()
