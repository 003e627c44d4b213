import asyncio
import time
from contextlib import closing

import pytest

from hstar.dialects.base import Usage
from hstar.doctor.checkup import Checkup
from hstar.doctor.diagnosis import CacheTest, Level, of_cache, of_model, of_timings, of_traffic
from hstar.learning.evidence import Evidence, Identity
from hstar.settings import Settings
from hstar.store.factory import open_store
from hstar.upstream.kinds.base import ModelInfo, ServerKind
from tests.support.backend import scripted
from tests.support.discover import discover
from tests.support.ledger import row

OK, NOTE, PROBLEM = Level
HIT = CacheTest(1.0, 0.9, Usage(1500, cached_tokens=1480))
MISS = CacheTest(1.0, 0.1, Usage(1500, cached_tokens=0))


def missed(cause, seconds, **fields):
    return row(miss_cause=cause, miss_tokens=9000, miss_seconds=seconds, **fields)


def profile(cache_hits):
    evidence = Evidence(Identity("vllm", "m", "", "", ""))
    evidence.cache_hits.extend([cache_hits] * 12)
    return evidence


@pytest.mark.parametrize(
    ("info", "set_window", "level", "advice"),
    [
        (ModelInfo(ServerKind.OLLAMA, "m", 4096), None, PROBLEM, "OLLAMA_CONTEXT_LENGTH=32768"),
        (ModelInfo(ServerKind.OLLAMA, "m", 4096, max_window=8192), None, PROBLEM, "num_ctx 8192"),
        (ModelInfo(ServerKind.OLLAMA, "m", 8192, max_window=8192), None, NOTE, "trained for"),
        (ModelInfo(ServerKind.OLLAMA, "m", None, loaded=False), None, NOTE, "--no-probe"),
        (ModelInfo(ServerKind.LLAMACPP, "m", 8192), None, NOTE, "--ctx-size"),
        (ModelInfo(ServerKind.LLAMACPP, "m", 65_536), 4000, PROBLEM, "hstar's window setting"),
        (ModelInfo(ServerKind.GENERIC, "m", None), None, PROBLEM, "--window"),
        (ModelInfo(ServerKind.GENERIC, "m", None), 32_768, OK, ""),
        (ModelInfo(ServerKind.VLLM, "m", None, known=False), None, PROBLEM, "--model"),
    ],
)
def test_the_window(info, set_window, level, advice):
    *_, finding = of_model("http://server", info, set_window)
    assert finding.level is level
    assert advice in finding.change


@pytest.mark.parametrize(
    ("switched_on", "test", "evidence", "levels"),
    [
        (None, HIT, None, [OK]),
        (None, MISS, None, [PROBLEM]),
        (None, CacheTest(1.0, 0.1, Usage(1500)), None, [OK]),
        (None, CacheTest(1.0, 0.9, Usage(1500)), None, [PROBLEM]),
        (None, CacheTest(0.01, 0.01, Usage(1500)), None, [NOTE]),
        (False, None, None, [PROBLEM]),
        (True, MISS, None, [NOTE]),
        (True, MISS, profile(cache_hits=False), [PROBLEM]),
        (None, HIT, profile(cache_hits=False), [PROBLEM]),
        (None, None, profile(cache_hits=True), [OK]),
        (None, None, None, []),
    ],
)
def test_the_cache(switched_on, test, evidence, levels):
    info = ModelInfo(ServerKind.VLLM, "m", 32_768, prefix_cache=switched_on)
    assert [finding.level for finding in of_cache(info, test, evidence)] == levels


