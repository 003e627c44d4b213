"""Put a digest together within its room.

Conclusions and the account of events come first, and each section may take a share of the room.
Whatever they leave goes to excerpts and then to names, which quote only what the rest of the
prompt does not already show.
"""

from collections.abc import Sequence
from functools import cached_property

from hstar.compaction.digest.conclusions import write_conclusions
from hstar.compaction.digest.excerpts import Covered, Excerpts, list_names
from hstar.compaction.digest.log import write_events
from hstar.compaction.digest.passages import passages_of, split_item
from hstar.compaction.digest.relevance import Candidate, appraise, working_read
from hstar.compaction.digest.revisions import Revisions
from hstar.compaction.digest.sources import is_logged
from hstar.compaction.draft import Draft
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Pieces, Span
from hstar.compaction.quoting import DigestBuffer
from hstar.compaction.render import render, spell
from hstar.messages.items import Item, Role

CONCLUSIONS_SHARE = 0.16
NAMES_SHARE = 0.22
WHOLE_FILE_SHARE = 0.45
"""The newest read of the file being edited is quoted whole if it takes no more than this."""
LOGGED_ITEMS = 2000
SMALLEST_TOKENS = 150
"""With less room than this there is only the notice that messages were removed."""


class DigestWriter:
    """Writes digests for drafts of one compaction, appraising the history only once."""

    def __init__(self, items: Sequence[Item], task_end: int) -> None:
        self._items = items
        self._task_end = task_end

    @cached_property
    def _candidates(self) -> list[Candidate]:
        return appraise(self._items, self._task_end)

    def write(self, draft: Draft, room: int) -> Pieces:
        if room < SMALLEST_TOKENS or draft.layout.host is None:
            return ()
        items = self._items
        buffer = DigestBuffer(items, room)
        buffer.room -= buffer.size_of([Mark(Phrase.OPENING), Mark(Phrase.CLOSING)])
        dropped = sorted(draft.dropped)[-LOGGED_ITEMS:]
        quoted = [piece for piece in draft.instructions if isinstance(piece, Span)]
        write_conclusions(buffer, dropped, quoted, int(room * CONCLUSIONS_SHARE))
        write_events(buffer, dropped, room)
        self._write_quotations(buffer, draft, names_room=int(room * NAMES_SHARE))
        return (Mark(Phrase.OPENING), *buffer.pieces, Mark(Phrase.CLOSING)) if buffer.pieces else ()

    def _write_quotations(self, buffer: DigestBuffer, draft: Draft, names_room: int) -> None:
        items = self._items
        plan = draft.seal()
        kept = [*render(plan, items), *enumerate(items[plan.reach :], plan.reach)]
        logged = "\n".join(spell([piece], items) for piece in buffer.pieces if isinstance(piece, Span))
        covered = Covered()
        covered.add(split_item(Item(Role.USER, logged)))
        for index, item in kept:
            covered.add(passages_of(item) if item is items[index] else split_item(item))
        lost = draft.lost
        candidates = [
            each._replace(lines={}) if _is_listed(items, each, logged) else each
            for each in self._candidates
            if each.source.item in lost
        ]

        oldest = candidates[-1].source.item if candidates else len(items)
        excerpts = Excerpts(buffer, candidates, covered, Revisions(items, oldest, plan.reach))
        working = working_read(self._candidates)
        if working in draft.dropped and items[working].size <= buffer.room * WHOLE_FILE_SHARE:
            excerpts.take_whole(working)
        excerpts.fill(buffer.room - names_room)
        quoted = excerpts.pieces()
        prompt = "\n".join([logged, spell(quoted, items), *(part for _, item in kept for part in item.parts)])
        names = list_names(buffer, candidates, covered, prompt, buffer.room - buffer.size_of(quoted))
        excerpts.fill(buffer.room - buffer.size_of(names))
        buffer.write([*excerpts.pieces(), *names])


def _is_listed(items: Sequence[Item], candidate: Candidate, logged: str) -> bool:
    """A short command needs no excerpt if the account of events has it, and a path is listed as a name."""
    source, passage, *_ = candidate
    if not is_logged(source, passage):
        return False
    return bool(source.file) or items[source.item].parts[passage.part][passage.start : passage.end] in logged
