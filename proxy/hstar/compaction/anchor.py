"""Carry a plan over to a history whose early items the client has changed.

An early edit changes every later link of the hash chain, so the plan is found by its anchor
instead: a hash of the last few items within its reach, wherever they now stand.

An anchor is only a hint, since many conversations read the same manual. The evidence is that the
history has nothing of its own within the plan's reach: whatever the plan does not know must be a
client's housekeeping. Otherwise the history is compacted afresh, which costs time and loses nothing.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from hashlib import blake2b

from hstar.compaction.plan import SHORT_HASH_BYTES, Edit, Pieces, Plan, Record, Span, gaps_of, short_hashes
from hstar.messages.items import LINK_BYTES, Item, Role
from hstar.messages.speakers import is_output
from hstar.messages.steps import Layout, layout_of

ANCHOR_ITEMS = 3
ANCHOR_SETBACKS = (0, 4)
"""A second anchor lies further back, since a pair of items that moves can break the first."""
CANDIDATES = 300
MATCHING_SHARE = 0.2
"""With less of the plan's items found than this, it is another conversation that ends alike.

It is low because some clients clear all their old tool results at once.
"""
PLACEHOLDER_CHARS = 200

_PLACEHOLDER_WORDS = """
    a and been by bytes call characters chars cleared client compacted content context date elided
    environment file for has hidden in latest lines masked most note observation of old omitted output
    previous pruned read redacted refer removed result results save see snipped space the this to tokens
    tool truncated up version was window
"""
_VOCABULARY = frozenset(_PLACEHOLDER_WORDS.split())
_WORD = re.compile(r'[^\W\d_]+|"')


def anchors_of(plan: Plan, items: Sequence[Item]) -> list[bytes]:
    return [_anchor(items, plan.reach - setback) for setback in ANCHOR_SETBACKS if setback < plan.reach]


def candidate_anchors(items: Sequence[Item]) -> list[bytes]:
    """The anchors that a plan for this history could have, newest first."""
    return [_anchor(items, reach) for reach in range(len(items), max(0, len(items) - CANDIDATES), -1)]


def _anchor(items: Sequence[Item], reach: int) -> bytes:
    last = items[max(0, reach - ANCHOR_ITEMS) : reach]
    return blake2b(b"".join(item.fingerprint for item in last), digest_size=LINK_BYTES).digest()


def reanchor(plan: Plan, items: Sequence[Item]) -> Plan | None:
    """The same rewrite of the items that survive, or None if it cannot be made to keep the rules."""
    old, new = _split(plan.hashes), _split(short_hashes(items))
    reach = _new_reach(old, new)
    if reach is None:
        return None
    moved = _align(old, new[:reach])
    born = plan.born + reach - plan.reach
    layout = layout_of(items)
    if len(moved) < MATCHING_SHARE * min(plan.reach, reach) or born > len(items):
        return None
    if layout.host is None or layout.host >= reach:
        return None

    if not _is_housekeeping(items, set(range(reach)).difference(moved.values()), layout):
        return None

    dropped = _dropped(plan, moved, layout, reach)
    editable = {was: now for was, now in moved.items() if now >= layout.task_end and now not in dropped}
    edits = (edit for edit in plan.edits if edit.item in editable)
    if bool(dropped) != bool(plan.gaps):
        return None
    records = _records(plan, moved, layout.host)
    if records is None or any(host in dropped for host, _ in records):
        return None
    dropped.update(now for was, now in moved.items() if now < layout.task_end and plan.drops(was))
    return replace(
        plan,
        reach=reach,
        born=born,
        hashes=short_hashes(items[:reach]),
        gaps=gaps_of(sorted(dropped)),
        edits=tuple(Edit(moved[item], part, _remap(pieces, moved)) for item, part, pieces in edits),
        unreasoned=tuple(editable[index] for index in plan.unreasoned if index in editable),
        host=records[-1].host,
        digest=records[-1].pieces,
        earlier=tuple(records[:-1]),
        summary="",  # it may tell of a result that has been cleared, and nothing proves whose that was
    )


def _is_housekeeping(items: Sequence[Item], unknown: set[int], layout: Layout) -> bool:
    """Are these items only cleared results, and messages that every plan keeps?"""
    task = {layout.task_end - 1, *layout.appendix, *[layout.host] * bool(layout.appendix)}
    return all(
        (index < layout.task_end and index not in task and items[index].role is not Role.TOOL)
        or index in layout.requests
        or (is_output(items, index) and _is_placeholder(items[index]))
        for index in unknown
    )


def _is_placeholder(item: Item) -> bool:
    """Any word that clients do not use for this, or a quotation mark, may be a record's own."""
    if item.attachments or len(item.text) > PLACEHOLDER_CHARS:
        return False
    words = _WORD.findall(item.text.lower())
    return _VOCABULARY.issuperset(words) and bool(words or not any(map(str.isdigit, item.text)))


