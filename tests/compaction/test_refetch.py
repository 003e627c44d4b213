import pytest

from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Edit, Mark, Plan
from hstar.compaction.refetch import Fetch, classify_fetch
from hstar.messages.items import TEXT
from tests.support.histories import as_items, assistant, tool_step, user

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
