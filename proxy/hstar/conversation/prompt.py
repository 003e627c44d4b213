"""What is forwarded: a transcript, under the plan in force, any preamble that is held, and lean tools."""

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
from hstar.preamble.lean import Lean, with_manuals
from hstar.preamble.notes import Note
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
    lean: Lean | None = None

    @property
    def full_preamble(self) -> Preamble:
        """As it would be forwarded with every tool whole."""
        return self.held.forwarded if self.held else self.transcript.preamble

    @cached_property
    def preamble(self) -> Preamble:
        """As it is forwarded."""
        if self.lean is None:
            return self.full_preamble
        return self.lean.having_called(self.transcript.items[: self._cut]).applied_to(self.full_preamble)

    @cached_property
    def manuals(self) -> tuple[Note, ...]:
        if self.lean is None:
            return ()
        items = self.transcript.items
        told_at = self.held.known_before if self.held else lambda _: self.transcript.preamble
        return self.lean.having_called(items[: self._cut]).manuals(items, self._cut, told_at)

    @property
    def _cut(self) -> int:
        """From here on, every item is forwarded."""
        return self.plan.gaps[-1][1] if self.plan and self.plan.gaps else 0

    @property
    def changes_preamble(self) -> bool:
        return bool(self.held and self.held.notes) or self.preamble != self.transcript.preamble

    @cached_property
    def preamble_size(self) -> int:
        """With the manuals, which a compaction only moves."""
        shed = self.full_preamble.size - self.preamble.size if self.lean else 0
        manuals = sum(estimate_tokens(manual.text) for manual in self.manuals)
        return self.transcript.preamble.size - shed + manuals

    @property
    def plan(self) -> Plan | None:
        return self.rendered.plan if self.rendered else None

    @property
    def size(self) -> int:
        """Estimated tokens, before calibration."""
        size = self.preamble_size + self.transcript.size_from() + (self.held.size if self.held else 0)
        if self.rendered is None:
            return size
        return size - self.transcript.size_to(self.rendered.plan.reach) + self.rendered.size

    @property
    def original_size(self) -> int:
        return self.transcript.preamble.size + self.transcript.size_from()

    @cached_property
    def head_size(self) -> int:
        return self.preamble_size + self.transcript.size_to(self.transcript.task_end)

    def kept(self) -> list[Placed]:
        placed, reach = (self.rendered.placed, self.rendered.plan.reach) if self.rendered else ([], 0)
        placed = with_manuals([*placed, *enumerate(self.transcript.items[reach:], reach)], self.manuals)
        return self.held.written_into(placed) if self.held else placed

    def written_into(self, body: Json, dialect: Dialect) -> Json:
        changes_preamble = self.changes_preamble
        if self.rendered is None and not self.transcript.shaped and not changes_preamble:
            return body
        messages = write_messages(dialect, self.transcript, self.kept())
        if not changes_preamble:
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
        same_notes = (
            notes[: len(before)] == before and self.manuals[: len(earlier.manuals)] == earlier.manuals
        )
        return self.plan is earlier.plan and self.follows(earlier) and same_notes

    def shared_size(self, earlier: "Prompt") -> int:
        """Estimated size of the start that the two prompts have in common."""
        if self.preamble != earlier.preamble:
            return 0
        size = self.preamble.size if self.lean else self.transcript.preamble.size
        for (_, new), (_, old) in zip(self.kept(), earlier.kept(), strict=False):
            if new != old:
                return size + estimate_tokens(commonprefix([new.text, old.text]))  # noqa: RUF071
            if new.reasoning_hidden != old.reasoning_hidden:
                return size
            size += new.size
        return size
