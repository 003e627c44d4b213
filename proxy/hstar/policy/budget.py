"""Turn budgets: how long the model has worked since the human last spoke, read from the history alone."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

from hstar.messages.items import Item, Role
from hstar.messages.speakers import human_spoke
from hstar.messages.steps import causes

DEFAULT_LIMITS: Mapping[str, int] = MappingProxyType(
    {
        "quick_lookup": 5,
        "brief_generation": 10,
        "email_compose": 15,
        "general": 25,
        "onboarding": 30,
        "research": 40,
    }
)

SCANNED_CHARS = 2000
QUICK_LOOKUP_CHARS = 300
"""A longer message is no quick lookup, whatever words it holds."""

_KEYWORDS = {  # the most generous first: too long a leash costs less than too short a one
    "research": b"research, researching, investigate, investigation, analyse, analyze, analysis, compare, "
    b"deep dive",
    "onboarding": b"onboard, onboarding, get started, getting started, set me up, walk me through",
    "email_compose": b"email, emails, e mail, e mails, compose, draft, reply to",
    "brief_generation": b"brief, briefing, a summary, summary of, summarise, summarize, recap, digest",
    "quick_lookup": b"lookup, look up, quick, define, what is, what s, who is, who s, when is, where is, "
    b"where s, how many, how much",
}
_PHRASES = [
    (name, phrase.split()[-1], b" %b " % phrase)
    for name, phrases in _KEYWORDS.items()
    for phrase in phrases.split(b", ")
]
_WORDS_ONLY = bytes(ord(chr(byte).lower() if re.match(rb"\w", bytes([byte])) else " ") for byte in range(256))
"""A translation table. Every new conversation is scanned, and this is far quicker than a regex."""

_QUESTION = re.compile(r"\s*+\[hstar\] Paused after \d+ turns? ")


@dataclass(frozen=True)
class Budget:
    task_type: str
    limit: int
    used: int
    """Model turns since the human last spoke."""
    total: int

    @property
    def exhausted(self) -> bool:
        return self.used >= self.limit

    @property
    def last_turn(self) -> bool:
        """The call about to be made is the last that the limit allows."""
        return self.used == self.limit - 1


def task_type_of(items: Sequence[Item]) -> str:
    request = next((item.text for item in items if item.role is Role.USER), "")
    words = request[:SCANNED_CHARS].encode().translate(_WORDS_ONLY).split()
    present, spaced = set(words), b" %b " % b" ".join(words)
    found = (name for name, last_word, phrase in _PHRASES if last_word in present and phrase in spaced)
    task_type = next(found, "general")
    return "general" if task_type == "quick_lookup" and len(request) > QUICK_LOOKUP_CHARS else task_type


def count_turns(items: Sequence[Item]) -> tuple[int, int]:
    """Model turns since the human last spoke, and in total."""
    actions = {result: action for result, (_, action) in causes(items).items()}
    used = total = 0
    in_turn = asked = False
    for index, item in enumerate(items):
        if item.role is Role.ASSISTANT:
            asked = _QUESTION.match(item.text) is not None
            if not asked and not in_turn:
                used, total = used + 1, total + 1
        elif (asked and item.role is Role.USER) or human_spoke(items, index, actions.get(index)):
            used = 0
        in_turn = item.role is Role.ASSISTANT and not asked
    return used, total


def continuation_question(budget: Budget) -> str:
    turns = "turn" if budget.used == 1 else "turns"
    return (
        f"[hstar] Paused after {budget.used} {turns} on this task "
        f"(type {budget.task_type}, limit {budget.limit}, {budget.total} in total). "
        "Shall I continue? Reply to go on, or tell me what to do instead."
    )
