from hstar.evaluation.sweep.results import choose_arms


def arms(**changes):
    usual = {"keep": 10_000, "learned": 18_000, "window": 100_000, "given": (), "longest_history": 120_000}
    return {arm.threshold: arm.labels for arm in choose_arms(**usual | changes)}


def test_the_default_thresholds_surround_h_star():
    around = {threshold: [] for threshold in (11_000, 12_000, 14_000, 26_000, 42_000)}
    assert arms() == around | {18_000: ["H*"], 50_000: ["50%"], 70_000: ["70%"], 80_000: ["80%"]}


def test_given_thresholds_replace_them_unless_they_cannot_work():
    assert list(arms(given=[9000, 18_000, 30_000, 100_000])) == [18_000, 30_000, 50_000, 70_000, 80_000]


def test_thresholds_that_the_workload_never_reaches_share_one_run():
    assert arms(given=[15_000], longest_history=30_000) == {
        15_000: [],
        18_000: ["H*"],
        50_000: ["50%", "70%", "80%"],
    }
