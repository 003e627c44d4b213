import pytest

from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Edit, Mark, Plan
from hstar.compaction.planner import compact
from hstar.compaction.refetch import Fetch, classify_fetch
from hstar.compaction.render import forwarded_size
from hstar.messages.items import TEXT
from tests.support.agent import source_file
from tests.support.histories import as_items, assistant, tool_step, user
from tests.support.rewrites import check_rules, sizes, text_of

LARGE = source_file("large", 300)
READ = tool_step("read", {"path": "a.py"}, "x = 1")
SEARCH = tool_step("bash", {"command": "grep -r x ."}, "a.py")
CAT = [assistant("```bash\ncat a.py\n```"), user("<output>x = 1</output>")]
DROPPED = Plan(generation=1, reach=3, born=3, hashes=b"", gaps=((1, 3),))
CUT = Plan(generation=1, reach=3, born=3, hashes=b"", edits=(Edit(2, TEXT, (Mark(Phrase.TRUNCATED),)),))


@pytest.mark.parametrize(
    ("steps", "plan", "expected"),
    [
        ([], None, Fetch.NONE),
        ([*READ, assistant("Done."), user("Thanks.")], DROPPED, Fetch.NONE),
        (READ + tool_step("edit", {"path": "a.py", "new": "x = 2"}, "ok"), DROPPED, Fetch.NONE),
        (READ + SEARCH, DROPPED, Fetch.NEW),
        (READ + SEARCH + READ, None, Fetch.REPEAT),
        (READ + SEARCH + READ, DROPPED, Fetch.REFETCH),
        (READ + SEARCH + READ, CUT, Fetch.REFETCH),
        (READ + SEARCH + SEARCH, DROPPED, Fetch.REPEAT),
        (READ + READ + READ, DROPPED, Fetch.REPEAT),
        (SEARCH + READ + SEARCH, DROPPED, Fetch.REFETCH),
        (CAT + SEARCH + CAT, DROPPED, Fetch.REFETCH),
        (READ + CAT, DROPPED, Fetch.REFETCH),
        (READ + READ[:1], DROPPED, Fetch.REFETCH),
    ],
)
def test_what_the_newest_turn_fetched(steps, plan, expected):
    assert classify_fetch(as_items([user("Fix it."), *steps]), plan) is expected


@pytest.mark.parametrize(
    ("reads", "later_steps", "stretch", "is_whole"),
    [
        ([LARGE, LARGE], 8, 50_000, True),
        ([LARGE], 8, 50_000, False),
        ([LARGE + "\nchanged = True", LARGE], 8, 50_000, False),
        ([LARGE, LARGE], 25, 50_000, False),
        ([LARGE, LARGE], 8, 1000, False),
    ],
    ids=["read twice", "read once", "changed between", "long ago", "no room"],
)
def test_a_file_in_demand_is_quoted_whole_in_room_of_its_own(reads, later_steps, stretch, is_whole):
    messages = [user("Fix the export.")]
    for number in range(30):
        messages += tool_step("read", {"path": f"early{number}.py"}, source_file(f"early{number}", 40))
    for text in reads:
        messages += tool_step("read", {"path": "large.py"}, text)
    for number in range(later_steps):
        messages += tool_step("read", {"path": f"{number}.py"}, source_file(number, 40))
    items = as_items(messages)
    plan = compact(items, None, sizes(4000, stretch=stretch))
    check_rules(plan, items)
    assert (LARGE.strip() in text_of(plan, items)) is is_whole
    assert forwarded_size(plan, items) < 4500 + stretch * is_whole