def _new_reach(old: list[bytes], new: list[bytes]) -> int | None:
    """Where the old items now end: at an anchor, plus those that survive after it."""
    for stop in (len(old) - setback for setback in ANCHOR_SETBACKS if setback < len(old)):
        ending = old[:stop][-ANCHOR_ITEMS:]
        ends = [end for end in range(len(ending), len(new) + 1) if new[end - len(ending) : end] == ending]
        if ends:
            _, reach = min((abs(end - stop), end) for end in ends)
            for short_hash in old[stop:]:
                reach += new[reach : reach + 1] == [short_hash]
            return reach
    return None


def _split(hashes: bytes) -> list[bytes]:
    return [hashes[start : start + SHORT_HASH_BYTES] for start in range(0, len(hashes), SHORT_HASH_BYTES)]


def _align(old: list[bytes], new: list[bytes]) -> dict[int, int]:
    """New positions by old, matched backwards from the anchor in one pass."""
    moved = {}
    before_old, before_new = Counter(old), Counter(new)
    was, now = len(old) - 1, len(new) - 1
    while was >= 0 and now >= 0:
        same = old[was] == new[now]
        if same:
            moved[was] = now
        # An item was removed if this side has more of it left than the other, and likewise added.
        removed = before_old[old[was]] > before_new[old[was]]
        added = before_new[new[now]] > before_old[new[now]]
        if same or removed or not added:
            before_old[old[was]] -= 1
            was -= 1
        if same or added:
            before_new[new[now]] -= 1
            now -= 1
    return moved


def _dropped(plan: Plan, moved: dict[int, int], layout: Layout, reach: int) -> set[int]:
    """Whole steps that the plan had dropped. A wholly new step goes the way of the one after it."""
    was_dropped = {now: plan.drops(was) for was, now in moved.items()}
    dropped: set[int] = set()
    dropping = False
    for step in reversed(layout.steps):
        fates = [was_dropped[index] for index in step if index in was_dropped]
        dropping = all(fates) if fates else dropping
        if dropping and step.stop <= reach and not layout.is_pinned(step):
            dropped.update(step)
    return dropped


def _records(plan: Plan, moved: dict[int, int], task: int) -> list[Record] | None:
    """None if a request that carries a later part of the story is no longer there."""
    first, *later = plan.records
    if not all(host in moved for host, _ in later):
        return None
    hosts = [max(task, moved.get(first.host, task)), *(moved[host] for host, _ in later)]
    return [Record(host, _remap(told.pieces, moved)) for host, told in zip(hosts, plan.records, strict=True)]


def _remap(pieces: Pieces, moved: dict[int, int]) -> Pieces:
    return tuple(
        piece._replace(item=moved[piece.item]) if isinstance(piece, Span) else piece
        for piece in pieces
        if not isinstance(piece, Span) or piece.item in moved
    )
