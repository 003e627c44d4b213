"""The user's model, as one attempt asks it. Every request is booked to that attempt, and timed."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from hstar.dialects.base import Reply
from hstar.dialects.chat.family import read_message
from hstar.evaluation.client import ChatClient, RequestFailed, UnparsedReply
from hstar.evaluation.offline.meter import Meter, Work
from hstar.evaluation.success.journal import EvalJournal, TaskRun
from hstar.jsonio import Json
from hstar.learning.samples import CacheGuess, Measurement, samples_of
from hstar.messages.items import Item, Role

GUESS_DOUBT = 0.05


@dataclass
class Examinee:
    client: ChatClient
    fixed: Json
    """What every request carries."""
    journal: EvalJournal
    attempt: TaskRun
    cache: Meter
    """Stands in for the server's count of cached tokens, where it gives none."""
    on_reply: Callable[[], None]

    @property
    def tools(self) -> list[Json] | None:
        return self.fixed.get("tools")

    async def ask(self, messages: list[Json], most: int, *, may_act: bool = True) -> Reply:
        """Raises RequestFailed."""
        body = self.fixed | {"messages": messages, "max_tokens": most}
        if "tools" in body and not may_act:
            body["tool_choice"] = "none"
        try:
            reply, seconds = await self.client.ask(body)
        except UnparsedReply:
            if not may_act:
                raise
            self.attempt.served.append(self.cache.serve(items_of(messages), ()))
            return Reply(text="[The server could not parse this reply.]")
        usage = reply.usage
        if not usage.prompt_tokens:
            raise RequestFailed("the server's reply held no token counts, so nothing can be measured")
        expected = self.cache.serve(items_of(messages), [item_of(reply)])
        guess = usage.prompt_tokens * expected.cached // expected.depth
        seen = Measurement(
            at=time.time(),
            prompt_tokens=usage.prompt_tokens,
            output_tokens=usage.output_tokens or 0,
            cached_tokens=usage.cached_tokens,
            guess=CacheGuess(guess, round(guess * GUESS_DOUBT)),
            prefill_seconds=usage.prefill_seconds,
            decode_seconds=usage.decode_seconds,
            total_wait=seconds,
        )
        cached = guess if usage.cached_tokens is None else usage.cached_tokens
        self.journal.samples += samples_of(seen)
        self.attempt.served.append(Work(cached, seen.prompt_tokens, seen.output_tokens))
        self.attempt.seconds += seconds
        self.on_reply()
        return reply


def items_of(messages: list[Json]) -> list[Item]:
    return [read_message(message, "") for message in messages]


def item_of(reply: Reply) -> Item:
    return Item(Role.ASSISTANT, reply.text, calls=reply.calls)
