"""What a simulated server would do with a prompt: how much of it is cached, and how long the rest takes.

A token is a fixed number of characters of the templated prompt. With one slot the cache holds the last
prompt and its reply, and with more it holds several for each. A token at depth c takes (1 + c/K) / S0
seconds, in both phases.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from os.path import commonprefix
from random import Random
from typing import Literal

import orjson

from hstar.jsonio import Json
from hstar.learning.curves import Curve, Speeds
from hstar.learning.fit import Line
from hstar.learning.samples import NO_DRAFTS, Drafts

Flavour = Literal["llama.cpp", "ollama", "vllm"]

CHARS_PER_TOKEN = 4
PROMPTS_PER_SLOT = 4
DRAFT_TOKENS = 64
ACCEPTED_PER_DRAFT = 48
COPIED_SHARES = (0.3, 0.95)
CHECK_COST = 3
"""Of a drafted token, in prefilled ones. It is more than hstar assumes, as a real server's may be."""
REPLY_OPENING = "<|assistant|>\n"
_REPLY_TOKENS = ("Now ", "let ", "the ", "old ", "job ", "run ", "and ", "see ", "why ", "not ")


@dataclass(frozen=True)
class Machine:
    """The defaults fit llama.cpp's published figures for Qwen3-Coder-30B on a DGX Spark."""

    prefill_s0: float = 3027
    prefill_k: float = 27_052
    decode_s0: float = 61
    decode_k: float = 31_776
    window: int = 262_144
    flavour: Flavour = "llama.cpp"
    prefix_cache: bool = True
    speed: float = 0
    """Times faster than life that it runs. At 0 it never sleeps."""
    model: str = "simulated"
    reply_tokens: int = 32
    """The length of a reply whose request has no `max_tokens`."""
    slots: int = 1
    """Requests that it works on at once."""
    drafted_share: float = 0
    """Of the replies, those that it drafts in part. They are picked at random, and need one slot."""

    @property
    def speeds(self) -> Speeds:
        """The curves that hstar would learn of it."""
        phases = (self.prefill_s0, self.prefill_k), (self.decode_s0, self.decode_k)
        prefill, decode = (Curve(Line(1 / s0, 1 / s0 / k)) for s0, k in phases)
        return Speeds(prefill, decode, prefix_cache=self.prefix_cache)

    def prefill_seconds(self, start: int, end: int) -> float:
        return (end - start) * (1 + (start + end) / 2 / self.prefill_k) / self.prefill_s0

    def decode_seconds(self, start: int, end: int, drafts: Drafts = NO_DRAFTS) -> float:
        steps = (end - start - drafts.accepted) * (1 + (start + end) / 2 / self.decode_k) / self.decode_s0
        return steps + CHECK_COST * self.prefill_seconds(start, start + drafts.drafted)

    def drafts(self, output_tokens: int, random: Random) -> Drafts:
        copies, accepted = (
            random.random() < self.drafted_share,
            int((output_tokens - 1) * random.uniform(*COPIED_SHARES)),
        )
        return Drafts(DRAFT_TOKENS * (accepted // ACCEPTED_PER_DRAFT + 1), accepted) if copies else NO_DRAFTS


@dataclass(frozen=True)
class Served:
    """One request as the server saw it. The seconds are simulated, and those of the request alone."""

    messages: list[Json]
    prompt_tokens: int
    cached_tokens: int
    output_tokens: int
    prefill_seconds: float
    decode_seconds: float
    drafts: Drafts = NO_DRAFTS


class TooLong(Exception):
    def __init__(self, prompt_tokens: int, output_cap: int) -> None:
        self.prompt_tokens, self.output_cap = prompt_tokens, output_cap


class Cache:
    def __init__(self) -> None:
        self._held: list[list[str]] = []
        """Prompts with their replies, oldest first."""
        self._random = Random(0)

    def serve(
        self, machine: Machine, messages: list[Json], tools: list[Json] | None, output_cap: int | None
    ) -> Served:
        """Raises TooLong where the machine's flavour refuses the request."""
        preamble = orjson.dumps(tools).decode() if tools else ""
        pieces = [_templated(message) for message in messages]
        if machine.flavour == "ollama":
            room = machine.window * CHARS_PER_TOKEN - len(preamble + REPLY_OPENING)
            kept = _survivors(messages, pieces, room)
            messages, pieces = [messages[index] for index in kept], [pieces[index] for index in kept]
        prompt = [preamble, *pieces, REPLY_OPENING]
        depth = sum(map(len, prompt)) // CHARS_PER_TOKEN
        wanted = output_cap or machine.reply_tokens

        if machine.flavour == "ollama":
            depth, output = depth if depth <= machine.window else machine.window // 2, wanted
        elif depth >= machine.window or (
            machine.flavour == "vllm" and depth + (output_cap or 0) > machine.window
        ):
            raise TooLong(depth, output_cap or 0)
        else:
            output = min(wanted, machine.window - depth)

        shared = max((_shared_length(held, prompt) for held in self._held), default=0)
        cached = min(shared // CHARS_PER_TOKEN, depth - 1) if machine.prefix_cache else 0
        others = [held for held in self._held if held[:-1] != prompt[: len(held) - 1]]
        self._held = [*others, [preamble, *pieces, REPLY_OPENING + "".join(reply_tokens(output))]]
        del self._held[: -(machine.slots * PROMPTS_PER_SLOT if machine.slots > 1 else 1)]
        drafts = machine.drafts(output, self._random)
        # The prefill yields the first token of the reply.
        decoding = machine.decode_seconds(depth, depth + output - 1, drafts)
        return Served(
            messages, depth, cached, output, machine.prefill_seconds(cached, depth), decoding, drafts
        )


def reply_tokens(count: int) -> list[str]:
    return list(islice(cycle(_REPLY_TOKENS), count))


def _templated(message: Json) -> str:
    content, calls = message.get("content") or "", message.get("tool_calls")
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    called = "".join(f"\n{call['function']['name']}({call['function']['arguments']})" for call in calls or ())
    return f"<|{message['role']}|>\n{text}{called}"


def _survivors(messages: Sequence[Json], pieces: Sequence[str], room: int) -> list[int]:
    """Ollama drops the oldest messages until the rest fit, sparing only system messages and the last."""
    excess, kept = sum(map(len, pieces)) - room, []
    for index, message in enumerate(messages):
        if excess > 0 and message["role"] != "system" and index < len(messages) - 1:
            excess -= len(pieces[index])
        else:
            kept.append(index)
    return kept


def _shared_length(held: Sequence[str], prompt: Sequence[str]) -> int:
    length = 0
    for old, new in zip(held, prompt, strict=False):
        if old != new:
            return length + len(commonprefix([old, new]))  # noqa: RUF071 (characters are meant)
        length += len(new)
    return length
