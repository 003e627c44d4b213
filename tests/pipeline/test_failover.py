import time

import httpx
import pytest

from tests.support.mocked import MOCKED, Mocked, bodies, completion, mocked_proxy, refusal
from tests.support.proxy import proxy, stored_rows

LADDER = {"m": {"cheaper": "small", "stronger": "big"}, "small": {"stronger": "m"}, "big": {"cheaper": "m"}}


def models_asked(route):
    return [body["model"] for body in bodies(route)]


@pytest.mark.parametrize(
    ("statuses", "asked", "told"),
    [
        ([429] * 3, ["m"] * 4, 200),
        ([429, 503, 529, 429], ["m"] * 4 + ["small"], 200),
        ([500], ["m", "big"], 200),
        ([404], ["m"], 404),
        ([429] * 4 + [500], ["m"] * 4 + ["small"], 500),
        ([502] + [503] * 4, ["m"] + ["big"] * 4, 503),
    ],
)
def test_overload_steps_down_and_error_steps_up_without_looping(tmp_path, statuses, asked, told):
    with mocked_proxy(
        tmp_path,
        *(refusal(status, f"real {status}") for status in statuses),
        completion(),
        models=LADDER,
        retry_backoff=0,
    ) as (hstar, model):
        response = hstar.chat()
    assert (models_asked(model), response.status_code) == (asked, told)
    assert response.headers["x-hstar-model"] == asked[-1]
    assert ("x-hstar-fallback" in response.headers) == (asked[-1] != "m")
    assert told == 200 or response.json() == {"error": {"message": f"real {told}"}}


def test_retry_after_is_honoured_and_a_long_one_steps_down_at_once(tmp_path):
    with mocked_proxy(
        tmp_path,
        *(refusal(429, headers={"Retry-After": s}) for s in ("0.3", "3600")),
        completion(),
        models=LADDER,
        retry_backoff=0,
    ) as (hstar, model):
        began = time.monotonic()
        hstar.chat()
        assert time.monotonic() - began >= 0.3
    assert models_asked(model) == ["m", "m", "small"]


def test_a_dead_upstream_falls_back_without_passing_on_the_clients_key(tmp_path):
    mocked, spare = Mocked(), "http://spare.test"
    mocked.route(url__startswith=MOCKED).mock(side_effect=httpx.ConnectError)
    mocked.model(completion(), at=spare)
    settings = {
        "upstreams": {"b": {"url": spare}},
        "models": {"m": {"stronger": "big"}, "big": {"upstream": "b"}},
    }
    with proxy(MOCKED, tmp_path, mocked.transport, **settings) as hstar:
        assert hstar.chat(headers={"authorization": "Bearer k"}).status_code == 200
    keyed = {each.request.url.host for each in mocked.calls if "authorization" in each.request.headers}
    assert keyed == {"upstream.test"}
    assert [(row.upstream, row.model_used, row.fallbacks) for row in stored_rows(tmp_path)] == [
        ("b", "big", 1)
    ]


@pytest.mark.parametrize(
    ("fault", "status", "code"),
    [
        (httpx.ConnectError, 502, "upstream_unreachable"),
        (httpx.ReadTimeout, 504, "upstream_timeout"),
        (httpx.ReadError, 502, "upstream_broke_off"),
        (httpx.RemoteProtocolError, 502, "upstream_broke_off"),
    ],
)
def test_with_no_fallback_a_broken_connection_is_named(tmp_path, fault, status, code):
    with mocked_proxy(tmp_path, fault) as (hstar, _):
        response = hstar.chat()
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)


def test_a_refused_stream_is_asked_for_only_once_and_is_no_retry(tmp_path):
    with mocked_proxy(
        tmp_path, refusal(400, "stream is not supported"), completion(), completion(), retries=0
    ) as (hstar, model):
        responses = [hstar.chat(), hstar.chat()]
    assert [(each.status_code, each.headers.get("x-hstar-events")) for each in responses] == [(200, None)] * 2
    assert [body.get("stream") for body in bodies(model)] == [True, None, None]


def test_an_overflow_that_no_compaction_can_help_goes_to_the_stronger_model(tmp_path):
    with mocked_proxy(
        tmp_path, refusal(500, "This model's maximum context length is 2 tokens"), completion(), models=LADDER
    ) as (hstar, model):
        assert hstar.chat().status_code == 200
    assert models_asked(model) == ["m", "big"]


def test_a_retried_models_name_stays_text_in_the_log(tmp_path, caplog):
    caplog.set_level("INFO", "hstar")
    with mocked_proxy(tmp_path, refusal(503), completion(), retry_backoff=0) as (hstar, _):
        hstar.chat(model="m\n\x1b[2J" + "x" * 10_000)
    [line] = [message for message in caplog.messages if "retry(" in message]
    assert line.isprintable() and len(line) < 1000
