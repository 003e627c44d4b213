"""A rewrite while it is being decided, and its sealing into a plan."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from hstar.compaction.limits import Limits, aged_edit, length_of
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Edit, Mark, Pieces, Plan, Span, gaps_of, short_hashes
from hstar.compaction.render import forwarded_size
from hstar.compaction.story import Entry, quoted_appendix, size_of_entries, tell
from hstar.messages.items import TEXT, Item
from hstar.messages.steps import Layout


@dataclass
class Draft:
    items: Sequence[Item]
    layout: Layout
    dropped: set[int] = field(default_factory=set)
    edits: dict[tuple[int, int], Edit] = field(default_factory=dict)
    unreasoned: set[int] = field(default_factory=set)
    unattached: Counter[int] = field(default_factory=Counter)
    """How many images each item loses."""
    instructions: Sequence[Entry] = ()
    digest: Sequence[Entry] = ()
    is_trim: bool = False
    """It is made for a limit on count or age, and has that rule's notice."""

    def cut(self, edits: Iterable[Edit]) -> None:
        """Add edits. Of two for the same text, the shorter result stands."""
        for edit in edits:
            key = (edit.item, edit.part)
            self.edits[key] = min(self.edits.get(key, edit), edit, key=length_of)

    def apply_age_rules(self, limits: Limits) -> None:
        spared = self.dropped | self.layout.requests
        kept = (index for index in range(self.layout.task_end, len(self.items)) if index not in spared)
        self.cut(filter(None, (aged_edit(self.items, index, limits) for index in kept)))

    @property
    def lost(self) -> set[int]:
        """The items that are dropped or cut."""
        return self.dropped | {edit.item for edit in self.edits.values() if not edit.is_attachment}

    @property
    def emptied(self) -> int:
        """The characters of arguments that are shown as empty. Only such edits have no mark."""
        unmarked = (
            edit for edit in self.edits.values() if all(isinstance(piece, Span) for piece in edit.pieces)
        )
        return sum(len(self.items[edit.item].parts[edit.part]) - length_of(edit) for edit in unmarked)

    @property
    def size(self) -> int:
        return forwarded_size(self.seal(), self.items)

    def seal(self, previous: Plan | None = None) -> Plan:
        marked = dict(self.edits)
        for index, count in self.unattached.items():
            whole = Edit(index, TEXT, (Span(index, TEXT, 0, len(self.items[index].text)),))
            pieces = (Mark(Phrase.IMAGES_REMOVED, count), *marked.get((index, TEXT), whole).pieces)
            marked[index, TEXT] = Edit(index, TEXT, pieces)
        edits = tuple(edit for key, edit in sorted(marked.items()) if edit.item not in self.dropped)
        unreasoned = tuple(sorted(self.unreasoned - self.dropped))
        touched = max((*(edit.item for edit in edits), *unreasoned), default=0)
        # The newest turns stay out of reach if they can, since some clients change them next turn.
        reach = max(self.layout.tail, touched + 1, previous.reach if previous else 0)
        records = tell(self.items, self.layout, self.dropped, [*self.digest, *self.instructions])
        moved = self.layout.appendix if self.dropped and records[0].host == self.layout.host else ()
        if moved:
            records[0] = records[0]._replace(
                pieces=quoted_appendix(self.items, self.layout) + records[0].pieces
            )
        *earlier, (host, digest) = records
        return Plan(
            generation=previous.generation + 1 if previous else 1,
            reach=reach,
            born=len(self.items),
            hashes=short_hashes(self.items[:reach]),
            gaps=gaps_of(sorted([*moved, *self.dropped])),
            edits=edits,
            unreasoned=unreasoned,
            host=host,
            digest=digest,
            notice=self._notice(host) if self.layout.host is not None else (),
            earlier=tuple(earlier),
            instructions_size=size_of_entries(self.items, self.instructions),
            digest_size=size_of_entries(self.items, self.digest),
        )

    def _notice(self, host: int) -> Pieces:
        counts = {
            Phrase.ARGUMENTS_EMPTIED: self.emptied,
            Phrase.REASONING_REMOVED: len(self.unreasoned),
        }
        if self.is_trim:
            counts[Phrase.TRIMMED] = len(self.dropped)
        else:
            counts[Phrase.REMOVED] = sum(index > host for index in self.dropped)
        return tuple(Mark(phrase, count) for phrase, count in counts.items() if count)
