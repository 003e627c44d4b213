"""What a store holds, and for how long. Its methods block, so the server calls them from a worker thread."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from hstar.store.rows import FormatError, LedgerRow

SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 86_400
RENEWALS_PER_LIFETIME = 100
PROBATION_SECONDS = SECONDS_PER_DAY
"""A clock that has leapt is believed once hstar has lived by it for this long."""
LEAP_SECONDS = 7 * SECONDS_PER_DAY
"""A shorter silence is an ordinary one, and a clock that is out by less costs little."""


class StoreError(Exception):
    """The store cannot be used. The message names it and the cause, and holds no credentials."""


@dataclass(frozen=True, slots=True)
class Retention:
    plan_days: float
    ledger_days: float

    @property
    def plan_seconds(self) -> float:
        return self.plan_days * SECONDS_PER_DAY

    @property
    def ledger_seconds(self) -> float:
        return self.ledger_days * SECONDS_PER_DAY

    @property
    def renewal_seconds(self) -> float:
        """A plan's last use is written down only this often, so that most lookups write nothing."""
        return self.plan_seconds / RENEWALS_PER_LIFETIME


class Store(ABC):
    """Opens lazily: any method may raise StoreError, and a later call may work."""

    shared = False
    """Whether replicas on other machines add plans to it."""

    @abstractmethod
    def find_plans(self, keys: Sequence[bytes]) -> dict[bytes, list[bytes]]:
        """The plans under each of these keys that has any, oldest generation first.

        Finding the plans of the last such key counts as using them.
        """

    @abstractmethod
    def add_plan(self, key: bytes, generation: int, plan: bytes) -> bytes:
        """Store a plan durably unless that generation is there already; return the one that is."""

    @abstractmethod
    def set_notes(self, notes: Mapping[bytes, bytes]) -> None:
        """Store small values that are found, and expire, as plans do. Unlike a plan, a note is replaced."""

    def ring(self) -> None:  # noqa: B027 - a shared store is read afresh in any case
        """Tell other processes that a note which they may have read has changed."""

    def rings(self) -> int:
        """Changes with each ring. It does not block, so a turn can ask it."""
        return 0

    @abstractmethod
    def profiles(self) -> dict[str, bytes]: ...

    @abstractmethod
    def update_profile(self, key: str, change: Callable[[bytes | None], bytes]) -> bytes:
        """Replace a profile with `change(stored)`, atomically, and return the result."""

    @abstractmethod
    def delete_profile(self, key: str) -> None: ...

    @abstractmethod
    def add_rows(self, rows: Sequence[LedgerRow]) -> None: ...

    @abstractmethod
    def rows(self, since: float = 0, until: float | None = None) -> Iterator[LedgerRow]:
        """Ledger rows with since <= time < until, oldest first."""

    @abstractmethod
    def latest_rows(self, limit: int, since: float = 0, **having: str) -> list[LedgerRow]:
        """The newest ledger rows whose fields have these values, oldest first."""

    @abstractmethod
    def rows_by_hour(self) -> dict[int, int]:
        """The number of ledger rows in each hour that has any, by the hour's start."""

    def expire(self, trust_clock: bool = False) -> None:
        """Remove unused plans and old ledger rows."""
        now = time.time()
        self._expire(now if trust_clock else _believed_time(now, self._last_turn(now - PROBATION_SECONDS)))

    @abstractmethod
    def _last_turn(self, before: float) -> float | None:
        """The time of the newest ledger row before this time."""

    @abstractmethod
    def _expire(self, now: float) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


def _believed_time(now: float, last_settled_turn: float | None) -> float:
    """The time to expire by. A long pause and a wrong clock look alike, and deleting cannot be undone."""
    return last_settled_turn if last_settled_turn and now - last_settled_turn > LEAP_SECONDS else now


def refuse_newer(found: int, supported: int) -> None:
    if found > supported:
        raise FormatError(
            f"it was written by a newer hstar (format {found}; this one reads up to {supported}). "
            "Upgrade hstar, or give it another store"
        )
