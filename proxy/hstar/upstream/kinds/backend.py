"""How one kind of server differs from the others. The rest of hstar asks this, and never for its name."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from hstar.jsonio import Json
from hstar.upstream.kinds.info import ModelInfo
from hstar.upstream.probe import Probe


@dataclass(frozen=True)
class BackendSpec:
    describe: Callable[[Probe, str, bool], Awaitable[ModelInfo]]
    """What answers a request for a model. The flag says whether the model may be loaded to find out."""
    unchanged: Callable[[Probe, ModelInfo], Awaitable[bool]] | None = None
    """Asked before each request, where a description that is out of date would do harm."""
    fresh_seconds: float = 5.0
    """How long a description is used before it is renewed in the background."""
    render: Callable[[Probe, Json], Awaitable[str | None]] | None = None
    """The prompt that it makes of a chat body: empty if its template refuses, None if it does not say."""

    self_hosted: bool = True
    """An extra request costs only time."""
    states_window: bool = True
    """The window that it lists overrules one seen in an earlier refusal."""
    cuts_silently: bool = False
    """It shortens a prompt that is too long, and does not say so."""
    window_setting: str = "the server's context length"

    timed_dialects: tuple[str, ...] = ()
    """Dialects in which its replies hold their own timings."""
    counts_cached: bool = False
    """Where a dialect requires a count of cached tokens, a zero is a real count and not a filler."""
    holds_back_calls: bool = False
    """A tool call is streamed only once it is whole, so its arrival does not mark the end of the prefill."""
    can_stream: bool = False
    """If it refuses a stream, the cause is in that one request."""
