"""Ten times the input may cost at most twelve times the CPU, whatever its shape."""

import pytest

from hstar.compaction.planner import compact
from hstar.policy.budget import count_turns
from tests.support.growth import assert_linear
from tests.support.histories import as_items, assistant, tool_step, user
from tests.support.rewrites import sizes

UNITS = [
    " ",
    "\n",
    "a",
    "a ",
    "A. ",
    "1. x\n",
    "```\n",
    "<pin>",
    "<system-reminder>",
    "<feedback>x</feedback>\n",
    "<system-reminder>x</system-reminder>\n",
    "<function=",
    "<a_b>\n",
    "Action: x\n",
    '"command": "',
    "[#1 ",
    "did not work. ",
    "which ",
    "a/",
]
ENDING = [assistant("Done."), user("What did we say earlier about a?"), *tool_step("ls", {}, "a")]


def process(items):
    count_turns(items)
    compact(items, None, sizes(300, 1000))


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("opening", ["", "Action:"])
def test_one_long_text_in_every_place(opening, unit):
    def history(size, rng):
        # A text that is new each time, since what is known of an item is remembered.
        text = f"{opening}{unit * (size // len(unit))}{rng.random()}"
        steps = [
            *tool_step("bash", {"command": text}, text, text=text),
            *tool_step("skill", {"n": text}, text),
        ]
        return as_items(
            [user("Go."), assistant(text), user(text), assistant(text), user("B"), *steps, *ENDING]
        )

    assert_linear(process, history, 1000)


def many_keys(size, rng):
    return tool_step("write", {f"key{n}": f"{rng.random()} " * 8 for n in range(size)}, "ok")


def many_calls(size, rng):
    pairs = [
        tool_step("read", {"path": f"{rng.random()}.py"}, f"x = {n}", call_id=str(n)) for n in range(size)
    ]
    asking = assistant("") | {"tool_calls": [pair[0]["tool_calls"][0] for pair in pairs]}
    return [asking, *(pair[1] for pair in pairs)]


def many_requests(size, rng):
    return [each for _ in range(size) for each in (assistant("Which?"), user(f"Never use {rng.random()}."))]


def many_pointers(size, rng):
    paths = [f"{rng.random()}.py" for _ in range(size)]
    results = ("x = 1\n" * 9, "Unchanged since it was last read.")
    return [
        each for result in results for path in paths for each in tool_step("read", {"path": path}, result)
    ]


@pytest.mark.parametrize("steps", [many_keys, many_calls, many_requests, many_pointers])
@pytest.mark.parametrize("ending", [[], ENDING * 2], ids=["newest", "older"])
def test_many_of_one_thing(steps, ending):
    assert_linear(process, lambda size, rng: as_items([user("Go."), *steps(size, rng), *ending]), 200)
