"""The body that goes to a server. A turn, a warm-up, a count and `hstar eval` all build it here."""

from dataclasses import dataclass, replace

from hstar.adaptations import Adaptation
from hstar.conversation.marks import REMINDER
from hstar.conversation.prompt import Prompt
from hstar.dialects.base import Dialect, Request
from hstar.dialects.fit.fitting import Fitted, fit
from hstar.dialects.fit.forms import Form
from hstar.jsonio import Json
from hstar.messages.items import Role


@dataclass(frozen=True, slots=True)
class Recipient:
    """What a server needs of a body."""

    model: str
    lacking: frozenset[Form] = frozenset()
    unbound_thinking: bool = False
    cache_marker: Json | None = None


def forwarded(
    dialect: Dialect, request: Request, prompt: Prompt | None, to: Recipient, *, reminded: bool = False
) -> Fitted:
    """Without a prompt the history is the client's own. `reminded` tells the model not to copy a mark."""
    body = request.body if to.model == request.model else request.body | {"model": to.model}
    if prompt:
        body = prompt.written_into(body, dialect)
    if prompt and prompt.plan and reminded:
        body = dialect.with_messages(
            body, [*body[dialect.messages_key], dialect.message(Role.USER, REMINDER)]
        )
    if prompt and prompt.plan and to.unbound_thinking:
        body = dialect.unbound(body)
    fitted = fit(dialect, body, to.lacking)
    if prompt and prompt.plan and prompt.plan.shortens_retold:
        fitted = replace(fitted, adaptations=(*fitted.adaptations, Adaptation.RETOLD_HISTORY))
    if prompt and to.cache_marker:
        return replace(fitted, body=dialect.with_cache_markers(fitted.body, to.cache_marker))
    return fitted
