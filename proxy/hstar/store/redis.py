"""A store that replicas share: one Redis database.

Each key's plans are a hash that Redis expires by itself. The ledger is a set sorted by time.
The format is checked on every call, because a newer replica may migrate it at any moment.
"""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from hstar.store.base import SECONDS_PER_HOUR, Retention, Store, StoreError, refuse_newer
from hstar.store.rows import FormatError, LedgerRow, decode_row, encode_row, encoded_fields

TIMEOUT_SECONDS = 1
PAGE_ROWS = 1000

FORMAT = "hstar:format"
PLANS = b"hstar:plans:"
PROFILES = "hstar:profiles"
LEDGER = "hstar:ledger"

Migration = Sequence[Sequence[str]]

MIGRATIONS: Sequence[Migration] = ((),)
"""Entry n holds the commands that take format n to n + 1. Format 1 needs nothing set up."""

# Renewal is a protected call so that a server that refuses writes still gives up its plans.
_FIND_PLANS = """
local lifetime, renewal = tonumber(ARGV[1]), tonumber(ARGV[2])
local found, last = {}, nil
for position, key in ipairs(KEYS) do
    if redis.call('EXISTS', key) == 1 then
        found[#found + 1] = {position - 1, redis.call('HGETALL', key)}
        last = key
    end
end
if last and redis.call('PTTL', last) < lifetime - renewal then
    redis.pcall('PEXPIRE', last, ARGV[1])
end
return found
"""
_ROWS_BY_HOUR = """
local hour, counts, from = tonumber(ARGV[1]), {}, 0
while true do
    local first = redis.call('ZRANGEBYSCORE', KEYS[1], from, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
    if not first then return counts end
    local start = math.floor(first / hour) * hour
    from = start + hour
    counts[#counts + 1] = {start, redis.call('ZCOUNT', KEYS[1], start, '(' .. from)}
end
"""


