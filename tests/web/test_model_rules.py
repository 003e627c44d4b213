"""However a request is spelled, it reaches no model that its caller may not use."""

import json

import pytest

from tests.support.backend import scripted
from tests.support.proxy import eventually, proxy

RULES = {"listed": {"allowed_models": ["small"]}, "pinned": {"model": "small"}, "free": {}}
WORKSPACES = {name: {"keys": [name], **rules} for name, rules in RULES.items()}
PAGES = {
    "/v1/models": {"data": [{"id": "small"}, {"id": "large"}], "models": [{"name": "large"}]},
    "/models": {"data": [{"id": "small"}, {"id": "large"}]},
    "/api/tags": {"models": [{"name": name, "model": name} for name in ("small:latest", "large:latest")]},
    "/api/ps": {"models": [{"name": name, "model": name} for name in ("small", "large")]},
    "/api/v1/models": {"models": [{"key": "small"}, {"key": "large"}]},
}

CHAT = "/v1/chat/completions"
HELLO = '"messages": [{"role": "user", "content": "Hi"}]'
LARGE = f'{{"model": "large", {HELLO}}}'
FORM = '--b\r\nContent-Disposition: form-data; name="model"\r\n\r\nlarge\r\n--b--\r\n'
SPELLINGS = {
    "a byte order mark": (CHAT, LARGE.encode("utf-8-sig")),
    "UTF-16": (CHAT, LARGE.encode("utf-16")),
    "NaN": (CHAT, f'{{"model": "large", "seed": NaN, {HELLO}}}'),
    "trailing text": (CHAT, LARGE + " and so on"),
    "no messages": (CHAT, '{"model": "large", "messages": 7}'),
    "a capital": (CHAT, f'{{"model": "small", "Model": "large", {HELLO}}}'),
    "a capital, relayed": ("/api/generate", '{"model": "small", "MODEL": "large"}'),
    "a repeated key": (CHAT, f'{{"model": "large", "m\\u006fdel": "small", {HELLO}}}'),
    "a list": ("/v1/embeddings", '{"model": ["large"]}'),
    "a gateway's fallback": (CHAT, f'{{"model": "small", "models": ["large"], {HELLO}}}'),
    "a doubled slash": ("/v1//chat/completions", LARGE),
    "a doubled slash, relayed": ("/v1//completions", '{"model": "large", "seed": NaN}'),
    "an unknown route": ("/api/v0/chat/completions", LARGE.encode("utf-8-sig")),
    "a form": ("/v1/audio/transcriptions", FORM),
    "the query": (CHAT + "?model=large", f'{{"model": "small", {HELLO}}}'),
    "the path": ("/upstream/large/completion", '{"model": "small"}'),
    "a copy": ("/api/copy", '{"source": "large", "destination": "small"}'),
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    state = tmp_path_factory.mktemp("state")
    with scripted(pages=PAGES) as backend, proxy(backend.url, state, workspaces=WORKSPACES) as hstar:
        yield backend, hstar


@pytest.fixture
def backend(served):
    served[0].requests.clear()
    return served[0]


@pytest.fixture
def hstar(served):
    return served[1]


def key(name, **headers):
    return {"authorization": f"Bearer {name}"} | headers


@pytest.mark.parametrize("caller", ["listed", "pinned"])
@pytest.mark.parametrize(("path", "body"), SPELLINGS.values(), ids=SPELLINGS)
def test_no_spelling_reaches_a_forbidden_model(backend, hstar, caller, path, body):
    for bypass in "01":
        response = hstar.http.post(path, content=body, headers=key(caller) | {"x-hstar-bypass": bypass})
        assert response.status_code in ((400, 403) if caller == "listed" else (200, 400, 403))
    for request in backend.requests:
        assert "large" not in request.path and b"large" not in request.raw.replace(b"\0", b"")


def test_a_request_that_leaves_the_choice_to_the_server_is_refused(backend, hstar):
    for caller in ("listed", "pinned"):
        response = hstar.http.post("/api/v0/completions", json={"prompt": "x"}, headers=key(caller))
        assert response.status_code == 403
    assert not backend.requests


def test_json_is_not_passed_on_as_a_form(backend, hstar):
    headers = key("listed") | {"content-type": "application/x-www-form-urlencoded"}
    hstar.http.post("/v1/completions", content='{"model": "small", "x": "&model=large&"}', headers=headers)
    assert backend.requests[0].headers["content-type"] == "application/json"


@pytest.mark.parametrize(
    ("caller", "path", "body"),
    [
        ("free", "/v1/audio/transcriptions", FORM),
        ("listed", CHAT, f'{{"model": "small", "seed": NaN, {HELLO}}}'),
        ("listed", "/tokenize", '{"content": "x"}'),
        ("listed", "/v1/responses/r1/cancel", ""),
        ("pinned", "/v1/embeddings", '{"model": "embedder"}'),
    ],
)
def test_what_breaks_no_rule_is_relayed_as_it_is(backend, hstar, caller, path, body):
    response = hstar.http.post(path, content=body, headers=key(caller) | {"x-hstar-bypass": "1"})
    assert response.status_code == 200
    assert [request.raw for request in backend.requests] == [body.encode()]


@pytest.mark.parametrize("route", [*PAGES, "/v1//models/"])
def test_a_listing_holds_only_what_the_caller_may_use(hstar, route):
    for caller in ("listed", "pinned"):
        listing = json.dumps(hstar.http.get(route, headers=key(caller)).json())
        assert '"small"' in listing and "large" not in listing
    if route in PAGES:
        assert hstar.http.get(route, headers=key("free")).json() == PAGES[route]


def test_the_status_page_shows_only_what_the_caller_may_use(hstar):
    hstar.chat(model="secret-model", headers=key("free"))
    eventually(lambda: "secret-model" in hstar.http.get("/hstar/", headers=key("free")).text)
    for caller in ("listed", "pinned"):
        page = hstar.http.get("/hstar/", headers=key(caller))
        assert page.status_code == 200 and "secret-model" not in page.text
