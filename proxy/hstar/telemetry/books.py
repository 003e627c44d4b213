"""The whole ledger, added up by the hour.

A turn is filed under its start but written at its end, perhaps by another hstar, and old rows expire.
So any hour may change, and one is read again whenever its number of rows has.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from hstar.store.async_store import AsyncStore
from hstar.store.base import SECONDS_PER_HOUR, Store, StoreError
from hstar.store.ledger import Ledger
from hstar.store.rows import FormatError
from hstar.telemetry.tally import Sheet, strike_off

LISTED_RUNS = 5000
"""For each workspace, at least this many of the latest. Older ones count only in the totals."""
PATIENCE_SECONDS = 3.0
"""How long a page waits for the first reading."""


@dataclass
class _Hour:
    rows: int
    sheets: dict[str, Sheet] = field(default_factory=lambda: defaultdict(Sheet))
    """By workspace."""
    unread: int = 0
    """Rows from a corrupt one on."""


class Books:
    def __init__(
        self,
        store: AsyncStore,
        ledger: Ledger,
        spawn: Callable[[str, Coroutine[Any, Any, None]], asyncio.Task[None]],
    ) -> None:
        self._store, self._ledger, self._spawn = store, ledger, spawn
        self._hours: dict[int, _Hour] = {}
        self._opening: asyncio.Task[None] | None = None
        self._is_open = False

    @property
    def unread(self) -> int:
        return sum(hour.unread for hour in self._hours.values())

    async def sheet_of(self, workspace: str) -> Sheet | None:
        """None while the first reading is still going on. If the store is failing, what was read before."""
        if not self._is_open:
            if self._opening is None or self._opening.done():
                self._opening = self._spawn("ledger", self._catch_up())
            if not (await asyncio.wait([self._opening], timeout=PATIENCE_SECONDS))[0]:
                return None
        async with self._ledger.paused() as unwritten:
            if self._is_open:
                await self._catch_up()
            newest = Sheet.of(row for row in unwritten if row.workspace == workspace)
            return await asyncio.to_thread(Sheet.sum_of, [*self._sheets(workspace), newest])

    async def _catch_up(self) -> None:
        if (counts := await self._store.read(lambda store: store.rows_by_hour())) is None:
            return
        self._hours = {start: hour for start, hour in self._hours.items() if start in counts}
        for start, rows in sorted(counts.items()):
            if start not in self._hours or self._hours[start].rows != rows:
                if (hour := await self._store.read(partial(_read_hour, start, rows))) is None:
                    return
                self._hours[start] = hour
                for workspace in hour.sheets:
                    await asyncio.to_thread(_bound_runs, self._sheets(workspace))
        self._is_open = True

    def _sheets(self, workspace: str) -> list[Sheet]:
        hours = (self._hours[start] for start in sorted(self._hours))
        return [hour.sheets[workspace] for hour in hours if workspace in hour.sheets]


def _read_hour(start: int, rows: int, store: Store) -> _Hour:
    hour = _Hour(rows)
    try:
        for row in store.rows(start, start + SECONDS_PER_HOUR):
            hour.sheets[row.workspace].add(row)
    except StoreError as error:
        if not isinstance(error.__cause__, FormatError):
            raise
        hour.unread = rows - sum(sheet.tally.totals.turns for sheet in hour.sheets.values())
    return hour


def _bound_runs(sheets: list[Sheet]) -> None:
    if len(set[str]().union(*(sheet.runs for sheet in sheets))) > 2 * LISTED_RUNS:
        strike_off(sheets, LISTED_RUNS)
