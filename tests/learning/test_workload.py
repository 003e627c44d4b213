import pytest

from hstar.learning.calibration import Calibration
from hstar.learning.workload import MAX_BOOST, WorkloadEstimator, WorkloadStats


def fresh():
    return WorkloadEstimator.starting_from(WorkloadStats())


def after_cycles(workload, cycles, repeats=0, refetches=()):
    for _ in range(cycles):
        for turn in range(20):
            workload = workload.took_turn(5.0, repeated=turn >= 20 - repeats, refetched=turn in refetches)
        workload = workload.closed_cycle(followed_compaction=True, adapt_keep=True)
    return workload


def test_the_time_of_refetches_just_after_a_compaction_is_the_loss():
    assert after_cycles(fresh(), 10, refetches=[0]).settled.loss_seconds == pytest.approx(5, rel=0.01)
    assert 15 < after_cycles(fresh(), 10, refetches=range(4)).settled.loss_seconds < 20


def test_refetches_all_through_a_cycle_keep_more_and_put_no_compaction_off():
    stats = after_cycles(fresh(), 10, refetches=range(1, 20, 2)).settled
    assert (stats.loss_seconds, stats.keep_boost) == (0, MAX_BOOST)


def test_an_agent_that_repeats_itself_anyway_loses_nothing():
    stats = after_cycles(fresh(), 10, repeats=5, refetches=range(5)).settled
    assert (stats.loss_seconds, stats.keep_boost) == (0, 1)


def test_more_is_kept_while_refetching_lasts_up_to_a_bound():
    workload = after_cycles(fresh(), 30, refetches=range(8))
    assert workload.settled.keep_boost == MAX_BOOST
    assert after_cycles(workload, 30).settled.keep_boost == 1


def test_reasoning_that_is_dropped_lifts_beta():
    workload = fresh()
    for _ in range(200):
        workload = workload.grew(400, prefilled=400, generated=1200)
    stats = workload.stats(0, 1.0)
    assert (stats.alpha, stats.beta) == pytest.approx((1, 3), rel=0.01)


def test_a_head_and_the_history_after_it_are_calibrated_apart():
    calibration = Calibration().observed(8000, 12_000).observed(18_000, 20_000)
    assert calibration.tokens(8000) == 12_000
    assert calibration.tokens(13_000) == pytest.approx(16_000, rel=0.01)
    assert calibration.size_of(calibration.tokens(13_000)) == pytest.approx(13_000, abs=2)


def test_a_prompt_that_is_mostly_template_does_not_skew_the_scale():
    assert Calibration().observed(5, 40).tokens(10_000) < 11_000


def test_counts_that_are_made_up_are_ignored():
    calibration = Calibration()
    for size in range(100, 5000, 100):
        calibration = calibration.observed(size, 100)
    assert calibration.tokens(5000) == 5000
    assert Calibration().observed(5000, 1).tokens(5000) == 5000


@pytest.mark.parametrize("calibration", [Calibration(), Calibration().observed(3000, 3300)])
def test_a_size_that_is_surely_within_a_limit_is_within_it(calibration):
    assert calibration.at_most(calibration.surely_within(2000)) <= 2001


def test_the_margin_is_widest_before_the_server_has_counted_anything():
    assert Calibration().at_most(2000) == 3200
    assert Calibration().observed(1000, 1000).at_most(2000) == 2200
