import json

import orjson

from hstar.evaluation.retention import Retained, retention_of
from hstar.messages.items import Call, Item, Role

LINE = 'total = price("net") * quantity'


def request(*texts):
    return orjson.dumps({"messages": [{"role": "user", "content": text} for text in texts]})


def test_only_what_the_history_held_counts_as_used():
    edit = {
        "path": "shop/cart.py",
        "old": f"    {LINE}\n    round_cents(total)",
        "new": "brand_new_name(total, 2)",
    }
    turn = Item(Role.ASSISTANT, "Rounding happens here.", calls=(Call("1", "edit", json.dumps(edit)),))
    sent = request("Read shop/cart.py", f"{LINE}\nround_cents(total)\nRounding")

    assert retention_of(turn, sent, sent) == Retained(2, 2, 1, 1)
    assert retention_of(turn, sent, request("Read shop/cart.py")) == Retained(2, 1, 1, 0)


def test_shares_are_unknown_until_something_is_used():
    assert (Retained().names, Retained().lines) == (None, None)
    total = Retained(3, 2, 1, 0) + Retained(1, 1, 1, 1)
    assert (total.names, total.lines) == (0.75, 0.5)
