"""Getting a reply that can be timed.

Unless a server reports its own timings, the end of the prefill shows only as the first token of a
stream. So hstar asks for one where that cannot change the reply, and stops once a server has refused.
"""

from hstar.dialects.base import Dialect, Request, Usage
from hstar.jsonio import Json
from hstar.upstream.kinds.backend import BackendSpec


class Timing:
    """What one server has shown of itself, dialect by dialect."""

    def __init__(self) -> None:
        self._gave_timings: set[str] = set()
        self._omits_timings: set[str] = set()
        self._refuses_streams: set[str] = set()

    def timeable(
        self, backend: BackendSpec, dialect: Dialect, request: Request, body: Json, may_stream: bool
    ) -> Json:
        """The body itself, unless a change to it is both needed and safe."""
        name = dialect.name
        times_itself = name in backend.timed_dialects or (name in self._gave_timings and not request.stream)
        if (times_itself and name not in self._omits_timings) or name in self._refuses_streams:
            return body
        is_safe = request.stream or (may_stream and dialect.streams_alike(body))
        return dialect.timeable(body) if is_safe else body

    def note_reply(self, backend: BackendSpec, dialect: Dialect, usage: Usage) -> None:
        if usage.prefill_seconds and usage.prompt_tokens:
            self._gave_timings.add(dialect.name)
        elif dialect.name in backend.timed_dialects or (
            usage.prompt_tokens and dialect.name in self._gave_timings
        ):
            self._omits_timings.add(dialect.name)

    def note_refusal(self, backend: BackendSpec, dialect: Dialect) -> None:
        if not backend.can_stream:
            self._refuses_streams.add(dialect.name)
