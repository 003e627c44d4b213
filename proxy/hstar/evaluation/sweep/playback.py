"""Play the agent's side of a conversation against a server, with the same work on every run.

At each assistant turn the model generates as many tokens as the recorded turn had. An agent goes
on from the model's own reply, which is what the server has cached, so that reply takes the place of
the turn's prose. The recorded action stays, since the recorded result has to follow from it.
"""

import re
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from hstar.dialects.base import Usage
from hstar.dialects.chat.family import read_message
from hstar.dialects.shapes import only
from hstar.evaluation.client import ChatClient
from hstar.jsonio import Json
from hstar.messages.items import Item, Role, estimate_tokens
from hstar.recordings.recording import Recording, turn_starts

_WRITTEN_ACTION = re.compile(r"^(?:```|<\w|\{|Action:)", re.MULTILINE)
_TAG_DIGITS = 9


@dataclass(frozen=True)
class Asking:
    """What every request carries."""

    model: str
    reply_tokens: int | None = None
    """The most to generate in a turn."""
    extra_body: Json = field(default_factory=dict)


@dataclass(frozen=True)
class PlayedTurn:
    recorded: Item
    sent: Json
    usage: Usage
    seconds: float


async def play(client: ChatClient, conversation: Recording, asking: Asking) -> AsyncIterator[PlayedTurn]:
    """Raises RequestFailed."""
    fixed: Json = {"model": asking.model, "temperature": 0}
    if conversation.tools:
        fixed |= {"tools": conversation.tools, "tool_choice": "none"}
    history, starts = [_tagged(conversation.messages[0])], set(turn_starts(conversation.messages))
    for message in conversation.messages[1:]:
        if len(history) in starts:
            recorded = read_message(message, "")
            length = min(recorded.size, asking.reply_tokens or recorded.size)
            sent = fixed | asking.extra_body | {"messages": history[:], "max_tokens": length}
            reply, seconds = await client.ask(sent)
            yield PlayedTurn(recorded, sent, reply.usage, seconds)
            message = _continued(message, recorded, reply.text, reply.usage.output_tokens or length)
        history.append(message)


def _tagged(first: Json) -> Json:
    """A new tag at the very start keeps a server from using what an earlier run left in its cache."""
    tag = f"Session {secrets.randbelow(10**_TAG_DIGITS):0{_TAG_DIGITS}}.\n"
    content = first.get("content") or ""
    tagged = [{"type": "text", "text": tag}, *content] if isinstance(content, list) else tag + content
    return first | {"content": tagged}


def _continued(message: Json, recorded: Item, reply: str, generated: int) -> Json:
    """The recorded turn with the start of the reply for its prose. Reasoning is generated but not resent."""
    written = None if recorded.calls else _WRITTEN_ACTION.search(recorded.text)
    split = written.start() if written else len(recorded.text)
    prose, action = recorded.text[:split], recorded.text[split:]
    if reply.strip():
        prose = reply[: len(reply) * estimate_tokens(prose) // generated]
    content = "\n".join(filter(None, [prose, action]))
    return only(message, "tool_calls") | {"role": Role.ASSISTANT.value, "content": content}
