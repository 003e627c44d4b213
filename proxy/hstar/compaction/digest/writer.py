"""Put a digest together within its room.

The story's chapters come first, and may take a share of the room.
Whatever they leave goes to excerpts and then to names, which quote only what the rest of the
prompt does not already show.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from hstar.compaction.digest.chapters import tell_chapters
from hstar.compaction.digest.excerpts import Covered, Excerpts, list_names
from hstar.compaction.digest.passages import passages_of, split_item
from hstar.compaction.digest.relevance import Candidate, appraise, working_read
from hstar.compaction.digest.revisions import Revisions
from hstar.compaction.digest.sources import is_logged
from hstar.compaction.draft import Draft
from hstar.compaction.plan import Pieces
from hstar.compaction.quoting import size_of
from hstar.compaction.render import render, spell
from hstar.compaction.story import Entry, spans_in
from hstar.messages.items import Item, Role

NAMES_SHARE = 0.15
WHOLE_FILE_SHARE = 0.45
"""The newest read of the file being edited is quoted whole if it takes no more than this."""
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

    def write(self, draft: Draft, room: int) -> list[Entry]:
        if room < SMALLEST_TOKENS or draft.layout.host is None:
            return []
        end = len(self._items)
        entries = tell_chapters(self._items, draft.dropped, draft.instructions, room)
        told = replace(draft, digest=[*entries, Entry(end, ())])
        left = room - (told.size - draft.size)
        quotations = self._quotations(told, left, names_room=int(room * NAMES_SHARE))
        return [*entries, Entry(end, quotations)] if quotations else entries

    def _quotations(self, draft: Draft, room: int, names_room: int) -> Pieces:
        items = self._items
        plan = replace(draft, digest=()).seal()
        kept = [*render(plan, items), *enumerate(items[plan.reach :], plan.reach)]
        logged = "\n".join(spell([span], items) for span in spans_in(draft.digest))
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
        excerpts = Excerpts(items, candidates, covered, Revisions(items, oldest, plan.reach))
        working = working_read(self._candidates)
        if working in draft.dropped and items[working].size <= room * WHOLE_FILE_SHARE:
            excerpts.take_whole(working)
        excerpts.fill(room - names_room)
        quoted = excerpts.pieces()
        prompt = "\n".join([logged, spell(quoted, items), *(part for _, item in kept for part in item.parts)])
        names = list_names(items, candidates, covered, prompt, room - size_of(items, quoted))
        excerpts.fill(room - size_of(items, names))
        return (*excerpts.pieces(), *names)


def _is_listed(items: Sequence[Item], candidate: Candidate, logged: str) -> bool:
    """A short command needs no excerpt if the account of events has it, and a path is listed as a name."""
    source, passage, *_ = candidate
    if not is_logged(source, passage):
        return False
    return bool(source.file) or items[source.item].parts[passage.part][passage.start : passage.end] in logged
