from dataclasses import replace

from hstar.messages.items import extend_chain
from tests.support.histories import as_items, history


def test_a_chain_can_be_extended_from_any_link():
    items = as_items(history(1, 5))
    links = extend_chain(b"", items)
    assert extend_chain(links[2], items[3:]) == links[3:]


def test_an_edit_changes_every_later_link_and_no_earlier_one():
    items = as_items(history(1, 5))
    edited = [*items[:3], replace(items[3], text="changed"), *items[4:]]
    same = [old == new for old, new in zip(extend_chain(b"", items), extend_chain(b"", edited), strict=True)]
    assert same == [index < 3 for index in range(len(items))]
