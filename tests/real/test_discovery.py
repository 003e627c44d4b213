from dataclasses import replace

import httpx
import pytest

from hstar.upstream.kinds.base import ModelInfo, ServerKind
from hstar.upstream.too_long import read_overflow
from tests.support.discover import discover
from tests.support.real import llama_server, model_file, ollama_server

TRAINED = 131072
TOO_LONG = {"model": "slim", "messages": [{"role": "user", "content": "word " * 3000}], "max_tokens": 1}


def post(url, body, **options):
    return httpx.post(url, json=body, trust_env=False, timeout=60, **options)


def test_llamacpp_window_is_one_slots_and_is_where_it_overflows():
    key = {"Authorization": "Bearer sesame"}
    with llama_server(window=2048, slots=2, extra=["--api-key", "sesame"]) as url:
        info = discover(url, "any name", headers=key)
        keyless = ModelInfo(ServerKind.LLAMACPP, "slim.gguf", 2048, max_window=TRAINED)
        assert info == replace(keyless, slots=2, json_calls=True)
        assert discover(url, "any name") == keyless

        reply = post(f"{url}/v1/chat/completions", TOO_LONG, headers=key)
        overflow = read_overflow(reply.status_code, reply.content)
        assert (overflow.window, overflow.output_cap) == (2048, False)
        assert 3000 < overflow.prompt_tokens < 3020


def test_llamacpp_router_loads_a_model_only_when_told_to(tmp_path):
    (tmp_path / "slim-Q8_0.gguf").symlink_to(model_file("slim"))
    with llama_server(None, window=2048, extra=["--models-dir", tmp_path, "-ctk", "q8_0"]) as url:
        idle = ModelInfo(ServerKind.LLAMACPP, "slim-Q8_0", None, "Q8_0", kv_cache="q8_0/f16", loaded=False)
        assert discover(url, "slim-Q8_0") == idle
        loaded = replace(idle, window=2048, slots=1, loaded=True, json_calls=True)
        assert discover(url, "slim-Q8_0", load=True) == loaded
        assert not discover(url, "missing", load=True).known


@pytest.fixture
def ollama():
    with ollama_server(window=2048, models=["slim"]) as url:
        yield url


def test_ollama_unloaded_and_loaded(ollama):
    idle = discover(ollama, "slim")
    assert idle == ModelInfo(ServerKind.OLLAMA, "slim:latest", None, "Q8_0", loaded=False, max_window=TRAINED)
    loaded = discover(ollama, "Slim", load=True)
    assert loaded == replace(idle, window=2048, loaded=True) == discover(ollama, "slim:latest")
    assert not discover(ollama, "missing", load=True).known


def test_ollama_model_that_shares_anothers_runner(ollama):
    post(f"{ollama}/api/create", {"model": "twin", "from": "slim", "system": "Be brief."}).raise_for_status()
    discover(ollama, "slim", load=True)
    assert discover(ollama, "twin", load=True).window == 2048


def test_ollama_window_that_another_client_chose_does_not_outlast_our_request(ollama):
    post(f"{ollama}/api/chat", {"model": "slim", "messages": [], "options": {"num_ctx": 16384}})
    assert discover(ollama, "slim").window == 16384
    assert discover(ollama, "slim", load=True).window == 2048


def test_ollama_overflows_aloud_only_when_told_not_to_truncate(ollama):
    reply = post(f"{ollama}/v1/chat/completions", TOO_LONG)
    assert reply.json()["usage"]["prompt_tokens"] <= 2048
    reply = post(f"{ollama}/api/chat", TOO_LONG | {"truncate": False})
    assert read_overflow(reply.status_code, reply.content)
