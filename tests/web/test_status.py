import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hstar.web.status.charts import MAX_INTERVALS, Axis, cost_chart, sawtooth, speed_chart
from hstar.web.status.page import MAX_CONVERSATIONS, render_status
from tests.support.ledger import row
from tests.support.profiles import report


def text_of(page):
    return " ".join(re.sub(r"<[^>]*>", " ", page.partition("<body>")[2]).split())


def test_an_empty_page_says_what_to_do():
    text = text_of(render_status([], [], ["llama.cpp is unreachable"]))
    assert "llama.cpp is unreachable" in text
    assert "base URL" in text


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
    assert expected in text_of(render_status([report(**options)], [], []))


def test_savings_are_net_and_shadow_savings_are_not_claimed():
    saved = [("reuse", 100), ("compact", -10), ("shadow", 30), ("pass", None)]
    text = text_of(render_status([], [row(action=a, estimated_seconds_saved=s) for a, s in saved], []))
    assert "Time saved 1.5 min estimated" in text
    assert "Would save 30.0 s estimated" in text


def test_the_newest_conversations_come_first():
    rows = [row(conversation=f"talk-{n}") for n in [*range(30), 0]]
    listed = re.findall(r"talk-(\d+)", render_status([], rows, []))
    assert listed == ["0", *map(str, range(29, 30 - MAX_CONVERSATIONS, -1))]


def test_users_text_stays_text():
    markup = '"><marquee>{{ 7 * 7 }}'
    named = row(conversation=markup, workspace=markup, model_used=markup, task_type=markup)
    page = render_status([report(markup)], [named], [markup])
    assert "<marquee" not in page
    assert page.count("&lt;marquee&gt;{{ 7 * 7 }}") == 6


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
    sent, forwarded = sawtooth(
        [
            row(original_tokens=50, input_tokens=50),
            row(original_tokens=100, input_tokens=0),
            row(original_tokens=200, input_tokens=20),
        ]
    )
    assert (sent, forwarded) == ("0.0,25.5 220.0,0.0", "0.0,25.5 220.0,30.6")


@settings(derandomize=True, deadline=None, database=None)
@given(st.floats(0, 1e7), st.floats(0, 1e7))
def test_an_axis_covers_its_range_with_few_ticks(low, span):
    axis = Axis.covering(low, low + span, 0, 100)
    assert -0.1 <= axis.at(low) <= axis.at(low + span) <= 100.1
    assert 2 <= len(axis.ticks) <= MAX_INTERVALS + 3
