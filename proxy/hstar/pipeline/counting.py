"""Requests to count tokens. A client that is told the size of its whole history compacts it by itself."""

from dataclasses import dataclass

import orjson

from hstar.conversation.memory import conversation_id
from hstar.conversation.prompt import Prompt
from hstar.dialects.registry import CHAT, MESSAGES, RESPONSES
from hstar.dialects.shapes import expect
from hstar.dialects.transcript import Transcript, read_transcript
from hstar.jsonio import loads
from hstar.pipeline.turn import Caller
from hstar.store.async_store import AsyncStore
from hstar.store.plans import Plans
from hstar.store.runs import Runs
from hstar.upstream.routing import Upstreams

COUNTING_ROUTES = {
    "/v1/messages/count_tokens": MESSAGES,
    "/v1/responses/input_tokens": RESPONSES,
    "/v1/chat/completions/input_tokens": CHAT,
}


@dataclass(frozen=True)
class Counting:
    store: AsyncStore
    runs: Runs
    upstreams: Upstreams

    async def as_forwarded(
        self, caller: Caller, path: str, model: str, headers: dict[str, str], raw: bytes
    ) -> bytes:
        """The body under the plan in force. No plan is made, and an unreadable body stays as it is."""
        dialect = COUNTING_ROUTES[path]
        try:
            request = dialect.read(expect(loads(raw), dict, "body"))
            transcript = read_transcript(dialect, request, caller.rules.first_sight, Transcript(), 0)
        except ValueError:
            return raw
        if request.opaque:
            return raw
        route = await self.upstreams.route(model, headers, load=False)
        conversation = conversation_id(caller.workspace, transcript)
        steering = await self.runs.steering_for(conversation, transcript.items)
        plans = Plans(self.store, caller.workspace, route.info.model, caller.tuning, steering)
        body = (await plans.latest(Prompt(transcript))).written_into(request.body, dialect)
        try:
            return raw if body is request.body else orjson.dumps(body)
        except orjson.JSONEncodeError:  # nested too deeply to write
            return raw
