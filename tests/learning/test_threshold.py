from math import sqrt

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hstar.learning.curves import Curve, Speeds
from hstar.learning.fit import Line
from hstar.learning.targets import ContextWindow, choose_targets
from hstar.learning.threshold import Cycle, best_threshold
from hstar.learning.workload import WorkloadStats
from hstar.settings import Tuning

ROOMY = ContextWindow.within(262_144)


def curve(s0, k, error=0.0):
    return Curve(Line(1 / s0, 1 / s0 / k, error))


SPEEDS = Speeds(curve(3000, 27_000), curve(60, 32_000))


def optimum(speeds, **cycle):
    return best_threshold(speeds, Cycle(**cycle), cycle["kept"] + 300, 400_000, 0)


def targets(room=ROOMY, speeds=SPEEDS, head=1000, compactions=0, **tuning):
    return choose_targets(Tuning(**tuning), room, speeds, head, WorkloadStats(), compactions=compactions)


@settings(derandomize=True, deadline=None, database=None)
@given(s0=st.floats(50, 20_000), k=st.floats(1000, 500_000), kept=st.integers(500, 60_000))
def test_the_numeric_minimum_agrees_with_the_closed_form(s0, k, kept):
    exact = kept + sqrt(kept**2 + 2 * k * kept)
    assert optimum(Speeds(curve(s0, k)), head=0, kept=kept) == pytest.approx(exact, rel=0.02)


def test_each_term_moves_the_minimum_the_right_way():
    plain = optimum(SPEEDS, head=0, kept=12_000)
    assert optimum(SPEEDS, head=8000, kept=12_000) < plain
    assert optimum(SPEEDS, head=0, kept=12_000, beta=0.4) < plain
    assert optimum(SPEEDS, head=0, kept=12_000, rebuild_share=0.1) < plain
    assert optimum(SPEEDS, head=0, kept=12_000, other_seconds=20) > plain


def test_with_no_prefix_cache_only_the_time_to_make_a_plan_is_worth_spreading():
    uncached = Speeds(curve(1000, 1e12), prefix_cache=False)
    # J = F/x + (R + x/2) / (S0·g), least at x = √(2·F·S0·g).
    found = optimum(uncached, head=0, kept=10_000, growth_per_turn=500, other_seconds=4)
    assert found - 10_000 == pytest.approx(2000, rel=0.05)


def test_without_curves_the_threshold_is_four_fifths_of_the_window():
    assert targets(ContextWindow.within(100_000), None).threshold == 80_000
    assert targets(ContextWindow.within(None), None).stated_threshold is None


@pytest.mark.parametrize(
    ("window", "cap", "long_reply", "usable"),
    [
        (131_072, None, 0, 126_976),
        (131_072, 131_072, 9000, 122_072),
        (8192, None, 0, 6144),
        (8192, 100, 0, 8092),
    ],
)
def test_the_usable_window_leaves_room_for_a_reply(window, cap, long_reply, usable):
    assert ContextWindow.within(window, cap, long_reply).usable == usable


def test_preferences_trade_time_for_memory_above_their_floors():
    speed, balanced, memory = (targets(prefer=name, head=18_000) for name in ("speed", "balanced", "memory"))
    assert speed.keep < balanced.keep < memory.keep
    assert speed.threshold < balanced.threshold < memory.threshold
    assert balanced.keep >= 28_000 and balanced.threshold >= balanced.keep + 8000


def test_the_users_numbers_override_the_floors_but_not_the_window():
    assert (targets(threshold=5000, keep=3000).threshold, targets(keep=3000).keep) == (5000, 3000)
    assert targets(ContextWindow.within(100_000), threshold="50%").threshold == 50_000
    assert targets(ContextWindow.within(8192), threshold=50_000).threshold == 6144
    assert targets(objective="prefill").threshold > targets().threshold


def test_a_poorly_known_curve_is_explored_beyond_its_threshold_now_and_then():
    unsure = Speeds(curve(3000, 27_000, error=1e-8), SPEEDS.decode, deepest=20_000)
    cycles = [targets(speeds=unsure, compactions=number).threshold for number in range(4)]
    assert cycles[0] == cycles[2] == targets(compactions=3).threshold < cycles[3]


@settings(derandomize=True, deadline=None, database=None)
@given(
    window=st.integers(512, 300_000),
    head=st.integers(0, 40_000),
    threshold=st.sampled_from(["auto", "70%", 3000, 50_000]),
    keep=st.sampled_from(["auto", 2000]),
    speeds=st.sampled_from([None, SPEEDS]),
)
def test_targets_always_fit_and_leave_room_to_grow(window, head, threshold, keep, speeds):
    room = ContextWindow.within(window)
    chosen = targets(room, speeds, head, threshold=threshold, keep=keep)
    assert chosen.keep <= chosen.threshold <= room.usable
    assert chosen.min_gain > 0 or head > room.usable - 10 or keep == 2000
