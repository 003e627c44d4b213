"""Stores that version 0.1.0 wrote open whole."""

import gzip
import json
import sys

import pytest

from tests.released.scenario import FIXTURES, key_of, reports_of, serving
from tests.support.redis_server import redis_server


def fixture_file(name):
    return gzip.decompress((FIXTURES / name).read_bytes())


EXPECTED = json.loads(fixture_file("expected.json.gz"))
STORED_FIELDS = ("model", "backend", "quantisation", "kv_cache", "hardware", "observations", "window")


@pytest.fixture(scope="module", params=["sqlite", pytest.param("redis", marks=pytest.mark.real)])
def store(request, tmp_path_factory):
    """Its kind, its reports before any new traffic, and a proxy on it with that proxy's upstream."""
    folder = tmp_path_factory.mktemp("state")

    def opened(*flags, **settings):
        reports = reports_of(sys.executable, *flags)
        with serving(sys.executable, folder, threshold=100_000, **settings) as (hstar, upstream):
            yield EXPECTED["reports"][request.param], reports, hstar, upstream

    if request.param == "sqlite":
        (folder / "hstar.db").write_bytes(fixture_file("hstar.db.gz"))
        yield from opened("--state-dir", folder)
    else:
        with redis_server(folder) as redis:
            for name, *arguments in json.loads(fixture_file("redis.json.gz")):
                redis.client.execute_command(name, *(each.encode("latin-1") for each in arguments))
            yield from opened("--store-url", redis.url, store_url=redis.url)


@pytest.mark.parametrize("turn", EXPECTED["turns"].values(), ids=EXPECTED["turns"])
def test_a_stored_plan_gives_the_same_bytes(store, turn):
    *_, hstar, upstream = store
    response = hstar.http.post(turn["route"], json=turn["body"], headers=key_of(turn["workspace"]))
    assert response.headers["x-hstar-action"] == "reuse"
    assert turn["forwarded"].encode() in upstream.requests[-1].raw


def test_every_field_of_every_ledger_row_is_read(store):
    then, now, *_ = store
    for old, new in zip(then["ledger"], now["ledger"], strict=True):
        assert {name: new[name] for name in old} == old


def test_profiles_keep_their_samples_and_curves(store):
    then, now, *_ = store
    assert any(profile["learned"] for profile in then["profiles"])
    by_model = {profile["model"]: profile for profile in now["profiles"]}
    for old in then["profiles"]:
        new = by_model[old["model"]]
        assert [new[name] for name in STORED_FIELDS] == [old[name] for name in STORED_FIELDS]
        assert {name: new["typical"][name] for name in old["typical"]} == old["typical"]
        assert new["learned"] == old["learned"]
        for phase in ("prefill", "decode"):
            assert new[phase]["buckets"] == old[phase]["buckets"]
            curve = (old[phase]["s0"], old[phase]["k"])
            assert (new[phase]["s0"], new[phase]["k"]) == pytest.approx(curve, rel=0.01)
