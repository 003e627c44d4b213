import orjson
import pytest

from hstar.compaction.plan import dump_plan, gaps_of, load_plan
from hstar.compaction.planner import compact
from tests.support.histories import as_items, history
from tests.support.rewrites import sizes


@pytest.fixture(scope="module")
def plan():
    return compact(as_items(history(1)), None, sizes(6000))


def test_a_plan_survives_storage(plan):
    assert load_plan(dump_plan(plan)) == plan


@pytest.mark.parametrize("data", [b"", b"[]", b"null", b"{}", b"\xff", b'{"renderer": 1}'])
def test_what_is_no_plan_is_refused(data):
    with pytest.raises(ValueError, match="unreadable plan"):
        load_plan(data)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"renderer": 2}, "needs renderer 2"),
        ({"notice": [[999, 0]]}, "999 is not a valid Phrase"),
        ({"digest": [[1, 2, 3]]}, "unreadable"),
        ({"gaps": [3]}, "unreadable"),
    ],
)
def test_a_damaged_or_newer_plan_is_refused(plan, change, reason):
    with pytest.raises(ValueError, match=reason):
        load_plan(orjson.dumps(orjson.loads(dump_plan(plan)) | change))


def test_dropped_positions_are_kept_as_ranges():
    assert gaps_of([1, 2, 3, 7, 9, 10]) == ((1, 4), (7, 8), (9, 11))
