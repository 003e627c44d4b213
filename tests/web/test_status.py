import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hstar.runs.labels import Label
from hstar.telemetry.account import Account
from hstar.telemetry.tally import Sheet
from hstar.web.status.charts import MAX_INTERVALS, Axis, cost_chart, sawtooth, size_chart, speed_chart
from hstar.web.status.page import PAGE_RUNS, Surroundings, render_status
from tests.support.ledger import row
from tests.support.pages import text_of
from tests.support.profiles import report


def told(rows=(), profiles=(), **options):
    return text_of(render_status(profiles, Sheet.of(rows), Surroundings(), **options))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"turns": 0, "window": None}, "Compact at – "),
        ({"turns": 3}, "Learning, 38%"),
        ({}, "Learned from 60 observations"),
        ({"slowdown": 0}, "use the whole window"),
        ({"threshold": 20_000}, "Compact at 20,000"),
        ({"turns": 5, "window": 4096}, "Window 4,096"),
    ],
)
def test_each_stage_of_learning_is_told(options, expected):
    assert expected in told(profiles=[report(**options)])


def test_savings_are_net_with_a_baseline_and_shadow_savings_are_not_claimed():
    saved = [("reuse", 100), ("compact", -10), ("shadow", 30), ("pass", None)]
    text = told(
        [row(action=action, estimated_seconds_saved=each, total_seconds=30) for action, each in saved]
    )
    assert "Time saved, estimated 1.5 min The model took 2.0 min instead of about 3.5 min" in text
    assert "Would save, estimated 30.0 s" in text


def test_what_was_given_up_is_of_each_runs_latest_prompt():
    sizes = [("a", 30_000, 10_000, 1), ("b", 9000, 4000, 0), ("a", 50_000, 12_000, 2)]
    rows = [
        row(run=run, action="compact", original_tokens=sent, input_tokens=seen, instructions_dropped=lost)
        for run, sent, seen, lost in sizes
    ]
    assert "Tokens given up 43K Among them 2 instructions." in told(rows)


def test_trims_are_compactions():
    text = told([row(run="a", action="trim")] * 41)
    assert "Compactions 41 41 by a limit on messages" in text
    assert text.count("Compactions 41") == 2


def test_a_compaction_after_a_refusal_says_why():
    [compaction] = Account([row(action="compact", compaction_reason="refusal")]).compactions
    assert "refused" in compaction.why


def test_a_shadowed_run_shows_what_it_would_have_saved():
    shadowed = row(run="a", action="shadow", estimated_seconds_saved=12, compaction_reason="threshold")
    text = told([row(run="a", estimated_seconds_saved=0.0), shadowed])
    assert "Would compact 1 time Would save 12.0 s" in text
    assert "Compactions 0 1 more but for shadow mode" in text
    assert "Saved" not in text


def test_a_refusal_shows_even_when_a_success_follows():
    text = told([row(outcome="refused"), row(run="a", outcome="upstream_error"), row(run="a")])
    assert "1 refused by hstar, 1 failed at the server." in text
    assert text.count("1 failed at the server") == 2


def test_the_newest_runs_come_first_and_the_rest_can_be_reached():
    rows = [row(run=f"talk-{n}", model_used=f"model-{n % 3}") for n in [*range(30), 0]]

    def listed(**options):
        return [int(n) for n in re.findall(r"talk-(\d+)", told(rows, **options))]

    assert listed() == [0, *range(29, 30 - PAGE_RUNS, -1)]
    assert "Show more of the other 20" in told(rows)
    assert len(listed(shown=30)) == 30
    assert listed(query="MODEL-1 talk-2") == [28, 25, 22]
    assert "None of the 30 runs matches" in told(rows, query="absent")


def test_rows_from_before_runs_had_ids_go_by_their_conversation():
    page = render_status([], Sheet.of([row(conversation="old", action="compact")] * 2), Surroundings())
    assert page.count("<code>old</code>") == 1
    assert "/hstar/runs/" not in page


def test_users_text_stays_text():
    markup = '"><marquee>{{ 7 * 7 }}'
    named = row(conversation=markup, run=markup, model_used=markup, task_type=markup, client=markup)
    around = Surroundings(markup, markup, [markup], [markup], labels={markup: Label(markup, markup)})
    page = render_status([report(markup)], Sheet.of([named]), around, markup)
    assert "<marquee" not in page
    assert page.count("&lt;marquee&gt;{{ 7 * 7 }}") == 12


@pytest.mark.parametrize("growth", [20_000, 60_000])
def test_the_page_says_what_a_late_h_star_costs(growth):
    profile = report(min_growth=growth)
    told_excess = int(
        re.search(r"keeps more history and takes (\d+)% more time", told(profiles=[profile]))[1]
    )
    at_threshold = min(profile.costs, key=lambda point: abs(point[0] - profile.targets.threshold))[1]
    assert told_excess == pytest.approx(
        100 * at_threshold / min(cost for _, cost in profile.costs) - 100, abs=2
    )


def test_a_runs_chart_starts_from_zero_and_marks_each_compaction():
    sizes = [("pass", 50, 50), ("pass", 100, 100), ("compact", 200, 20)]
    chart = size_chart(
        [row(action=action, original_tokens=sent, input_tokens=seen) for action, sent, seen in sizes]
    )
    assert (chart.y.low, chart.y.high) == (0, 200)
    assert chart.compactions == [(chart.x.at(3), 90)]
    assert size_chart([row()]) is None


def test_h_star_is_marked_near_the_bottom_of_j():
    chart = cost_chart(report())
    costs = dict([*chart.line, *chart.extension])
    nearest = min(costs, key=lambda threshold: abs(threshold - chart.threshold))
    assert costs[nearest] < 1.02 * min(costs.values())
    assert cost_chart(report(threshold=20_000)).threshold is None


def test_one_wild_observation_does_not_flatten_a_chart():
    profile = report()
    wild = replace(profile, prefill_points=[(10, 1e6), *profile.prefill_points])
    assert speed_chart(wild.prefill_points, wild.speeds.prefill, None).y.high < 1000


def test_the_sawtooth_falls_where_a_compaction_did():
    sizes = [(50, 50), (100, 0), (200, 20)]
    sheet = Sheet.of(row(run="a", original_tokens=sent, input_tokens=seen) for sent, seen in sizes)
    sent, forwarded = sawtooth(sheet.runs["a"].sizes)
    assert (sent, forwarded) == ("0.0,25.5 220.0,0.0", "0.0,25.5 220.0,30.6")


@settings(derandomize=True, deadline=None, database=None)
@given(st.floats(0, 1e7), st.floats(0, 1e7))
def test_an_axis_covers_its_range_with_few_ticks(low, span):
    axis = Axis.covering(low, low + span, 0, 100)
    assert -0.1 <= axis.at(low) <= axis.at(low + span) <= 100.1
    assert 2 <= len(axis.ticks) <= MAX_INTERVALS + 3
