"""What a plan forwards, and the rules that every rewrite has to keep."""

import json
import re
from itertools import pairwise

from hstar.compaction.limits import Sizes
from hstar.compaction.plan import dump_plan, load_plan
from hstar.compaction.render import render
from hstar.messages.actions import actions_of
from hstar.messages.items import Role
from hstar.messages.speakers import is_request
from hstar.messages.steps import end_of_task, layout_of

MARK = re.compile(r"\d+ (characters cut|images removed)|\[truncated\]$")


def sizes(keep, ceiling=10**6, **others):
    """As for a window of `ceiling` and a `keep` that is set by hand."""
    usual = {"instructions": ceiling // 4, "stretch": 0, "recall": min(800, ceiling // 10)}
    return Sizes(keep=keep, ceiling=ceiling, **usual | others)


def forwarded(plan, items):
    """The whole prompt as (position, item) pairs."""
    if plan is None:
        return list(enumerate(items))
    return [*render(plan, items), *enumerate(items[plan.reach :], plan.reach)]


def text_of(plan, items):
    return "\n".join(part for _, item in forwarded(plan, items) for part in item.parts)


def size_of(placed):
    return sum(item.size for _, item in placed)


def appended(plan, items):
    """What the plan adds to the task and the latest request: story, summary and notice."""
    kept = dict(render(plan, items))
    return "".join(kept[host].text.removeprefix(items[host].text) for host, _ in plan.records)


def check_rules(plan, items, *, newest_whole=4):
    placed = forwarded(plan, items)
    kept = dict(placed)
    assert render(load_plan(dump_plan(plan)), items[: plan.reach]) == render(plan, items)
    assert list(kept) == [index for index in range(len(items)) if not plan.drops(index)]
    assert plan.reach <= plan.born <= len(items)
    _check_protected(kept, items, newest_whole)
    _check_shape(placed, items)
    for index, item in placed:
        _check_edit(items[index], item, may_grow=index in dict(plan.records) or plan.keeps_whole(index))
    if plan.dropped:
        assert re.search(r"\d+ (earlier )?messages", appended(plan, items))


def _check_protected(kept, items, newest_whole):
    layout = layout_of(items)
    for index in range(end_of_task(items)):
        if index not in kept:
            assert index in layout.appendix and items[index].text in kept[layout.host].text
            continue
        assert kept[index].text.startswith(items[index].text)
        assert (kept[index].calls, kept[index].reasoning) == (items[index].calls, items[index].reasoning)
    assert all(index in kept for index in range(len(items))[-4:])
    newest = range(max(end_of_task(items), len(items) - newest_whole), len(items))
    assert all(kept[index] is items[index] or _is_added_to(kept[index], items[index]) for index in newest)
    users = [index for index, item in enumerate(items) if item.role is Role.USER]
    requests = [index for index in users if is_request(items, index)]
    assert all(index in kept for index in users[-1:] + requests[-1:])


def without_passages(text):
    """A message without what was recalled ahead of it."""
    return re.sub(r"(?s)\A<earlier_passages>.*?</earlier_passages>\n\n", "", text)


def _is_added_to(new, old):
    has_passages = new.text != old.text == without_passages(new.text)
    return has_passages or new.text.startswith(f"{old.text}\n\n[That earlier")


def _check_shape(placed, items):
    for (before, left), (after, right) in pairwise(placed):
        if after > before + 1:
            first = next(item for item in items[before + 1 :] if item.role is not Role.SYSTEM)
            assert left.role is not Role.ASSISTANT, "a call lost its results"
            assert right.role is Role.ASSISTANT, "a result lost its call"
            assert first.role is Role.ASSISTANT, "a call lost some of its results"
            assert items[after - 1].role is not Role.ASSISTANT, "a turn lost its beginning"


def _check_edit(old, new, *, may_grow):
    if new is old:
        return
    assert old.editable
    assert (new.role, new.answers) == (old.role, old.answers)
    assert new.attachments == old.attachments or f"[{old.attachments - new.attachments} images" in new.text
    assert new.text or new.calls
    assert new.reasoning in ("", old.reasoning)
    assert new.text == old.text or may_grow or MARK.search(new.text) or (actions_of(old) and not old.calls)
    for was, now in zip(old.calls, new.calls, strict=True):
        assert (now.id, now.name) == (was.id, was.name)
        if now != was:
            before, after = json.loads(was.arguments), json.loads(now.arguments)
            assert list(after) == list(before)
            assert all(after[name] in (before[name], "") for name in before)
