"""The settings that shape a turn, which a workspace may override."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from hstar.adaptations import Adaptation
from hstar.repair.rules import Rule
from hstar.settings.section import Section, listed, off_for_false

PRESETS: dict[str, dict[str, Any]] = {
    "window": {"max_messages": 20, "keep_last": 4, "reply_chars": 500, "tool_result_chars": 2000},
    "sanitize": {"check_python": True, "drop_blank_lines": True, "shorten_old": True},
}


def _tokens(value: Any) -> int | Literal["auto"]:
    text = str(value).strip().lower()
    if text == "auto":
        return "auto"
    if not text.isdecimal() or not int(text):
        raise ValueError("must be auto or a whole number of tokens, such as 12000")
    return int(text)


def _tokens_or_share(value: Any) -> int | str:
    text = str(value).strip()
    try:
        if not text.endswith("%"):
            return _tokens(text)
        if 0 < float(text[:-1]) <= 100:
            return text
    except ValueError:
        pass
    raise ValueError("must be auto, a whole number of tokens such as 24000, or a share such as 70%")


def _one_or_more(value: Any) -> Any:
    """Commas mean something in a pattern, so they do not part one from the next."""
    return [value] if isinstance(value, str) else value


class Tuning(Section):
    """The settings that a workspace may override."""

    threshold: Annotated[int | str, BeforeValidator(_tokens_or_share)] = "auto"
    """Compact at this prompt size: auto (the learned H*), tokens, or a share of the window such as 70%."""
    keep: Annotated[int | str, BeforeValidator(_tokens)] = "auto"
    """Prompt size after a compaction, head included: auto or tokens."""
    objective: Literal["total", "prefill"] = "total"
    """The time that H* minimises."""
    prefer: Literal["speed", "balanced", "memory"] = "balanced"
    """How much time to give up for keeping more history."""
    min_history: PositiveInt | None = None
    """Tokens of history that an automatic compaction keeps. Overrides the floor that `prefer` sets."""
    min_growth: PositiveInt | None = None
    """Tokens of growth between automatic compactions. Overrides the floor that `prefer` sets."""
    loss_weight: NonNegativeFloat = 1.0
    """λ, the weight of time lost to fetching dropped content again. 0 ignores it."""
    shadow: bool = False
    """Learn and report what would be saved, but change nothing."""
    inspect: bool = False
    """Hold each run's latest prompt in memory, to read and search on its page."""
    prewarm: bool = True
    """Compact and prefill between turns, where that is safe and pays."""
    steady_preamble: bool = True
    """Keep the server's cache when a client reorders its tools, changes a date or adds a rule."""
    lean_tools: bool | None = None
    """Shorten the descriptions of tools that are not in use. By default, only if they crowd the window."""
    whole_tools: Annotated[list[str], BeforeValidator(listed)] = []
    """Tools whose descriptions are never shortened. * stands for any characters."""
    adapt: Annotated[Literal["auto", "always", "off"], BeforeValidator(off_for_false)] = "auto"
    """Fit requests to the server and its chat template: where it needs that, always, or not at all."""
    adapt_except: Annotated[list[Adaptation], BeforeValidator(listed)] = []
    """Adaptations never to make: system_messages, alternation, function_tools, schemas, token_count,
    retold_history."""

    instruction_share: Annotated[float, Field(gt=0, le=0.75)] = 0.25
    """Share of the window that earlier instructions may take before any is left out."""
    pin_tools: Annotated[list[str], BeforeValidator(listed)] = []
    """Tools whose results are always kept. * stands for any characters."""
    pin_patterns: Annotated[list[re.Pattern[str]], BeforeValidator(_one_or_more)] = []
    """Regular expressions. A paragraph that matches one is always kept."""
    recall: bool = True
    """Attach removed passages to a human's message that refers to them."""

    summarize: bool = False
    """Add a model's summary to each digest. This stores conversation text."""
    summary_model: str | None = None
    """The model that writes summaries; by default the conversation's own."""
    summary_tokens: PositiveInt = 400
    """The longest summary."""
    summary_timeout: PositiveFloat = 60
    """Seconds to wait for a summary."""

    preset: Annotated[list[Literal["window", "sanitize"]], BeforeValidator(listed)] = []
    """Named groups of the rules below: window, sanitize."""
    max_messages: PositiveInt | None = None
    """Most messages to forward after the system prompt, the task included."""
    exact_window: bool = False
    """Slide the message window every turn, which breaks the prefix cache every turn."""
    keep_last: Annotated[int, Field(ge=4)] = 4
    """Newest messages that always stay whole."""
    reply_chars: PositiveInt | None = None
    """Cut older assistant replies to this many characters."""
    tool_result_chars: PositiveInt | None = None
    """Cap each tool result at this many characters."""
    tool_result_chars_by_tool: dict[str, PositiveInt] = {}
    """Caps for the results of particular tools."""
    check_python: bool = False
    """Flag fenced Python that does not parse."""
    drop_blank_lines: bool = False
    """Remove blank lines outside code."""
    shorten_old: bool = False
    """Keep only the first 300 and last 200 characters of older messages."""

    repair: bool = True
    """Check JSON replies and tool arguments, and repair what can be repaired."""
    repair_attempts: NonNegativeInt = 2
    """Times to ask the model to correct its JSON."""
    repair_tool_calls: bool = False
    """Ask the model to correct tool arguments too."""
    repair_streams: bool = False
    """Hold streamed replies that may need repair until they are checked."""
    repair_model: str | None = None
    """The model that corrects JSON; by default the one that wrote it."""
    repair_rules: list[Rule] = []
    """Checks of meaning, beyond the schema's."""

    turn_budgets: bool = False
    """Stop and ask after a task type's limit of model turns."""
    turn_limits: dict[str, PositiveInt] = {}
    """Limits by task type. Giving any turns budgets on."""

    def allows(self, adaptation: Adaptation) -> bool:
        return self.adapt != "off" and not self.shadow and adaptation not in self.adapt_except

    @model_validator(mode="before")
    @classmethod
    def _expand_presets(cls, given: Any) -> Any:
        names = listed(given.get("preset")) if isinstance(given, dict) else None
        for name in names if isinstance(names, list) else ():
            given = PRESETS.get(str(name), {}) | given
        return given

    @model_validator(mode="after")
    def _keep_is_below_threshold(self) -> Self:
        if isinstance(self.keep, int) and isinstance(self.threshold, int) and self.keep >= self.threshold:
            raise ValueError(f"keep ({self.keep}) must be less than threshold ({self.threshold})")
        return self
