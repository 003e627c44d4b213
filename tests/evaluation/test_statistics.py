from random import Random

import pytest

from hstar.evaluation.statistics import Paired, wilson_interval


def test_the_interval_of_a_share_is_wilsons():
    assert wilson_interval(24, 30) == pytest.approx((0.6269, 0.9049), abs=1e-4)
    assert wilson_interval(0, 30) == pytest.approx((0, 0.1135), abs=1e-4)


def test_cases_are_paired_in_order():
    paired = Paired.of([True, True, True, False], [True, False, False, False])
    assert paired == Paired(both=1, first_only=2, second_only=0, neither=1)
    assert paired.difference == 0.5


@pytest.mark.parametrize(
    ("wins", "losses", "p"), [(0, 0, 1), (3, 3, 1), (6, 0, 2 / 64), (1, 7, 18 / 256), (2000, 2000, 1)]
)
def test_only_cases_where_the_arms_differ_decide_the_p_value(wins, losses, p):
    assert Paired(50, wins, losses, 0).p_value == Paired(0, wins, losses, 9).p_value == pytest.approx(p)


@pytest.mark.parametrize(
    ("table", "interval"), [((36, 12, 2, 0), (0.0569, 0.3404)), ((20, 12, 2, 16), (0.0562, 0.3292))]
)
def test_the_interval_of_a_difference_is_newcombes(table, interval):
    assert Paired(*table).interval == pytest.approx(interval, abs=1e-4)


@pytest.mark.parametrize("table", [(30, 0, 0, 0), (15, 0, 0, 15), (0, 0, 0, 1)])
def test_arms_that_never_differed_still_might(table):
    low, high = Paired(*table).interval
    assert low < 0 < high


@pytest.mark.parametrize("shares", [(0.6, 0.25, 0.05, 0.1), (0.45, 0.05, 0.05, 0.45), (0.1, 0.1, 0.7, 0.1)])
def test_the_interval_holds_the_true_difference_about_95_times_in_100(shares):
    random = Random(0)
    draws = (random.choices(range(4), shares, k=30) for _ in range(1000))
    intervals = (Paired(*map(drawn.count, range(4))).interval for drawn in draws)
    assert 930 <= sum(low <= shares[1] - shares[2] <= high for low, high in intervals) < 1000