class RedisStore(Store):
    shared = True

    def __init__(self, url: str, retention: Retention, migrations: Sequence[Migration] = MIGRATIONS) -> None:
        try:
            self._client: Any = redis.Redis.from_url(
                url,
                socket_timeout=TIMEOUT_SECONDS,
                socket_connect_timeout=TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), retries=0),
            )
            options = self._client.connection_pool.connection_kwargs
            self._client.connection_pool.connection_class(**options)  # checks them, without connecting
        except (ValueError, TypeError, redis.RedisError):
            # The library's message may quote the password.
            raise StoreError("store_url is not a Redis URL such as redis://:password@host:6379/0.") from None
        self._address = (
            options.get("path") or f"{options.get('host', 'localhost')}:{options.get('port', 6379)}"
        )
        self._retention = retention
        self._plan_ms = max(1, round(retention.plan_seconds * 1000))
        self._migrations = migrations

    def find_plans(self, keys: Sequence[bytes]) -> dict[bytes, list[bytes]]:
        names = [_plans_name(key) for key in keys]
        renewal_ms = self._retention.renewal_seconds * 1000
        with self._checked() as client:
            found = client.eval(_FIND_PLANS, len(names), *names, self._plan_ms, renewal_ms)
        return {keys[position]: _by_generation(pairs) for position, pairs in found}

    def add_plan(self, key: bytes, generation: int, plan: bytes) -> bytes:
        name = _plans_name(key)
        with self._checked() as client, client.pipeline() as together:
            together.hsetnx(name, generation, plan).hget(name, generation).pexpire(name, self._plan_ms)
            stored: bytes = together.execute()[1]
        return stored

    def set_notes(self, notes: Mapping[bytes, bytes]) -> None:
        with self._checked() as client, client.pipeline() as together:
            for key, note in notes.items():
                together.hset(_plans_name(key), 0, note).pexpire(_plans_name(key), self._plan_ms)
            together.execute()

    def profiles(self) -> dict[str, bytes]:
        with self._checked() as client:
            return {key.decode(): profile for key, profile in client.hgetall(PROFILES).items()}

    def update_profile(self, key: str, change: Callable[[bytes | None], bytes]) -> bytes:
        """`change` runs again if another replica gets in first."""

        def attempt(together: Any) -> bytes:
            changed = change(together.hget(PROFILES, key))
            together.multi()
            together.hset(PROFILES, key, changed)
            return changed

        with self._checked() as client:
            result: bytes = client.transaction(attempt, PROFILES, value_from_callable=True)
        return result

    def delete_profile(self, key: str) -> None:
        with self._checked() as client:
            client.hdel(PROFILES, key)

    def add_rows(self, rows: Sequence[LedgerRow]) -> None:
        # Members must be unique, and ties sort by their bytes, so each begins with when it was written.
        batch = f"{time.time_ns():x}{os.urandom(4).hex()}"
        members = {f"{batch}{n:06x} ".encode() + encode_row(row): row.time for n, row in enumerate(rows)}
        with self._checked() as client:
            if members:
                client.zadd(LEDGER, members)

    def rows(self, since: float = 0, until: float | None = None) -> Iterator[LedgerRow]:
        """Pages by time, not by rank, which would shift as old rows expire."""
        end = "+inf" if until is None else f"({until!r}"
        seen_at_since = 0
        while True:
            with self._checked() as client:
                page = client.zrangebyscore(LEDGER, since, end, seen_at_since, PAGE_ROWS, withscores=True)
                rows = [_row_of(member) for member, _ in page]
            yield from rows
            if len(page) < PAGE_ROWS:
                return
            if page[-1][1] != since:
                since, seen_at_since = page[-1][1], 0
            seen_at_since += sum(score == since for _, score in page)

    def latest_rows(self, limit: int, since: float = 0, **having: str) -> list[LedgerRow]:
        """A row that is added meanwhile shifts the pages, so a member may be met twice."""
        fields, found = encoded_fields(having), dict[bytes, None]()
        with self._checked() as client:
            for start in count(step=PAGE_ROWS):
                page = client.zrevrange(LEDGER, start, start + PAGE_ROWS - 1, withscores=True)
                recent = [member for member, score in page if score >= since]
                found |= dict.fromkeys(each for each in recent if all(field in each for field in fields))
                if len(found) >= limit or len(recent) < PAGE_ROWS:
                    break
            return [_row_of(member) for member in reversed(list(found)[:limit])]

    def rows_by_hour(self) -> dict[int, int]:
        with self._checked() as client:
            return dict(client.eval(_ROWS_BY_HOUR, 1, LEDGER, SECONDS_PER_HOUR))

    def _last_turn(self, before: float) -> float | None:
        with self._checked() as client:
            newest = client.zrevrangebyscore(LEDGER, f"({before!r}", "-inf", 0, 1, withscores=True)
        return newest[0][1] if newest else None

    def _expire(self, now: float) -> None:
        with self._checked() as client:
            client.zremrangebyscore(LEDGER, "-inf", f"({now - self._retention.ledger_seconds!r}")

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _checked(self) -> Iterator[Any]:
        try:
            if self._format_of(self._client) < len(self._migrations):
                self._client.transaction(self._migrate, FORMAT)
            yield self._client
        except (redis.RedisError, OSError, FormatError) as error:
            # A failed transaction's message quotes the command, data and all, before the cause.
            cause = str(error).rpartition("caused error: ")[2].rstrip(".")
            raise StoreError(f"Cannot use the Redis store at {self._address}: {cause}.") from error

    def _format_of(self, client: Any) -> int:
        stored = client.get(FORMAT) or b"0"
        if not stored.isdigit():
            raise FormatError(f"its key {FORMAT} is corrupt")
        refuse_newer(int(stored), len(self._migrations))
        return int(stored)

    def _migrate(self, together: Any) -> None:
        pending = self._migrations[self._format_of(together) :]
        together.multi()
        for migration in pending:
            for command in migration:
                together.execute_command(*command)
        together.set(FORMAT, len(self._migrations))


def _plans_name(key: bytes) -> bytes:
    return PLANS + key.hex().encode()


def _by_generation(pairs: list[bytes]) -> list[bytes]:
    return [plan for _, plan in sorted(zip(map(int, pairs[::2]), pairs[1::2], strict=True))]


def _row_of(member: bytes) -> LedgerRow:
    return decode_row(member.partition(b" ")[2])
