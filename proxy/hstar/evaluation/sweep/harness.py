"""Learn H* from ordinary traffic, then time the same workload at it and at other thresholds.

Every threshold keeps the same R, since a smaller R is faster whatever the threshold. Each round runs
every threshold once, in a new order, so that a machine that heats up or gets busy favours none.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import orjson

from hstar.dialects.registry import CHAT
from hstar.evaluation.client import ChatClient, RequestFailed
from hstar.evaluation.retention import Retained, retention_of
from hstar.evaluation.sweep.playback import Asking, PlayedTurn, play
from hstar.evaluation.sweep.results import Sweep, TimedRun, choose_arms
from hstar.evaluation.target import Target
from hstar.learning.evidence import load_evidence
from hstar.learning.report import report_on
from hstar.recordings.recording import Recording
from hstar.settings import Settings, Tuning
from hstar.store.factory import open_store
from hstar.upstream.transport import PooledTransport
from hstar.web.server import running

# A replay leaves no idle time to prewarm in, and its replies are cut off, so none could be repaired.
_OFF: dict[str, Any] = {"prewarm": False, "repair": False, "shadow": False, "turn_budgets": False}


class Tap(PooledTransport):
    """The proxy's way to the server, which shows what was really forwarded."""

    forwarded = b""
    """The body of the latest chat request."""

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if request.url.path.endswith(CHAT.route):
            self.forwarded = await request.aread()
        return await super().handle_async_request(request)


@dataclass(frozen=True)
class Harness:
    """What all the runs of a bench share."""

    target: Target
    asking: Asking
    simulated: bool
    on_turn: Callable[[], None]

    async def prepare(
        self, traffic: Sequence[Recording], tuning: Tuning, window: int, thresholds: Sequence[int]
    ) -> Sweep:
        """Run the traffic as `hstar serve` would from cold, and choose the thresholds to time."""
        automatic = tuning.model_copy(update={"threshold": "auto"})
        run = await self.through_proxy(traffic, automatic)
        profile = report_on(run.evidence, run.evidence.speeds(), automatic)
        # Where H* is not learned, `targets.keep` is the generous one that goes with a late compaction.
        keep = profile.targets.cycle.kept
        learned = profile.targets.threshold if profile.learned else None
        arms = choose_arms(keep, learned, window, thresholds, run.longest_history)
        return Sweep(self.simulated, window, run, profile, keep, arms)

    async def measure(
        self,
        sweep: Sweep,
        workload: Sequence[Recording],
        tuning: Tuning,
        repeats: int,
        announce: Callable[[str], None],
    ) -> None:
        """Add each run to its arm as it ends, so that a sweep that is stopped keeps them."""
        for repeat in range(1, repeats + 1):
            for arm in Random(repeat).sample(sweep.arms, len(sweep.arms)):
                announce(f"Round {repeat} of {repeats}, threshold {arm.threshold:,}")
                fixed = tuning.model_copy(update={"threshold": arm.threshold, "keep": sweep.keep})
                arm.runs.append(await self.through_proxy(workload, fixed))

    async def through_proxy(self, workload: Sequence[Recording], tuning: Tuning) -> TimedRun:
        """One run, through a proxy of its own that has no plans and no profile. Raises RequestFailed."""
        seconds, retention, tap = 0.0, Retained(), Tap()
        with TemporaryDirectory(prefix="hstar-bench-") as folder:
            settings = self._settings(tuning, Path(folder))
            async with running(settings, tap) as url:
                for conversation in workload:
                    async for turn in play(ChatClient(url), conversation, self.asking):
                        seconds += self.seconds_of(turn)
                        retention += retention_of(turn.recorded, orjson.dumps(turn.sent), tap.forwarded)
                        self.on_turn()
            with closing(open_store(settings)) as store:
                rows, profiles = list(store.rows()), list(store.profiles().values())
        if not profiles:
            raise RequestFailed("the server's replies held no token counts, so nothing could be measured")
        return TimedRun(seconds, rows, retention, load_evidence(profiles[0]))

    def seconds_of(self, turn: PlayedTurn) -> float:
        """A simulated server does not sleep, but says how long it would have taken."""
        if self.simulated:
            return (turn.usage.prefill_seconds or 0) + (turn.usage.decode_seconds or 0)
        return turn.seconds

    def _settings(self, tuning: Tuning, state_dir: Path) -> Settings:
        upstream = self.target.upstream
        return Settings(
            **{name: getattr(tuning, name) for name in Tuning.model_fields} | _OFF | {"turn_limits": {}},
            upstream=[upstream.url],
            upstream_api_key=upstream.api_key,
            window=self.target.window,
            labels=upstream.labels.model_copy(update={"hardware": self.target.identity.hardware}),
            port=0,
            state_dir=state_dir,
        )
