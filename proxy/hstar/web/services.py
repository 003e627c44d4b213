"""Builds the parts that requests share. Each is given the parts that it needs, and never this whole."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import httpx

from hstar.background.idle import IdleWork
from hstar.background.learner import Learner
from hstar.background.routed import Compactors
from hstar.background.summaries import Summariser
from hstar.background.tasks import Tasks
from hstar.background.upkeep import Upkeep
from hstar.background.warm_ups import WarmUps
from hstar.conversation.memory import Memory
from hstar.pipeline.counting import Counting
from hstar.pipeline.rewrite import Rewriter
from hstar.pipeline.story import Pipeline
from hstar.settings import Settings
from hstar.store.async_store import AsyncStore
from hstar.store.factory import open_store
from hstar.store.ledger import Ledger
from hstar.telemetry.events import Event, EventFeed
from hstar.telemetry.metrics import Metrics
from hstar.upstream.routing import Upstreams
from hstar.web.access import Access
from hstar.web.pages import own_routes
from hstar.web.passthrough import Passthrough


class Services:
    def __init__(self, settings: Settings, transport: httpx.AsyncBaseTransport) -> None:
        """Raises StoreError for a wrong store_url."""
        metrics: Metrics = Metrics(lambda: learner.reports(settings), settings.models)
        tasks, idle, events = Tasks(metrics), IdleWork(), EventFeed()
        store = AsyncStore(open_store(settings), partial(metrics.failure, "store"))
        ledger, learner = Ledger(store), Learner(store, tasks)

        def publish(workspace: str, conversation: str, model: str, event: Event) -> None:
            events.publish(workspace, conversation, event)
            metrics.event(workspace, model, event)

        upstreams = Upstreams(settings, transport, tasks.spawn)
        compactors = Compactors(store, learner, Summariser(upstreams, metrics))
        warm_ups = WarmUps(idle, compactors, learner, tasks, metrics, publish)
        rewriter = Rewriter(compactors, learner, idle, warm_ups, metrics)

        self.settings, self.events, self.upstreams = settings, events, upstreams
        self.access = Access(settings)
        self.pipeline = Pipeline(
            settings, Memory(), upstreams, rewriter, warm_ups, learner, ledger, metrics, publish
        )
        self.passthrough = Passthrough(settings, upstreams, idle, metrics, Counting(store, upstreams))
        self.own_routes = own_routes(upstreams, store, ledger, learner, metrics, events)
        self._transport, self._tasks = transport, tasks
        self._upkeep = Upkeep(store, learner, ledger, tasks, metrics)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._transport, self._upkeep.running():
            self._tasks.spawn("discovery", self.upstreams.greet())
            yield
