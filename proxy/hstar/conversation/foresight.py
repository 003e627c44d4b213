"""The request that will follow a finished turn, as far as it can be foreseen.

Once the human speaks again, the finished turn may read differently: a thinking template drops its
reasoning, and some clients take back a reminder. The server can read that version in the pause.
"""

from collections.abc import Iterable
from dataclasses import replace

from hstar.clients.registry import PASSING_NOTES
from hstar.dialects.base import Dialect, Request
from hstar.dialects.transcript import Transcript, write_messages
from hstar.jsonio import Json
from hstar.messages.actions import actions_of
from hstar.messages.items import Item, Role


def hands_back(dialect: Dialect, whole: Json) -> bool:
    """Whether it is the human's turn. Some agents write their commands as text."""
    return not (dialect.call_inputs(whole) or actions_of(Item(Role.ASSISTANT, dialect.reply_of(whole).text)))


def taken_back(before: Transcript, now: Transcript) -> str | None:
    """What the client had added to the end of its latest user message, and has now left out."""
    position = _latest_request(before)
    if position is None or position >= len(now.originals):
        return None
    old, new = before.originals[position].text, now.originals[position].text
    return old.removeprefix(new) if new and old != new and old.startswith(new) else None


def without_reminder(
    dialect: Dialect, request: Request, transcript: Transcript, known: Iterable[str]
) -> Request:
    """The same request, unless its latest user message ends in a text that is known to be taken back."""
    position, items = _latest_request(transcript), list(transcript.originals)
    if position is None:
        return request
    text = items[position].text
    starts = [len(text) - len(each) for each in known if text.endswith(each)]
    starts += [text.rfind(f"\n{opening}") for opening in PASSING_NOTES]
    if not (start := min((at for at in starts if at > 0), default=0)):
        return request
    items[position] = replace(items[position], text=text[:start])
    return dialect.read(
        dialect.with_messages(request.body, write_messages(dialect, transcript, enumerate(items)))
    )


def answered(dialect: Dialect, request: Request, whole: Json, placeholder: str) -> Request:
    """The request with its reply, and then a stand-in for whatever the human will say."""
    messages = [*request.messages, *dialect.as_history(whole), dialect.message(Role.USER, placeholder)]
    return dialect.read(dialect.with_messages(request.body, messages))


def has_reasoned(dialect: Dialect, transcript: Transcript, whole: Json) -> bool:
    """Whether there is reasoning in the finished turn."""
    reply = (item for message in dialect.as_history(whole) for item in dialect.items_of(message, "reply"))
    return any(
        item.reasoning_size for item in (*transcript.items[_latest_request(transcript) or 0 :], *reply)
    )


def _latest_request(transcript: Transcript) -> int | None:
    items = transcript.originals
    return next(
        (at for at in reversed(range(len(items))) if items[at].role is Role.USER and items[at].editable), None
    )
