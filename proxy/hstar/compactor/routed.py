"""A conversation's request on one model, and the compactor that works on it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from hstar.background.learner import Learner
from hstar.compaction.limits import Limits
from hstar.compactor.compactor import Compactor
from hstar.compactor.summaries import Summariser
from hstar.conversation.assess import Conditions
from hstar.conversation.cell import StateCell
from hstar.conversation.decide import Rules
from hstar.dialects.base import Dialect, Request
from hstar.runs.crowding import has_lean_tools
from hstar.runs.steering import Steering
from hstar.settings import Tuning
from hstar.store.async_store import AsyncStore
from hstar.store.forwarded import Forwarded
from hstar.store.plans import Plans
from hstar.store.tool_use import ToolUses
from hstar.upstream.routing import Route
from hstar.upstream.server import Need


@dataclass(frozen=True, slots=True)
class RoutedRequest:
    """Holds nothing of the client's connection, so that work on it can outlast the turn."""

    workspace: str
    conversation_id: str
    tuning: Tuning
    rules: Rules
    dialect: Dialect
    request: Request
    route: Route
    cell: StateCell
    steering: Steering
    last_forwarded: Callable[[], Awaitable[Forwarded | None]]


@dataclass(frozen=True)
class Compactors:
    store: AsyncStore
    learner: Learner
    summariser: Summariser

    def of(self, routed: RoutedRequest) -> Compactor:
        """With the window and the curves as they are known now."""
        route, request, tuning = routed.route, routed.request, routed.tuning
        profile, window = self.learner.profile(route.identity), route.window_for(request)
        conditions = Conditions(
            tuning,
            window,
            profile.speeds,
            request.output_cap,
            route.backend.cuts_silently,
            profile.evidence.reasoning_shown,
            drops_billing_line=tuning.steady_preamble and route.server.is_local and not route.info.remote,
            # Replicas would each hold a preamble of their own.
            holds_preamble=tuning.steady_preamble
            and not self.store.shared
            and profile.evidence.cache_works is not False,
            lean_tools=has_lean_tools(
                tuning, request.preamble, window, routed.cell.state.tool_use is not None
            ),
        )
        plans = Plans(self.store, routed.workspace, route.info.model, tuning, routed.steering, route.stand_in)
        summarise = partial(self.summariser.summarise, tuning, route, routed.dialect, request)
        rules = routed.rules
        if routed.steering.stopped:
            rules = replace(rules, limits=Limits(shorten_retold=rules.limits.shorten_retold))
        if Need.REASONING in route.needs:
            rules = replace(rules, limits=replace(rules.limits, keep_reasoning=True))
        tool_uses = ToolUses(self.store, routed.workspace, request.chosen_tool)
        return Compactor(
            routed.cell,
            conditions,
            rules,
            plans,
            summarise,
            routed.steering,
            tool_uses,
            routed.last_forwarded,
        )
