"""What is particular to each kind of server, from its recorded answers with one thing changed."""

import json
from dataclasses import replace

import pytest

from hstar.upstream.kinds.base import ModelInfo, ServerKind
from hstar.upstream.kinds.llamacpp import has_json_calls
from hstar.upstream.kinds.ollama import full_name, unchanged
from tests.support.discover import call, discover
from tests.support.recorded import Reply, as_json, discovery_pages, recorded, serving


def changed(server, name, **fields):
    return as_json(json.loads(recorded(server, name).body) | fields)


def cards(*rows):
    return {"/v1/models": as_json({"data": rows})}


@pytest.mark.parametrize("path", ["/srv/models/coder-Q4_K_M.gguf", "D:\\models\\coder-Q4_K_M.gguf"])
def test_llamacpp_answers_with_its_file_whatever_name_is_asked_for(path):
    props = changed("llamacpp", "props", model_path=path, is_sleeping=True)
    with serving(discovery_pages("llamacpp") | {"/props": props}) as site:
        info = discover(site.url, "gpt-4o")
    assert (info.model, info.quantisation, info.window, info.loaded) == (
        "coder-Q4_K_M.gguf",
        "Q4_K_M",
        4096,
        False,
    )


@pytest.mark.parametrize(
    ("asked", "name"),
    [
        ("smol", "smol:latest"),
        ("Qwen3:30B", "qwen3:30b"),
        ("library/smol", "smol:latest"),
        ("hub.example:5000/team/smol", "hub.example:5000/team/smol:latest"),
    ],
)
def test_an_ollama_model_has_one_name(asked, name):
    assert full_name(asked) == name


def idle_ollama(**shown):
    return discovery_pages("ollama") | {
        "/api/ps": as_json({"models": []}),
        "/api/show": changed("ollama", "show", **shown),
    }


def test_ollama_loads_a_model_only_when_told_to():
    def load(_):
        site.pages["/api/ps"] = recorded("ollama", "ps")
        return as_json({"done": True, "done_reason": "load"})

    with serving(idle_ollama() | {"/api/chat": load}) as site:
        idle = discover(site.url, "smol")
        assert (idle.window, idle.loaded, site.posted_to("/api/chat")) == (None, False, [])
        assert discover(site.url, "smol", load=True) == replace(idle, window=4096, loaded=True)
    assert site.posted_to("/api/chat") == [{"model": "smol", "messages": []}]


@pytest.mark.parametrize(("num_ctx", "window"), [("6000", 6000), ("32768", 8192), ("1.048576e+06", 8192)])
def test_an_idle_ollama_model_has_its_modelfiles_window_up_to_the_trained_length(num_ctx, window):
    with serving(idle_ollama(parameters=f'stop     "x"\nnum_ctx     {num_ctx}')) as site:
        assert discover(site.url, "smol").window == window


def test_an_ollama_model_that_fails_to_load_is_left_for_the_request_to_report():
    with serving(idle_ollama() | {"/api/chat": as_json({"error": "out of memory"}, 500)}) as site:
        info = discover(site.url, "smol", load=True)
    assert (info.window, info.loaded, info.known) == (None, False, True)


def test_a_loaded_ollama_model_has_its_window_where_the_load_route_is_closed():
    with serving(discovery_pages("ollama") | {"/api/chat": as_json({"error": "not found"}, 404)}) as site:
        info = discover(site.url, "smol", load=True)
    assert (info.window, info.loaded) == (4096, True)


def test_an_ollama_model_on_another_host_is_never_loaded():
    with serving(idle_ollama(remote_host="https://ollama.example")) as site:
        info = discover(site.url, "smol", load=True)
    assert (info.window, info.loaded, site.posted_to("/api/chat")) == (8192, True, [])


def test_an_ollama_cloud_model_is_known_by_its_name_too():
    with serving(idle_ollama()) as site:
        info = discover(site.url, "smol:120b-cloud", load=True)
    assert (info.remote, site.posted_to("/api/chat")) == (True, [])