def test_vllm_is_told_only_the_flags_that_it_lacks():
    change = of_timings(ServerKind.VLLM, Usage(1500, cached_tokens=0)).change
    assert ("--enable-per-request-metrics" in change, "--enable-prompt-tokens-details" in change) == (
        True,
        False,
    )
    assert of_timings(ServerKind.OLLAMA, Usage(1500)).level is OK
    assert of_timings(ServerKind.GENERIC, Usage()).level is PROBLEM


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([], ("traffic", NOTE)),
        ([row(prefix_changed=True)] * 6, ("traffic", OK)),
        ([missed("system", None)] * 6, ("prefix", PROBLEM)),
        ([missed("system", 1)] * 2, ("prefix", NOTE)),
        ([missed("system", 1, workspace="other")] * 6 + [row()] * 50, ("prefix", PROBLEM)),
        ([missed("tools", 20)] + [row(total_seconds=1)] * 100, ("prefix", PROBLEM)),
        ([missed("tools", 20)] + [row(total_seconds=60)] * 100, ("prefix", NOTE)),
        ([missed("restart", 20), row()] * 2, ("prefix", PROBLEM)),
        ([missed("from_a_later_release", 20)], ("traffic", OK)),
        ([row(head_tokens=9000, window=8192)], ("head", PROBLEM)),
        ([row(head_tokens=11_000, window=16_384)], ("head", PROBLEM)),
        ([row(head_tokens=11_000, window=16_384), row(head_tokens=11_000, window=32_768)], ("traffic", OK)),
        ([row(head_tokens=40_000, window=65_536)], ("head", NOTE)),
        ([row(head_tokens=9000)], ("traffic", OK)),
        ([row(outcome="upstream_error")] * 2, ("traffic", PROBLEM)),
        ([row(outcome="upstream_error")] * 2 + [row()], ("traffic", NOTE)),
        ([row(action="failed")], ("traffic", PROBLEM)),
    ],
)
def test_recent_traffic(rows, expected):
    assert [(finding.topic, finding.level) for finding in of_traffic(rows, {})] == [expected]


@pytest.mark.parametrize(
    "rows",
    [
        [missed("compaction", 30)] * 8,
        [missed("resumed", 30)],
        [missed("restart", 30)],
        [missed("system", 5)] * 100 + [row()] * 10,
    ],
)
def test_misses_that_were_meant_or_have_stopped_need_no_fixing(rows):
    assert [(each.topic, each.level) for each in of_traffic(rows, {})] == [("prefix", OK), ("traffic", OK)]


def test_causes_are_ranked_by_their_seconds_and_each_has_its_remedy():
    rows = [missed("eviction", 1), *[missed("system", 7, miss_at=at) for at in (3, 12)], missed("tools", 21)]
    tools, system, eviction = of_traffic(rows, {})
    assert [each.level for each in (tools, system, eviction)] == [PROBLEM, PROBLEM, NOTE]
    assert "at line 12). On 2 turns, 18,000 tokens were read again in 14.0 s." in system.found
    assert "MCP" in tools.change and "--cache-ram" in eviction.change


@pytest.mark.parametrize(
    ("had", "now", "advice"),
    [(16_384, 131_072, "Raise or remove any --window"), (131_072, 16_384, "Widen the window to 32,768")],
)
def test_a_head_is_judged_by_the_narrower_of_the_window_it_had_and_the_present_one(had, now, advice):
    [finding] = of_traffic([row(model_used="m", head_tokens=11_000, window=had)], {"m": now})
    assert finding.level is PROBLEM
    assert "11,000 tokens of a window of 16,384" in finding.found
    assert advice in finding.change


@pytest.mark.parametrize(("family", "is_advised"), [("llama", True), ("qwen35moe", False)])
def test_more_slots_are_advised_only_for_a_model_that_ollama_would_give_them(family, is_advised, tmp_path):
    pages = {"/api/version": {"version": "0.33.0"}, "/api/ps": {"models": []}}
    with scripted(pages=pages | {"/api/show": {"details": {"family": family}}}) as ollama:
        settings = Settings(upstream=ollama.url, state_dir=tmp_path)
        with closing(open_store(settings)) as store:
            store.add_rows([missed("eviction", 60, model_used="m:latest", time=time.time())] * 2)
        findings = asyncio.run(Checkup(settings, probe=False).run("m"))
        findings += of_cache(discover(ollama.url, "m"), MISS, None)
    changes = [each.change for each in findings if each.topic in ("prefix", "cache")]
    assert ["OLLAMA_NUM_PARALLEL" in change for change in changes] == [is_advised] * 2
