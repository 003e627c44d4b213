"""What is forwarded: a transcript, seen through the plan in force."""

from dataclasses import dataclass
from functools import cached_property
from os.path import commonprefix

from hstar.compaction.plan import Plan
from hstar.compaction.render import render
from hstar.dialects.base import Dialect
from hstar.dialects.transcript import Transcript, write_messages
from hstar.jsonio import Json
from hstar.messages.items import Item, Placed, estimate_tokens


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

    @property
    def plan(self) -> Plan | None:
        return self.rendered.plan if self.rendered else None

    @property
    def size(self) -> int:
        """Estimated tokens, before calibration."""
        if self.rendered is None:
            return self.original_size
        return self.original_size - self.transcript.size_to(self.rendered.plan.reach) + self.rendered.size

    @property
    def original_size(self) -> int:
        return self.transcript.preamble.size + self.transcript.size_from()

    @cached_property
    def head_size(self) -> int:
        return self.transcript.preamble.size + self.transcript.size_to(self.transcript.task_end)

    def kept(self) -> list[Placed]:
        placed, reach = (self.rendered.placed, self.rendered.plan.reach) if self.rendered else ([], 0)
        return [*placed, *enumerate(self.transcript.items[reach:], reach)]

    def written_into(self, body: Json, dialect: Dialect) -> Json:
        if self.rendered is None and not self.transcript.shaped:
            return body
        return dialect.with_messages(body, write_messages(dialect, self.transcript, self.kept()))

    def continues(self, earlier: "Prompt") -> bool:
        """Whether the client only added to the history that it sent then. The preamble may differ."""
        count = len(earlier.transcript.chain)
        return self.transcript.chain[max(0, count - 1) : count] == earlier.transcript.chain[-1:]

    def follows(self, earlier: "Prompt") -> bool:
        """The same, under the same preamble."""
        return self.continues(earlier) and self.transcript.preamble == earlier.transcript.preamble

    def extends(self, earlier: "Prompt") -> bool:
        """Whether the server sees the earlier prompt with more after it."""
        return self.plan is earlier.plan and self.follows(earlier)

    def shared_size(self, earlier: "Prompt") -> int:
        """Estimated size of the start that the two prompts have in common."""
        if self.transcript.preamble != earlier.transcript.preamble:
            return 0
        size = self.transcript.preamble.size
        for (_, new), (_, old) in zip(self.kept(), earlier.kept(), strict=False):
            if new != old:
                return size + estimate_tokens(commonprefix([new.text, old.text]))  # noqa: RUF071
            if new.reasoning_hidden != old.reasoning_hidden:
                return size
            size += new.size
        return size
