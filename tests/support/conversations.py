"""Prompts and measurements, for tests of conversation/ that need no server."""

from hstar.conversation.assess import Conditions, assess
from hstar.conversation.decide import Rules, decision_for
from hstar.conversation.prompt import Prompt, Rendered
from hstar.conversation.state import ConversationState
from hstar.dialects.registry import CHAT
from hstar.dialects.transcript import Transcript, read_transcript
from hstar.learning.samples import Measurement
from hstar.learning.workload import WorkloadStats
from hstar.sanitize.first_sight import FirstSight
from hstar.settings import Tuning
from tests.support.agent import Agent

FRESH = ConversationState.starting_from(WorkloadStats())
SMALL = Conditions(Tuning(threshold=4000, keep=2500), window=32_768, speeds=None)


def request_after(steps, **agent):
    """An agent's request once it has read this many files."""
    reader = Agent(**agent)
    for number in range(steps):
        reader.read(f"part{number}")
    return CHAT.read({"messages": reader.messages})


def prompt_after(steps, **agent):
    return Prompt(read_transcript(CHAT, request_after(steps, **agent), FirstSight(), Transcript(), 0))


def prompt_of(messages):
    return Prompt(read_transcript(CHAT, CHAT.read({"messages": messages}), FirstSight(), Transcript(), 0))


def compacted(prompt):
    decision = decision_for("threshold", assess(FRESH, prompt, SMALL)[1])
    plan = decision.carry_out(prompt, Rules.of(SMALL.tuning))
    return Prompt(prompt.transcript, Rendered.of(plan, prompt.transcript))


def measured(prompt_tokens, output_tokens=50, **fields):
    unknown = dict.fromkeys(
        ("cached_tokens", "guess", "prefill_seconds", "decode_seconds", "first_token_wait")
    )
    plain = {"at": 0.0, "total_wait": 1.0, "queued": False, "shared": False}
    return Measurement(prompt_tokens=prompt_tokens, output_tokens=output_tokens, **unknown | plain | fields)
