"""Why requests failed, in words. What a server said stays out, since it may quote a prompt."""

from dataclasses import dataclass

from hstar.errors import CopiedMark, Frozen, RequestError, TooLong
from hstar.store.rows import LedgerRow
from hstar.telemetry.display import plural

TELLING_REFUSALS = 3
"""Fewer in a row, from a server that has answered others, are likely to be the requests' own fault."""

_BY_CODE = {
    "upstream_unreachable": "The server could not be reached. Check that it is running, and --upstream.",
    "upstream_timeout": "The server sent nothing for as long as upstream_timeout.",
    "upstream_broke_off": "The server broke off its reply. Look for a crash in its log.",
    "upstream_bad_reply": "The server sent something that is not a model's reply. Check --upstream.",
    "model_not_allowed": "The key may not use that model.",
    "invalid_json": "The body was not valid JSON.",
    "invalid_value": "The body did not have the shape that its route takes.",
    "context_length_exceeded": "Even compacted, the prompt did not fit the window.",
    "internal_error": "hstar failed on it. Its log has the details.",
}
_BY_STATUS = {
    401: "It needs a valid key: see upstream_api_key.",
    403: "It needs a valid key: see upstream_api_key.",
    404: "It may not have that model, or that route.",
    429: "It is overloaded.",
}
_ELSEWHERE = "The error that the client got says more."


def reason_for(code: str | None, status: int | None) -> str:
    """The status of a stream that had begun is 200, and says nothing."""
    answered = f"answered {status}" if status and status >= 400 else "reported an error"
    if code == "upstream_error":
        return f"The server {answered}. {_BY_STATUS.get(status or 0, _ELSEWHERE)}"
    return _BY_CODE.get(code or "") or f"hstar {answered}{f', {code}' if code else ''}. {_ELSEWHERE}"


def why_failed(row: LedgerRow) -> str:
    return reason_for(row.error or (row.outcome if row.outcome == "upstream_error" else None), row.status)


@dataclass(slots=True)
class Chats:
    """How a server's latest chats went. It may list its models and still fail every one."""

    failures: int = 0
    """In a row."""
    code: str = ""
    status: int = 0
    has_answered: bool = False

    def answered(self) -> None:
        self.failures, self.has_answered = 0, True

    def failed(self, error: RequestError) -> None:
        """Whether it answers at all is asked afresh each time, and hstar's own refusals are not its fault."""
        if not isinstance(error, CopiedMark | Frozen | TooLong) and error.code != "upstream_unreachable":
            self.failures, self.code, self.status = self.failures + 1, error.code, error.status

    @property
    def trouble(self) -> str | None:
        """As the end of a sentence about it."""
        is_excused = self.has_answered and self.status < 500 and self.failures < TELLING_REFUSALS
        if not self.failures or is_excused:
            return None
        chats = "chat" if self.failures == 1 else plural(self.failures, "chat")
        reason = reason_for(self.code, self.status).rstrip(".")
        return f"lists its models, but failed its latest {chats}. {reason}"