def test_an_ollama_model_has_changed_once_it_is_unloaded_or_has_another_window():
    with serving(discovery_pages("ollama")) as site:
        info = discover(site.url, "smol")
        assert call(unchanged, site.url, {}, info)
        assert not call(unchanged, site.url, {}, replace(info, window=8192))
        site.pages["/api/ps"] = as_json({"models": []})
        assert not call(unchanged, site.url, {}, info)
    assert not call(unchanged, site.url, {}, info)


def test_vllm_knows_only_the_models_it_lists():
    with serving(discovery_pages("vllm")) as site:
        assert not discover(site.url, "gpt-4o").known
        assert discover(site.url, "") == discover(site.url, "smol")


def test_a_vllm_adapter_has_its_parents_window_and_weights():
    base = {"id": "base", "owned_by": "vllm", "root": "Qwen/Qwen3-32B-AWQ", "max_model_len": 40960}
    adapter = {"id": "sql", "owned_by": "vllm", "root": "/lora/sql", "parent": "base", "max_model_len": None}
    with serving(cards(base, adapter)) as site:
        assert discover(site.url, "sql") == ModelInfo(ServerKind.VLLM, "sql", 40960, quantisation="AWQ")


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ('cache_dtype="fp8",enable_prefix_caching="False"} 1.0', ("fp8", False)),
        ('cache_dtype="fp', ("", None)),
    ],
)
def test_vllm_cache_settings_come_from_its_metrics(labels, expected):
    metrics = Reply(f"up 1\nvllm:cache_config_info{{{labels}\n".encode(), content_type="text/plain")
    with serving(discovery_pages("vllm") | {"/metrics": metrics}) as site:
        info = discover(site.url, "smol")
    assert (info.kv_cache, info.prefix_cache) == expected


def test_a_generic_servers_only_model_answers_to_any_name():
    with serving(cards({"id": "qwen", "owned_by": "sglang", "max_model_len": 32768})) as site:
        assert discover(site.url, "default") == ModelInfo(ServerKind.GENERIC, "default", 32768)


def test_a_generic_servers_models_have_their_own_windows():
    with serving(cards({"id": "a", "context_length": 1000}, {"id": "b", "context_window": 2000})) as site:
        assert [discover(site.url, name).window for name in "abc"] == [1000, 2000, None]


def test_lm_studio_has_the_window_that_an_instance_was_loaded_with():
    entry = {"key": "qwen", "quantization": {"name": "Q4_K_M"}, "max_context_length": 262144}
    instances = [
        {"id": "qwen", "config": {"context_length": 4096, "parallel": 4}},
        {"id": "qwen:2", "config": {"context_length": 65536, "parallel": 4}},
    ]
    with serving(cards({"id": "qwen"}), as_json({"error": "Unexpected endpoint or method."})) as site:
        site.pages["/api/v1/models"] = as_json({"models": [entry | {"loaded_instances": []}]})
        idle = discover(site.url, "qwen")
        assert idle == ModelInfo(ServerKind.GENERIC, "qwen", None, "Q4_K_M", loaded=False, max_window=262144)

        site.pages["/api/v1/models"] = as_json({"models": [entry | {"loaded_instances": instances}]})
        assert discover(site.url, "qwen") == replace(idle, window=4096, slots=4, loaded=True)
        assert discover(site.url, "qwen:2").window == 65536


@pytest.mark.parametrize(
    ("template", "as_json"),
    [
        ("{{- tool_call.arguments | tojson }}", True),
        ("{{ call['function']['arguments']|tojson }}", True),
        ("{% for name, value in tool_call.arguments|items %}{{ value | tojson if value is mapping }}", False),
        (None, False),
    ],
)
def test_a_template_shows_whether_calls_are_written_as_json(template, as_json):
    assert has_json_calls({"chat_template": template}) is as_json
