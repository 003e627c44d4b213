"""What is forwarded: a transcript, seen through the plan in force and any preamble that is held."""

from dataclasses import dataclass
from functools import cached_property
from os.path import commonprefix

from hstar.compaction.plan import Plan
from hstar.compaction.render import render
from hstar.dialects.base import Dialect
from hstar.dialects.preamble import Preamble
from hstar.dialects.transcript import Transcript, write_messages
from hstar.jsonio import Json
from hstar.messages.items import Item, Placed, estimate_tokens
from hstar.preamble.steady import Held


@dataclass(frozen=True)
class Rendered:
    """A plan and its result, kept so that later turns need not render it again."""

    plan: Plan
    link: bytes
    """The chain's hash at the plan's reach."""
    placed: list[Placed]
    size: int
    last_read: Item
    hidden_before: int

    @classmethod
    def of(cls, plan: Plan, transcript: Transcript) -> "Rendered":
        placed, last = render(plan, transcript.items), plan.reach - 1
        size, hidden_before = sum(item.size for _, item in placed), min(transcript.hidden_before, plan.reach)
        return cls(plan, transcript.chain[last], placed, size, transcript.items[last], hidden_before)

    def carried_to(self, transcript: Transcript) -> "Rendered | None":
        """The same plan for a later request, if it applies to that one."""
        last = self.plan.reach - 1
        if len(transcript.items) < self.plan.born or transcript.chain[last] != self.link:
            return None
        # A message that was read again may differ in what the chain leaves out, such as ids.
        same_sizes = min(transcript.hidden_before, self.plan.reach) == self.hidden_before
        return (
            self
            if same_sizes and transcript.items[last] is self.last_read
            else Rendered.of(self.plan, transcript)
        )


@dataclass(frozen=True)
class Prompt:
    transcript: Transcript
    rendered: Rendered | None = None
    held: Held | None = None

    @property
    def preamble(self) -> Preamble:
        """As it is forwarded."""
        return self.held.forwarded if self.held else self.transcript.preamble

    @property
    def is_steadied(self) -> bool:
        return self.held is not None and (bool(self.held.notes) or self.preamble != self.transcript.preamble)

    @property
    def plan(self) -> Plan | None:
        return self.rendered.plan if self.rendered else None

    @property
    def size(self) -> int:
        """Estimated tokens, before calibration."""
        size = self.original_size + (self.held.size if self.held else 0)
        if self.rendered is None:
            return size
        return size - self.transcript.size_to(self.rendered.plan.reach) + self.rendered.size

    @property
    def original_size(self) -> int:
        return self.transcript.preamble.size + self.transcript.size_from()

    @cached_property
    def head_size(self) -> int:
        return self.transcript.preamble.size + self.transcript.size_to(self.transcript.task_end)

    def kept(self) -> list[Placed]:
        placed, reach = (self.rendered.placed, self.rendered.plan.reach) if self.rendered else ([], 0)
        placed = [*placed, *enumerate(self.transcript.items[reach:], reach)]
        return self.held.written_into(placed) if self.held else placed

    def written_into(self, body: Json, dialect: Dialect) -> Json:
        is_steadied = self.is_steadied
        if self.rendered is None and not self.transcript.shaped and not is_steadied:
            return body
        messages = write_messages(dialect, self.transcript, self.kept())
        if not is_steadied:
            return dialect.with_messages(body, messages)
        return dialect.with_prompt(body, self.preamble, messages[len(self.transcript.preamble.messages) :])

    def continues(self, earlier: "Prompt") -> bool:
        """Whether the client only added to the history that it sent then. The preamble may differ."""
        count = len(earlier.transcript.chain)
        return self.transcript.chain[max(0, count - 1) : count] == earlier.transcript.chain[-1:]

    def follows(self, earlier: "Prompt") -> bool:
        """The same, under the same preamble."""
        return self.continues(earlier) and self.preamble == earlier.preamble

    def extends(self, earlier: "Prompt") -> bool:
        """Whether the server sees the earlier prompt with more after it."""
        notes, before = (each.held.notes if each.held else () for each in (self, earlier))
        return self.plan is earlier.plan and self.follows(earlier) and notes[: len(before)] == before

    def shared_size(self, earlier: "Prompt") -> int:
        """Estimated size of the start that the two prompts have in common."""
        if self.preamble != earlier.preamble:
            return 0
        size = self.transcript.preamble.size
        for (_, new), (_, old) in zip(self.kept(), earlier.kept(), strict=False):
            if new != old:
                return size + estimate_tokens(commonprefix([new.text, old.text]))  # noqa: RUF071
            if new.reasoning_hidden != old.reasoning_hidden:
                return size
            size += new.size
        return size
