"""Apply a plan. This reads only the plan and the items, and its output must never change.

Whatever is decided here is decided for every stored plan, so all judgement belongs to the planner.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

import orjson

from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Edit, Mark, Piece, Plan
from hstar.jsonio import loads
from hstar.messages.items import TEXT, Item, Placed, value_parts


def render(plan: Plan, items: Sequence[Item]) -> list[Placed]:
    """What to forward in place of items[:plan.reach]. An unedited item is the same object."""
    kept: dict[int, Item] = {}
    start = 0
    for gap_start, gap_end in (*plan.gaps, (plan.reach, plan.reach)):
        kept.update(enumerate(items[start:gap_start], start))
        start = gap_end

    for index, edits in groupby(plan.edits, key=lambda edit: edit.item):
        kept[index] = _edited(kept[index], list(edits), items)
    for index in plan.unreasoned:
        if kept[index].reasoning:
            kept[index] = replace(kept[index], reasoning="")
    for host, text in appended(plan, items).items():
        kept[host] = replace(kept[host], text=kept[host].text + text)
    # Being editable is not fingerprinted, so it may differ from when the plan was made.
    return [(index, item if item.editable else items[index]) for index, item in kept.items()]


def appended(plan: Plan, items: Sequence[Item]) -> dict[int, str]:
    """What tells of the removed messages, by the item that carries it."""
    texts = {host: spell(pieces, items) for host, pieces in plan.records}
    texts[plan.host] += (plan.summary and Phrase.SUMMARY.wording + plan.summary) + spell(plan.notice, items)
    return {host: text for host, text in texts.items() if text}


def spell(pieces: Iterable[Piece], items: Sequence[Item]) -> str:
    words = []
    for piece in pieces:
        if isinstance(piece, Mark):
            words.append(piece.phrase.wording.format(piece.number))
        else:
            index, part, start, end = piece
            words.append(items[index].parts[part][start:end])
    return "".join(words)


def forwarded_size(plan: Plan | None, items: Sequence[Item]) -> int:
    """The size of the whole history once the plan is applied."""
    if plan is None:
        return sum(item.size for item in items)
    return sum(item.size for _, item in render(plan, items)) + forwarded_size(None, items[plan.reach :])


def _edited(item: Item, edits: list[Edit], items: Sequence[Item]) -> Item:
    text, attachments, values = item.text, item.attachments, value_parts(item)
    changed: dict[int, dict[str, str]] = defaultdict(dict)
    for _, part, pieces in edits:
        if part == TEXT:
            text = spell(pieces, items)
            marks = (piece for piece in pieces if isinstance(piece, Mark))
            attachments -= sum(mark.number for mark in marks if mark.phrase is Phrase.IMAGES_REMOVED)
        else:
            number, name = values[part]
            changed[number][name] = spell(pieces, items)
    calls = list(item.calls)
    for number, fields in changed.items():
        arguments = orjson.dumps(loads(calls[number].arguments) | fields).decode()
        calls[number] = replace(calls[number], arguments=arguments)
    return replace(item, text=text, calls=tuple(calls), attachments=attachments)
