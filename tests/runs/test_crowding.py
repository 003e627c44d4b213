import pytest

from hstar.runs.crowding import Crowding, crowding_of
from hstar.telemetry.account import Account
from tests.support.backend import scripted
from tests.support.ledger import row
from tests.support.proxy import eventually, proxy, stored_rows


@pytest.mark.parametrize(
    ("head", "window", "crowded"),
    [
        (11_000, 16_384, True),
        (11_000, 24_576, True),
        (11_000, 32_768, False),
        (9000, 8192, True),
        (500, 8192, False),
        (80_000, 131_072, False),
        (120_000, 131_072, True),
        (11_000, None, False),
        (None, 16_384, False),
    ],
)
def test_what_is_crowded(head, window, crowded):
    assert crowding_of(head, window) == (Crowding(head, window) if crowded else None)


@pytest.mark.parametrize(("head", "enough"), [(7000, 24_576), (12_000, 32_768), (17_000, 40_960)])
def test_the_remedy_names_a_window_that_is_enough(head, enough):
    assert f"to {enough:,} or more" in crowding_of(head, 16_384).remedy
    assert crowding_of(head, enough) is None


def test_a_run_is_judged_by_its_latest_head_and_a_side_request_hides_nothing():
    turns = [row(run="main", head_tokens=head, window=16_384) for head in (12_000, 11_000)]
    title = row(run="title", head_tokens=500, window=16_384)
    assert Account([*turns, title]).crowding == Crowding(11_000, 16_384)
    assert Account([title]).crowding is None


def test_the_log_says_it_once_and_the_page_and_the_summary_say_it_too(tmp_path, caplog):
    told = "of a window of 16,384, so an agent is compacted every turn or two."
    messages = [{"role": "system", "content": "Follow this rule. " * 2200}, {"role": "user", "content": "Go"}]
    with scripted() as backend, proxy(backend.url, tmp_path, window=16_384) as hstar:
        for step in range(3):
            hstar.chat(messages)
            messages += [{"role": "assistant", "content": f"Step {step}"}, {"role": "user", "content": "On"}]
        eventually(lambda: len(stored_rows(tmp_path)) == 3)
        assert told in hstar.http.get(f"/hstar/runs/{stored_rows(tmp_path)[0].run}").text
        assert told in hstar.http.get("/hstar/summary").json()["summary"]
    assert caplog.text.count(told) == 1


def test_the_window_is_told_only_of_a_model_that_the_caller_may_use(tmp_path):
    with scripted() as backend, proxy(backend.url, tmp_path, window=16_384, allowed_models=["m"]) as hstar:
        assert hstar.http.get("/hstar/window?model=m").json() == {"window": 16_384}
        assert hstar.http.get("/hstar/window?model=other").status_code == 403
        assert not backend.requests
