"""What drafting from the prompt would have gained on recorded conversations."""

from dataclasses import dataclass

from hstar.dialects.chat.family import read_message
from hstar.drafting.drafters import Drafter
from hstar.drafting.lookup import SEARCHED_CHARS, as_written, drafts_for
from hstar.learning.curves import Speeds
from hstar.messages.items import Role
from hstar.recordings.recording import Recording
from hstar.telemetry.drafting import Drafting, expected


@dataclass
class DraftTally:
    """Over the whole history, as a server without hstar would have it."""

    drafter: Drafter
    speeds: Speeds
    scale: float
    """The server's tokens for each estimated one."""
    tokens: int = 0
    accepted: int = 0
    plain_seconds: float = 0.0
    drafted_seconds: float = 0.0

    def add(self, recording: Recording) -> None:
        history, depth = "", 0
        for item in (read_message(message, "") for message in recording.messages):
            text, tokens = as_written([item], json_calls=False), round(item.size * self.scale)
            if item.role is Role.ASSISTANT:
                drafts = drafts_for(self.drafter, history, text, tokens)
                self.tokens, self.accepted = self.tokens + tokens, self.accepted + drafts.accepted
                self.plain_seconds += self.speeds.writing_seconds(depth, tokens)
                self.drafted_seconds += self.speeds.writing_seconds(depth, tokens, drafts)
            history, depth = f"{history[-SEARCHED_CHARS:]}{text}\n", depth + tokens

    @property
    def drafting(self) -> Drafting | None:
        if not (self.tokens and self.speeds.decode):
            return None
        share = self.accepted / self.tokens
        return expected(share, self.plain_seconds, self.drafted_seconds, self.drafter.advice)
