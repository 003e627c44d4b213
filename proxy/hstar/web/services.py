"""Builds the parts that requests share. Each is given the parts that it needs, and never this whole."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import httpx

from hstar.background.learner import Learner
from hstar.background.tasks import Tasks
from hstar.background.upkeep import Upkeep
from hstar.compactor.routed import Compactors
from hstar.compactor.summaries import Summariser
from hstar.conversation.memory import Memory
from hstar.idle.pauses import Pauses
from hstar.idle.scheduler import Schedulers
from hstar.idle.warm_starts import WarmStarts
from hstar.idle.warm_ups import WarmUps
from hstar.pipeline.adapt import Adapter
from hstar.pipeline.counting import Counting
from hstar.pipeline.rewrite import Rewriter
from hstar.pipeline.story import Pipeline
from hstar.settings import Settings
from hstar.store.async_store import AsyncStore
from hstar.store.factory import open_store
from hstar.store.ledger import Ledger
from hstar.store.runs import Runs
from hstar.telemetry.books import Books
from hstar.telemetry.display import printable
from hstar.telemetry.events import Event, EventFeed
from hstar.telemetry.metrics import Metrics
from hstar.upstream.routing import Upstreams
from hstar.web.access import Access
from hstar.web.pages import own_routes
from hstar.web.passthrough import Passthrough
from hstar.web.reload import locked_out, tuned_alike, tunings_of
from hstar.web.status.page import status_routes
from hstar.web.status.run_page import run_routes
from hstar.web.status.sign_in import sign_in_routes
from hstar.web.status.watch import Watch


class Services:
    """What lasts as long as the process does."""

    def __init__(self, settings: Settings, transport: httpx.AsyncBaseTransport, temporary: bool) -> None:
        """Raises StoreError for a wrong store_url. A `temporary` hstar ends with its one client."""
        self.transport, self.temporary = transport, temporary
        self.metrics: Metrics = Metrics(lambda: self.learner.reports(self.current.settings), settings.models)
        self.tasks, self.events = Tasks(self.metrics), EventFeed()
        self.idle = Schedulers(self.tasks)
        self.store = AsyncStore(open_store(settings), partial(self.metrics.failure, "store"))
        self.ledger = Ledger(self.store)
        self.books = Books(self.store, self.ledger, self.tasks.spawn)
        self.runs = Runs(self.store, printable(str(Path.cwd())) if temporary else None)
        self.learner: Learner = Learner(self.store, self.tasks)
        self.current: Configured = Configured(self, settings, None)

    def reconfigure(self, settings: Settings) -> None:
        """Requests in flight finish with the parts that they began with."""
        before, self.current = self.current.settings, Configured(self, settings, self.current)
        self.events.close(locked_out(before, settings))
        self.runs.prompts.keep_only({name for name, tuning in tunings_of(settings).items() if tuning.inspect})
        self.tasks.spawn("discovery", self.current.upstreams.greet())

    def publish(self, workspace: str, conversation: str, model: str, event: Event) -> None:
        self.events.publish(workspace, conversation, event)
        self.metrics.event(workspace, model, event)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        upkeep = Upkeep(self.store, self.learner, self.ledger, self.runs, self.tasks, self.metrics)
        async with self.transport, upkeep.running():
            self.tasks.spawn("discovery", self.current.upstreams.greet())
            yield


class Configured:
    """What is built from the settings. What was found out under `before` is kept where it still holds."""

    def __init__(self, services: Services, settings: Settings, before: "Configured | None") -> None:
        store, ledger, runs, learner = services.store, services.ledger, services.runs, services.learner
        metrics, tasks, idle, publish = services.metrics, services.tasks, services.idle, services.publish
        upstreams = Upstreams(settings, services.transport, tasks.spawn, before.upstreams if before else None)
        memory = before.pipeline.memory.only(tuned_alike(before.settings, settings)) if before else Memory()

        compactors = Compactors(store, learner, Summariser(upstreams, metrics))
        adapter = Adapter(learner)
        warm_ups = WarmUps(idle, compactors, learner, tasks, metrics, publish)
        warm_starts = WarmStarts(store, tasks, metrics, settings.slot_disk_gb * 1e9)
        rewriter = Rewriter(compactors, learner, adapter, idle, warm_ups, runs.forwardings, metrics)
        counting = Counting(store, runs, upstreams, learner, adapter, metrics)

        self.settings: Settings = settings
        self.upstreams: Upstreams = upstreams
        self.access = Access(settings)
        self.pipeline: Pipeline = Pipeline(
            settings,
            memory,
            runs,
            upstreams,
            rewriter,
            adapter,
            Pauses(warm_ups),
            warm_starts,
            learner,
            ledger,
            metrics,
            publish,
        )
        self.passthrough = Passthrough(settings, upstreams, idle, metrics, counting)
        self.routers = (
            own_routes(upstreams, store, metrics, services.events, services.temporary),
            status_routes(
                settings, Watch(settings, upstreams, store, tasks), ledger, services.books, runs, learner
            ),
            run_routes(ledger, runs, settings.currency),
            sign_in_routes(self.access),
        )
