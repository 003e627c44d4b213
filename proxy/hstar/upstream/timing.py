"""Getting a reply that can be timed.

Unless a server reports its own timings, the end of the prefill shows only as the first token of a
stream. So hstar asks for a stream, and stops asking once a server has refused one.
"""

from hstar.dialects.base import Dialect, Usage
from hstar.errors import UpstreamRefusal
from hstar.upstream.kinds.backend import BackendSpec


class Timing:
    """What one server has shown of itself, dialect by dialect."""

    def __init__(self) -> None:
        self._omits_timings: set[str] = set()
        self._refuses_streams: set[str] = set()

    def wants_stream(self, backend: BackendSpec, dialect: Dialect) -> bool:
        times_itself = dialect.name in backend.timed_dialects and dialect.name not in self._omits_timings
        return not times_itself and dialect.name not in self._refuses_streams

    def note_reply(self, backend: BackendSpec, dialect: Dialect, usage: Usage, stream_refused: bool) -> None:
        if stream_refused and not backend.can_stream:
            self._refuses_streams.add(dialect.name)
        if dialect.name in backend.timed_dialects and not (usage.prefill_seconds and usage.prompt_tokens):
            self._omits_timings.add(dialect.name)


def blames_stream(refusal: UpstreamRefusal) -> bool:
    return refusal.status in (400, 422) and b"stream" in refusal.body
