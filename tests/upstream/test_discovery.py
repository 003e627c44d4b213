import asyncio
import socket
from dataclasses import replace
from functools import partial

import httpx
import pytest

from hstar.upstream.discovery import describe, find_local, identify, list_models
from hstar.upstream.kinds.base import ModelInfo, ServerKind
from hstar.upstream.probe import Probe, Unreachable
from tests.support.discover import call, discover
from tests.support.mocked import MOCKED, Mocked
from tests.support.recorded import Reply, as_json, discovery_pages, serving

HTML = Reply(b"<!doctype html><title>Shop \xff</title>", content_type="text/html")
UNAUTHORIZED = as_json({"error": "Unauthorized"}, 401)
WRONG_TYPES = {
    "data": [None, 3, {"id": "smol", "max_model_len": "many", "meta": [], "root": 1, "parent": {}}],
    "models": ["smol", {"name": "smol", "context_length": True, "details": 0}],
    "default_generation_settings": {"n_ctx": -1},
    "model_path": 7,
    "model_info": [],
    "parameters": {},
}


@pytest.fixture
def closed_url():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


@pytest.mark.parametrize(
    ("server", "expected"),
    [
        (
            "llamacpp",
            ModelInfo(ServerKind.LLAMACPP, "smol.gguf", 4096, slots=1, max_window=8192, json_calls=True),
        ),
        ("ollama", ModelInfo(ServerKind.OLLAMA, "smol:latest", 4096, quantisation="Q8_0", max_window=8192)),
        ("vllm", ModelInfo(ServerKind.VLLM, "smol", 4096, prefix_cache=True)),
    ],
)
def test_recorded_servers_are_recognised_and_described(server, expected):
    transport = Mocked().site(discovery_pages(server)).transport
    assert discover(MOCKED, "smol", transport=transport) == expected
    assert expected.model in call(list_models, MOCKED, {}, transport=transport)


def test_every_question_carries_the_key():
    mocked = Mocked().site(discovery_pages("ollama"))
    discover(MOCKED, "smol", headers={"Authorization": "Bearer k"}, load=True, transport=mocked.transport)
    assert {each.request.headers["Authorization"] for each in mocked.calls} == {"Bearer k"}


def test_a_redirect_is_not_followed_with_the_key():
    with serving({}) as elsewhere, serving({}, Reply(b"", 307, headers={"Location": elsewhere.url})) as site:
        assert call(identify, site.url, {"X-Api-Key": "k"}) is ServerKind.GENERIC
    assert elsewhere.requests == []


def test_locked_servers_are_still_recognised():
    with serving(discovery_pages("vllm") | {"/v1/models": UNAUTHORIZED}) as site:
        assert discover(site.url, "smol") == ModelInfo(ServerKind.VLLM, "smol", None, prefix_cache=True)
    with serving({}, replace(UNAUTHORIZED, headers={"Server": "llama.cpp"})) as site:
        assert call(identify, site.url, {}) is ServerKind.LLAMACPP


@pytest.mark.parametrize("answer", [HTML, UNAUTHORIZED, as_json({"version": "1.0"}), as_json([]), Reply(b"")])
def test_one_answer_for_every_route_makes_a_generic_server(answer):
    with serving({}, answer) as site:
        assert discover(site.url, "smol") == ModelInfo(ServerKind.GENERIC, "smol", None)
        assert call(list_models, site.url, {}) == []


@pytest.mark.parametrize("kind", ServerKind)
@pytest.mark.parametrize(
    "answer", [HTML, UNAUTHORIZED, as_json(WRONG_TYPES), as_json(None), as_json({}, 500)]
)
def test_an_unreadable_answer_leaves_the_window_unknown(kind, answer):
    info = call(describe, MOCKED, {}, kind, "smol", load=True, transport=Mocked().site({}, answer).transport)
    assert (info.kind, info.window, info.known) == (kind, None, True)


def test_a_closed_port_is_unreachable(closed_url):
    with pytest.raises(Unreachable):
        call(identify, closed_url, {})


@pytest.mark.parametrize("fault", [httpx.ReadError, httpx.RemoteProtocolError, httpx.DecodingError])
def test_a_server_that_breaks_off_is_unreachable_and_not_generic(fault):
    mocked = Mocked()
    mocked.get("/api/version").mock(side_effect=fault)
    with pytest.raises(Unreachable, match="/api/version"):
        call(identify, MOCKED, {}, transport=mocked.site(discovery_pages("ollama")).transport)


def test_a_server_that_is_loading_is_unreachable():
    loading = as_json({"error": {"code": 503, "message": "Loading model", "type": "unavailable_error"}}, 503)
    with serving({}, loading) as site:
        for ask in (identify, partial(describe, kind=ServerKind.LLAMACPP, model="smol"), list_models):
            with pytest.raises(Unreachable, match="503"):
                call(ask, site.url, {})


def test_a_silent_server_is_unreachable():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(Unreachable, match="within"):
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        call(Probe.ask, url, {}, "/props", patience_s=0.05)


def test_the_first_inference_server_is_found():
    closed, shop, first, second = urls = [f"http://127.0.0.1:{port}" for port in range(1, 5)]
    mocked = Mocked()
    mocked.route(url__startswith=closed).mock(side_effect=httpx.ConnectError)
    mocked.site({}, HTML, at=shop)
    mocked.site(discovery_pages("ollama"), at=first).site(discovery_pages("vllm"), at=second)
    assert asyncio.run(find_local(mocked.transport, urls)) == (first, ServerKind.OLLAMA)
    assert asyncio.run(find_local(mocked.transport, [closed, shop])) is None
