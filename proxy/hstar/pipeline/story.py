"""A turn's story: admit, identify, budget, ( rewrite, send, retry ), repair, relay, learn, record."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import orjson

from hstar.adaptations import Adaptation, Support
from hstar.background.learner import Learner
from hstar.conversation.memory import Memory
from hstar.dialects.base import Dialect
from hstar.dialects.shapes import BadShape
from hstar.errors import HangUp, OwnFault, RequestError, UpstreamError
from hstar.idle.pauses import Pauses
from hstar.idle.warm_starts import WarmStarts
from hstar.pipeline.adapt import Adapter
from hstar.pipeline.admit import admit, budget_of, identify
from hstar.pipeline.exchange import Exchange
from hstar.pipeline.failover import Failover
from hstar.pipeline.learn import learn
from hstar.pipeline.record import Journal, record
from hstar.pipeline.relay import Relay
from hstar.pipeline.repair import Repair, holds_stream
from hstar.pipeline.rewrite import Rewriter
from hstar.pipeline.send import send
from hstar.pipeline.turn import Attempt, Caller, Emit, History, Rewrite, Turn
from hstar.policy.budget import continuation_question
from hstar.settings import Settings
from hstar.store.ledger import Ledger
from hstar.store.runs import Runs
from hstar.telemetry.events import Event, Publish
from hstar.telemetry.metrics import Metrics, contained, report_fault
from hstar.upstream.dispatch import UpstreamResponse
from hstar.upstream.routing import Upstreams


@dataclass(frozen=True)
class Pipeline:
    settings: Settings
    memory: Memory
    runs: Runs
    upstreams: Upstreams
    rewriter: Rewriter
    adapter: Adapter
    pauses: Pauses
    warm_starts: WarmStarts
    learner: Learner
    ledger: Ledger
    metrics: Metrics
    publish: Publish

    async def serve(self, exchange: Exchange, caller: Caller, dialect: Dialect, body: bytes) -> None:
        """However the story ends, the client is told and the turn is recorded."""
        journal = Journal(caller, dialect)
        try:
            with self.metrics.in_flight.track_inprogress(), exchange.until_hangup():
                await self._converse(exchange, body, journal)
        except HangUp:
            journal.hung_up = True
        except asyncio.CancelledError:
            journal.error = OwnFault(503, "shutting_down", "hstar was stopped before the reply was finished.")
            await exchange.fail(journal.error, dialect)
            raise
        except Exception as cause:
            journal.error = self._explained(cause)
            await exchange.fail(journal.error, dialect, verbatim=caller.tuning.shadow)
        finally:
            if (rewrite := journal.rewrite) and journal.response:
                with contained(self.metrics, "learning"):
                    journal.balance = learn(self.learner, rewrite, journal.response)
                    self._use_pause(journal.history, rewrite, journal.response)
            record(self.ledger, self.runs, self.metrics, journal, exchange.status)
        await self.runs.forwardings.share()

    async def _converse(self, exchange: Exchange, body: bytes, journal: Journal) -> None:
        settings, emit = self.settings, partial(self._emit, exchange, journal)
        turn = journal.turn = admit(
            settings, exchange, journal.caller, journal.dialect, body, journal.arrived
        )
        turn.caller.require(turn.model)
        with suppress(*([] if turn.may_change else [BadShape])):
            journal.history = await identify(self.memory, self.runs, turn, exchange.headers)
        history = journal.history
        relay = Relay(settings, exchange, turn, history, hold=holds_stream(turn))

        budget = journal.budget = budget_of(history, turn.tuning, exchange.headers) if history else None
        if budget and budget.exhausted:
            emit(Event("budget_exhausted", vars(budget)))
            await relay.say(continuation_question(budget))
            return
        if budget and budget.last_turn:
            emit(Event("needs_continuation", vars(budget)))

        relay.keep_alive()
        has_room = partial(self.rewriter.has_room, turn, history)
        failover = Failover(settings, self.upstreams, turn, relay, has_room, emit)
        attempt, response = await self._until_answered(turn, relay, failover, journal, emit)
        attempt.route.server.chats.answered()
        if attempt.route.suspected and not (attempt.plain or attempt.backed_out):  # or that was the cure
            self.adapter.note(attempt.route, turn.dialect, attempt.route.suspected, Support.REFUSED)
        if history and self.adapter.estimated_for.pop(history.run.name, False):
            journal.adaptations += (Adaptation.TOKEN_COUNT,)

        repair = Repair(self.upstreams, self.metrics, turn, response, emit)
        repaired = journal.repaired = await repair.run(already_sent=relay.is_live and response.raw is None)
        if repaired.error:
            raise repaired.error
        await relay.finish(response, repaired.whole)

    async def _until_answered(
        self, turn: Turn, relay: Relay, failover: Failover, journal: Journal, emit: Emit
    ) -> tuple[Attempt, UpstreamResponse]:
        history, attempt = journal.history, None
        route = await failover.first_route(history)
        while True:
            journal.route = route
            try:
                if attempt is None:
                    rewriting = self.rewriter.rewrite(turn, history, route, journal.attempt, emit)
                    attempt = journal.attempt = await failover.unless_frozen(route.server, rewriting)
                fitted = attempt.fitted(turn)
                journal.adaptations = fitted.adaptations
                sending = partial(send, turn, attempt, fitted, relay)
                if history and attempt.rewrite:
                    routed = attempt.rewrite.routed
                    sending = partial(self.warm_starts.around, routed, history.kinship, fitted.body, sending)
                journal.response = await failover.unless_frozen(route.server, sending())
                return attempt, journal.response
            except UpstreamError as error:
                route.server.chats.failed(error)
                if relay.begun:
                    raise
                wider = attempt and await failover.wider_than(attempt, error)
                if attempt and not wider:
                    journal.attempt, may_pass_now = await self.rewriter.amend(turn, attempt, error, emit)
                    if may_pass_now:
                        attempt = journal.attempt
                        continue
                route, attempt = wider or await failover.route_after(route, error), None

    def _use_pause(self, history: History | None, rewrite: Rewrite, response: UpstreamResponse) -> None:
        if history and not history.is_side_request:
            self.pauses.after_reply(rewrite.routed, rewrite.sent, response, history.run, history.taken_back)

    def _emit(self, exchange: Exchange, journal: Journal, event: Event) -> None:
        journal.events.append(event)
        exchange.note("events", ", ".join(dict.fromkeys(each.kind for each in journal.events)))
        exchange.note(event.kind.replace("_", "-"), event.spelled("; "))
        conversation = journal.history.run.name if journal.history else ""
        model = journal.route.info.model if journal.route else ""
        self.publish(journal.caller.workspace, conversation, model, event)

    def _explained(self, error: Exception) -> RequestError:
        match error:
            case RequestError():
                return error
            case BadShape():
                return RequestError(400, "invalid_value", str(error), {"param": error.field})
            case orjson.JSONEncodeError() | RecursionError() if "recursion" in str(error).lower():
                message = "The body is nested more than the limit of 250 deep."
                return RequestError(400, "nested_too_deeply", message)
        report_fault(self.metrics, "request", error)
        return OwnFault(500, "internal_error", "hstar failed on this request; its log has the details.")
