"""One run of a workload through a proxy of its own, which starts with no plans and no profile."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx

from hstar.evaluation.client import Client, RequestFailed
from hstar.evaluation.retention import Retention, retention_of
from hstar.evaluation.sweep.playback import Asking, ReplayedTurn, replay
from hstar.evaluation.sweep.results import Run
from hstar.evaluation.sweep.tap import tapped
from hstar.evaluation.target import Target
from hstar.learning.evidence import load_evidence
from hstar.recordings.recording import Recording
from hstar.settings import Settings, Tuning
from hstar.store.factory import open_store
from hstar.web.server import running

# A replay leaves no idle time to prewarm in, and its replies are cut off, so none could be repaired.
_OFF: dict[str, Any] = {"prewarm": False, "repair": False, "shadow": False, "turn_budgets": False}


@dataclass(frozen=True)
class Harness:
    """What all the runs of a bench share."""

    http: httpx.AsyncClient
    target: Target
    asking: Asking
    simulated: bool
    on_turn: Callable[[], None]

    async def through_proxy(self, workload: Sequence[Recording], tuning: Tuning) -> Run:
        """Raises RequestFailed."""
        seconds, retention = 0.0, Retention()
        with TemporaryDirectory(prefix="hstar-bench-") as folder:
            async with tapped(self.http, self.target.upstream.url) as tap:
                settings = self._settings(tuning, tap.url, Path(folder))
                async with running(settings) as url:
                    for conversation in workload:
                        async for turn in replay(Client(self.http, url), conversation, self.asking):
                            seconds += self.seconds_of(turn)
                            retention += retention_of(turn.recorded, turn.sent, tap.forwarded)
                            self.on_turn()
            with closing(open_store(settings)) as store:
                rows, profiles = list(store.rows()), list(store.profiles().values())
        if not profiles:
            raise RequestFailed("the server's replies held no token counts, so nothing could be measured")
        return Run(seconds, rows, retention, load_evidence(profiles[0]))

    def seconds_of(self, turn: ReplayedTurn) -> float:
        """A simulated server does not sleep, but says how long it would have taken."""
        if self.simulated:
            return (turn.usage.prefill_seconds or 0) + (turn.usage.decode_seconds or 0)
        return turn.seconds

    def _settings(self, tuning: Tuning, upstream_url: str, state_dir: Path) -> Settings:
        upstream = self.target.upstream
        return Settings(
            **{name: getattr(tuning, name) for name in Tuning.model_fields} | _OFF | {"turn_limits": {}},
            upstream=[upstream_url],
            upstream_api_key=upstream.api_key,
            window=self.target.window,
            labels=upstream.labels.model_copy(update={"hardware": self.target.identity.hardware}),
            port=0,
            state_dir=state_dir,
        )
