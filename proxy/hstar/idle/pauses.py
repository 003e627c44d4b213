"""Work while the human thinks: compact early, read the finished turn as it will be sent, and stay cached."""

from dataclasses import dataclass, field, replace
from functools import partial
from secrets import token_hex
from time import monotonic

from cachetools import LRUCache

from hstar.compactor.routed import RoutedRequest
from hstar.conversation.decide import Assessment, Decision
from hstar.conversation.early import due_in_pause, full_rebuild
from hstar.conversation.foresight import answered, hands_back, has_reasoned, without_reminder
from hstar.conversation.identity import Run
from hstar.conversation.prompt import Prompt
from hstar.conversation.shown import as_shown
from hstar.dialects.base import Request
from hstar.dialects.transcript import Transcript, read_transcript, shared_messages
from hstar.idle.scheduler import Job, JobKind, WarmUp, Work
from hstar.idle.warm_ups import WarmUps
from hstar.learning.reasoning import Shown
from hstar.upstream.catalog import trouble_with
from hstar.upstream.dispatch import UpstreamResponse

HUMAN_SECONDS = 0.05
"""A client that is back sooner than this has no human behind it."""
SETTLE_SECONDS = 0.3
"""Side requests often come in twos, so a conversation is not brought back at once."""
WATCH_EVERY_SECONDS = 2.0
WATCH_FOR_SECONDS = 1800
MOST_RECOVERIES = 4
"""In one pause. After that the server is evidently someone else's too, or the human has left."""
MOST_REMINDERS = 64


@dataclass(frozen=True)
class Pauses:
    warm_ups: WarmUps
    _reminders: LRUCache[tuple[str, str], None] = field(default_factory=lambda: LRUCache(MOST_REMINDERS))
    """Texts that a workspace's clients have taken back from a user message."""

    def after_reply(
        self,
        routed: RoutedRequest,
        prompt: Prompt,
        response: UpstreamResponse,
        run: Run,
        taken_back: str | None,
    ) -> None:
        if taken_back:
            self._reminders[routed.workspace, taken_back] = None
        if not hands_back(routed.dialect, response.whole):
            self.warm_ups.consider(routed, prompt)
        elif run.is_subagent:
            self.warm_ups.schedulers.of(routed.route.server).bring_back()
        elif routed.cell.state.last and self.warm_ups.may_prefill(routed):
            self._begin(routed, prompt, response)

    def _begin(self, routed: RoutedRequest, prompt: Prompt, response: UpstreamResponse) -> None:
        known = (text for workspace, text in self._reminders if workspace == routed.workspace)
        request = without_reminder(routed.dialect, routed.request, prompt.transcript, known)
        _Pause(
            self.warm_ups, replace(routed, request=request), prompt, response, request is not routed.request
        ).begin()


@dataclass
class _Pause:
    warm_ups: WarmUps
    routed: RoutedRequest
    """The turn's last request, as the client will send it next time."""
    prompt: Prompt
    response: UpstreamResponse
    is_edited: bool
    """The client is expected to take a reminder back."""
    began: float = field(default_factory=monotonic)

    def __post_init__(self) -> None:
        self._scheduler = self.warm_ups.schedulers.of(self.routed.route.server)
        self._compactor = self.warm_ups.compactors.of(self.routed)
        self._transcript = self._read(self.routed.request) if self.is_edited else self.prompt.transcript
        self._was_down, self._recoveries = False, 0

    def begin(self) -> None:
        assessment, speeds = self._compactor.assess(self.prompt), self._compactor.conditions.speeds
        needed = full_rebuild(assessment, speeds) * self._pace() if speeds else None
        self._scheduler.rest(self._job(JobKind.PREFILL, self._recover, SETTLE_SECONDS), needed)
        self._submit(JobKind.WATCH, self._watch, WATCH_EVERY_SECONDS)
        is_compacting = not self.is_edited and self.warm_ups.consider(self.routed, self.prompt)
        if self.is_edited or (not is_compacting and self._due(assessment)):
            self._submit(JobKind.PLAN, self._plan, HUMAN_SECONDS)
        elif self._will_differ():
            self._submit(JobKind.PREFILL, self._prefill, HUMAN_SECONDS)

    async def _plan(self) -> None:
        """Nothing has reached the server yet, so a human who speaks now loses nothing."""
        assessment, change = await self._compactor.advance(self._transcript)
        if change:
            self.warm_ups.announce(self.routed, change)
        decision = self.warm_ups.due(self.routed, assessment) or self._due(assessment)
        if decision and (plan := await self._compactor.plan(decision, assessment.prompt)):
            compact = partial(self.warm_ups.compact, self.routed, decision, assessment, plan, self._prefill)
            self._submit(JobKind.COMPACT, compact)
        elif change or self._will_differ():
            self._submit(JobKind.PREFILL, self._prefill)

    async def _prefill(self) -> WarmUp | None:
        # Never the same twice, which can abort llama.cpp on a hybrid model.
        request = answered(self.routed.dialect, self.routed.request, self.response.whole, token_hex(2))
        assessment = self._compactor.current(self._read(request))
        if assessment.overflows(assessment.prompt.size):
            return None
        return await self.warm_ups.prefill(replace(self.routed, request=request), assessment)

    async def _recover(self) -> WarmUp | None:
        self._recoveries += 1
        return await self._prefill() if self._recoveries <= MOST_RECOVERIES else None

    async def _watch(self) -> None:
        """A server that has restarted has lost its cache."""
        is_down = await trouble_with(self.routed.route.server.link) is not None
        if self._was_down and not is_down:
            self._scheduler.bring_back()
        self._was_down = is_down
        if monotonic() - self.began < WATCH_FOR_SECONDS:
            self._submit(JobKind.WATCH, self._watch, WATCH_EVERY_SECONDS)

    def _due(self, assessment: Assessment) -> Decision | None:
        return due_in_pause(assessment, self._compactor.conditions.speeds, self._scheduler.in_time)

    def _will_differ(self) -> bool:
        """Whether the server would read some of the finished turn again."""
        if self.is_edited or self.routed.cell.state.rereads_finished_turns:
            return True
        return has_reasoned(self.routed.dialect, self._transcript, self.response.whole)

    def _pace(self) -> float:
        """Seconds on hstar's clock for each that the server reports. The curves are in the server's."""
        usage, span = self.response.reply.usage, self.response.span
        reported = (usage.prefill_seconds or 0) + (usage.decode_seconds or 0)
        return min(1.0, (span.ended - span.started) / reported) if reported else 1.0

    def _read(self, request: Request) -> Transcript:
        known, rules = as_shown(self.prompt.transcript, Shown.ALL), self.routed.rules.first_sight
        return read_transcript(self.routed.dialect, request, rules, known, shared_messages(request, known))

    def _job(self, kind: JobKind, work: Work, delay: float) -> Job:
        return self.warm_ups.job(kind, self.routed, Prompt(self._transcript), work, delay)

    def _submit(self, kind: JobKind, work: Work, delay: float = 0) -> None:
        self._scheduler.submit(self._job(kind, work, delay))
