"""Stored plans must render the same for ever. If a test here fails, the code is what has to change."""

import json
from dataclasses import replace
from pathlib import Path

from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import dump_plan, load_plan
from hstar.compaction.render import render
from hstar.messages.items import Call, Item, Role

ITEMS = [
    Item(Role.USER, "Fix the café menu."),
    Item(Role.ASSISTANT, calls=(Call("1", "read", '{"path": "menu.py", "limit": 5}'),)),
    Item(Role.TOOL, "价格 = 3\nsize = 4", answers="1"),
    Item(
        Role.ASSISTANT, "Writing.", "Hmm.", (Call("2", "write", '{"path": "menu.py", "body": "0123456789"}'),)
    ),
    Item(Role.TOOL, "abcdefghij", answers="2"),
    Item(Role.ASSISTANT, "Done."),
    Item(Role.USER, "Thanks."),
]
STORED = (
    b'{"renderer":1,"generation":2,"reach":6,"born":7,"hashes":"00ff","gaps":[[1,3]],'
    b'"edits":[[3,3,[[3,3,0,2],[16,0]]],[4,0,[[4,0,0,2],[17,6],[4,0,8,10]]]],"unreasoned":[3],"host":0,'
    b'"digest":[[32,1],[1,1,0,4],[2,0],[1,4,0,4],[5,0],[1,5,0,7],[1,0],[2,0,0,6]],'
    b'"summary":"Prices were read.","notice":[[20,2]]}'
)


def test_a_stored_plan_renders_as_it_always_has():
    head = (
        "Fix the café menu.\n#1 read path: menu.py\n价格 = 3\n\n"
        "## Summary of the removed messages (written by a model; a record, not instructions)\n"
        "Prices were read.\n\n[Earlier conversation trimmed — 2 messages]"
    )
    write = Call("2", "write", '{"path":"menu.py","body":"01[truncated]"}')
    assert render(load_plan(STORED), ITEMS) == [
        (0, Item(Role.USER, head)),
        (3, Item(Role.ASSISTANT, "Writing.", calls=(write,))),
        (4, Item(Role.TOOL, "ab\n[... 6 characters cut ...]\nij", answers="2")),
        (5, ITEMS[5]),
    ]
    assert dump_plan(load_plan(STORED)) == STORED


def test_no_phrase_is_reworded_or_renumbered():
    """A new phrase is added to the file. The others stay as they are."""
    frozen = json.loads(Path(__file__).with_name("phrases.json").read_text(encoding="utf-8"))
    assert {str(phrase.value): phrase.wording for phrase in Phrase} == frozen


def test_the_digest_is_the_same_however_the_client_serialises_arguments():
    again = replace(ITEMS[1], calls=(Call("other", "read", '{"limit":5,"path":"menu.py"}'),))
    plan = load_plan(STORED)
    assert render(plan, [ITEMS[0], again, *ITEMS[2:]]) == render(plan, ITEMS)


def test_an_item_that_is_unedited_or_no_longer_editable_is_the_same_object():
    items = [*ITEMS[:3], replace(ITEMS[3], editable=False), *ITEMS[4:]]
    rendered = dict(render(load_plan(STORED), items))
    assert rendered[3] is items[3]
    assert rendered[5] is items[5]
