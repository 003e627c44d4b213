"""The values that a turn's steps hand to one another."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from hstar.compactor.routed import RoutedRequest
from hstar.conversation.decide import Assessment, Reason, Rules
from hstar.conversation.forwarding import forwarded
from hstar.conversation.identity import Kin, Kinship, Run
from hstar.conversation.memory import Conversation
from hstar.conversation.prompt import Prompt, Rendered
from hstar.conversation.savings import CompactionCost
from hstar.dialects.base import Dialect, Request
from hstar.dialects.fit.fitting import Fitted
from hstar.dialects.transcript import Transcript
from hstar.errors import RequestError
from hstar.policy.budget import task_type_of
from hstar.runs.steering import UNSTEERED, Steering, plan_basis
from hstar.settings import Tuning
from hstar.store.forwarded import Scope
from hstar.telemetry.events import Event
from hstar.upstream.link import forwarded_headers, without_credentials
from hstar.upstream.routing import Route

Action = Literal["pass", "reuse", "compact", "trim", "shadow", "bypass", "opaque", "failed"]
Emit = Callable[[Event], None]
"""Tells of something done to the request: in its headers, its log line, the feed and the metrics."""


@dataclass(frozen=True)
class Caller:
    tenant: str
    workspace: str
    tuning: Tuning
    model: str | None
    allow_lists: tuple[list[str], ...]
    rules: Rules
    has_key: bool = False
    """The key that it sends is one of hstar's, and goes no further."""

    @cached_property
    def unsteered_basis(self) -> str:
        return plan_basis(self.tuning, UNSTEERED)

    def scope(self, model: str) -> Scope:
        return self.workspace, model, f"{self.tuning.shadow} {self.unsteered_basis}"

    def allows(self, model: str) -> bool:
        return all(model in allowed for allowed in self.allow_lists if allowed)

    @property
    def has_model_rules(self) -> bool:
        return bool(self.model) or any(self.allow_lists)

    @property
    def is_confined(self) -> bool:
        """Its workspace has rules of its own, so other workspaces may have models that it has not."""
        return bool(self.model) or any(self.allow_lists[1:])

    def may_use(self, model: str) -> bool:
        """Whether it gets this model by asking for it. A fallback need only be allowed."""
        return self.allows(model) and self.model in (None, "", model)

    def require(self, model: str) -> None:
        if not self.may_use(model):
            message = f"The model {model[:200]!r} is not on the allow-list."
            raise RequestError(403, "model_not_allowed", message, {"param": "model"})

    def upstream_headers(self, client_headers: Mapping[str, str]) -> dict[str, str]:
        headers = forwarded_headers(client_headers)
        return without_credentials(headers) if self.has_key else headers


@dataclass(frozen=True, slots=True)
class Turn:
    """A request that has been read."""

    caller: Caller
    dialect: Dialect
    request: Request
    raw: bytes
    mended: bool
    """The raw body holds half an emoji, which servers refuse."""
    query: str
    headers: dict[str, str]
    """The client's, as far as an upstream may see them."""
    model: str
    """The first to try."""
    bypass: bool
    arrived: float

    @property
    def tuning(self) -> Tuning:
        return self.caller.tuning

    @property
    def may_change(self) -> bool:
        return not (self.bypass or self.tuning.shadow)

    @property
    def plain_action(self) -> Action:
        """The action while nothing has been done to the history."""
        return "bypass" if self.bypass else "opaque" if self.request.opaque else "pass"


@dataclass(frozen=True, slots=True)
class History:
    """The conversation that a turn belongs to, and its messages as of that turn."""

    kinship: Kinship
    steering: Steering
    conversation: Conversation
    named_task_type: str | None
    prefix_changed: bool | None
    client_compacted: str | None
    """The client's name, if it has just compacted its own history."""
    taken_back: str | None = None
    """A reminder that the client has removed from its last user message."""

    @property
    def run(self) -> Run:
        return self.kinship.run

    @property
    def transcript(self) -> Transcript:
        return self.conversation.transcript

    @property
    def is_side_request(self) -> bool:
        return self.kinship.kin is Kin.SIDE_REQUEST

    @property
    def task_type(self) -> str:
        """Guessed when first asked for, which without a budget is after the reply has gone."""
        self.run.task_type = self.run.task_type or task_type_of(self.transcript.items)
        return self.named_task_type or self.run.task_type


@dataclass(frozen=True, slots=True)
class Rewrite:
    """What was done to a turn's history for one model."""

    routed: RoutedRequest
    assessment: Assessment
    action: Action = "pass"
    cost: CompactionCost | None = None
    """None unless this is the first request after a compaction."""
    reason: Reason | None = None
    """For that compaction."""
    replaced: Rendered | None = None
    """The plan that was in force before it."""
    summary_seconds: float | None = None
    prewarm_seconds: float | None = None
    prewarm_wait: float = 0.0
    """The part of that which came after the request had arrived."""

    @property
    def sent(self) -> Prompt:
        prompt = self.assessment.prompt
        return Prompt(prompt.transcript) if self.routed.tuning.shadow else prompt

    @property
    def window(self) -> int | None:
        context = self.assessment.context
        return None if context.is_unknown else context.window


@dataclass(frozen=True, slots=True)
class Attempt:
    """What to send, and where."""

    route: Route
    rewrite: Rewrite | None = None
    """None if the request is to pass untouched."""
    output_cap: int | None = None
    """A lower one than the client's."""
    overflows: int = 0
    plain: bool = False
    """Without what hstar adds for its own sake: a stream, usage and cache markers."""
    backed_out: bool = False
    """The plan was refused, so this has the client's own history."""
    reminded: bool = False
    """The model is told not to copy a mark."""

    def by_way_of(self, route: Route) -> "Attempt":
        """The same, with more known of its server."""
        rewrite = self.rewrite and replace(self.rewrite, routed=replace(self.rewrite.routed, route=route))
        return replace(self, route=route, rewrite=rewrite)

    def fitted(self, turn: Turn) -> Fitted:
        """Its body is the client's own object if nothing is to change."""
        dialect, request, route, rewrite = turn.dialect, turn.request, self.route, self.rewrite
        prompt = rewrite.sent if rewrite and turn.may_change and not self.backed_out else None
        fitted = forwarded(dialect, request, prompt, route.recipient(not self.plain), reminded=self.reminded)
        body = dialect.with_output_cap(fitted.body, self.output_cap) if self.output_cap else fitted.body
        if rewrite and not self.plain:
            body = route.server.timing.timeable(route.backend, dialect, request, body, turn.may_change)
        return Fitted(body, fitted.adaptations, fitted.stand_ins)
