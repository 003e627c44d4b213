import json
import socket
import time
from contextlib import closing

import pytest

from hstar.settings import Settings
from hstar.store.factory import open_store
from tests.support.agent import Agent
from tests.support.backend import refuses, says, scripted
from tests.support.ledger import row
from tests.support.pages import text_of
from tests.support.proxy import proxy

WORKSPACES = {name: {"keys": [name]} for name in ("busy", "quiet")}


def test_an_empty_page_gives_the_base_url(tmp_path):
    with scripted() as backend, proxy(backend.url, tmp_path) as hstar:
        page = hstar.http.get("/hstar/").text
        assert f"base URL to {hstar.url}/v1" in text_of(page)
        assert f'<li class="up">generic at {backend.url}' in page
        assert "Sign out" not in page


def test_a_busy_workspace_does_not_crowd_out_a_quiet_one(tmp_path):
    with closing(open_store(Settings(state_dir=tmp_path))) as store:
        store.add_rows([row(workspace="quiet", run="mine", time=time.time() - 60)])
        store.add_rows([row(workspace="busy", run="theirs")] * 6000)
    with scripted() as backend, proxy(backend.url, tmp_path, workspaces=WORKSPACES) as hstar:
        text = text_of(hstar.http.get("/hstar/", auth=("", "quiet")).text)
    assert "Workspace quiet" in text
    assert "mine" in text
    assert "theirs" not in text


def test_a_wrong_key_gets_a_page_in_a_browser_and_json_elsewhere(tmp_path):
    with scripted() as backend, proxy(backend.url, tmp_path, workspaces=WORKSPACES) as hstar:
        page = hstar.http.get("/hstar/", auth=("", "wrong"), headers={"accept": "text/html"})
        assert (page.status_code, page.headers["www-authenticate"]) == (401, "Bearer")
        assert "That key is wrong" in text_of(page.text)
        assert hstar.http.get("/hstar/").headers["www-authenticate"].startswith("Basic ")
        assert hstar.http.get("/hstar/").json()["error"]["code"] == "invalid_api_key"
        assert hstar.http.get("/hstar/?shown=many", auth=("", "busy")).status_code == 400


def test_a_browsers_saved_key_opens_only_hstars_own_pages(tmp_path):
    body = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
    with scripted() as backend, proxy(backend.url, tmp_path, workspaces=WORKSPACES) as hstar:
        assert hstar.http.get("/hstar", auth=("", "busy")).is_redirect
        for path in ("/v1/chat/completions", "/hstars", "/hstars%2f..%2fv1/chat/completions"):
            assert hstar.http.post(path, json=body, auth=("", "busy")).status_code == 401


def test_a_frozen_or_absent_server_is_a_fault(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        url = f"http://127.0.0.1:{frozen.getsockname()[1]}"
        with proxy(url, tmp_path) as hstar:
            assert f'"alert fault">The server at {url} has not answered' in hstar.http.get("/hstar/").text
    with proxy(url, tmp_path) as hstar:
        assert f'"alert fault">The server at {url} does not answer' in hstar.http.get("/hstar/").text


def test_a_doubled_v1_means_the_same_route(tmp_path):
    with scripted() as backend, proxy(backend.url, tmp_path) as hstar:
        body = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
        assert hstar.http.post("/v1/v1/chat/completions", json=body).headers["x-hstar-action"] == "pass"
        hstar.http.post("/v1/v1/messages/count_tokens?beta=true", json=body)
        paths = [request.path for request in backend.requests]
        assert paths == ["/v1/chat/completions", "/v1/messages/count_tokens?beta=true"]


def test_the_summary_leaves_out_another_hstars_runs(tmp_path):
    with scripted() as backend, proxy(backend.url, tmp_path) as hstar:
        with proxy(backend.url, tmp_path) as other:
            other.chat("Theirs")
        hstar.chat("Mine")
        assert hstar.http.get("/hstar/summary").json()["summary"].startswith("1 request, ")


def test_a_session_opens_only_the_pages_and_outlasts_a_restart_but_not_its_lifetime(tmp_path, monkeypatch):
    def status_with(hstar, cookie, path="/hstar/", **options):
        name = f"hstar_session_{hstar.url.rpartition(':')[2]}"
        return hstar.http.get(path, headers={"cookie": f"{name}={cookie}"}, **options).status_code

    with scripted() as backend:
        with proxy(backend.url, tmp_path, workspaces=WORKSPACES) as hstar:
            form = {"key": "busy", "next": "//elsewhere.example/hstar/"}
            assert hstar.http.post("/hstar/sign-in", data=form, headers={"origin": "null"}).status_code == 403
            signed_in = hstar.http.post("/hstar/sign-in", data=form)
            assert signed_in.headers["location"] == "/hstar/"
            (session,) = signed_in.cookies.values()
        with proxy(backend.url, tmp_path, workspaces=WORKSPACES) as hstar:
            assert status_with(hstar, session) == 200
            assert status_with(hstar, session, "/v1/models") == status_with(hstar, session, "/metrics") == 401
            assert status_with(hstar, "9" + session) == status_with(hstar, ".") == 401
            assert status_with(hstar, "none", auth=("", "busy")) == 401
            monkeypatch.setattr("hstar.web.sessions.time", lambda: time.time() + 15 * 86_400)
            assert status_with(hstar, session) == 401


@pytest.mark.parametrize(
    ("system", "task", "folder"),
    [
        ("<env>\n  Working directory: /srv/my app\n</env>", "Mend the zebra.", "/srv/my app"),
        (
            " - Primary working directory: C:\\src\\app",
            "<system-reminder>Rules</system-reminder>Mend the zebra.",
            "C:\\src\\app",
        ),
        (
            "Be brief.",
            "<environment_context>\n<cwd>/repo</cwd>\n</environment_context>\nMend the zebra.",
            "/repo",
        ),
    ],
)
@pytest.mark.parametrize("inspect", [False, True])
def test_a_label_is_shown_and_never_stored(tmp_path, system, task, folder, inspect):
    with scripted() as backend, proxy(backend.url, tmp_path, inspect=inspect) as hstar:
        Agent(task, system, headers={"user-agent": "my-agent/1.0 (Linux)"}).ask(hstar)
        text = text_of(hstar.http.get("/hstar/").text)
    assert f"my-agent in {folder} " in text
    assert ("Find Mend the zebra." in text) is inspect
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"zebra" not in stored
    assert json.dumps(folder).encode() not in stored


def test_a_few_refusals_by_a_server_that_works_are_no_fault(tmp_path):
    with scripted(says(), default=refuses(404)) as backend, proxy(backend.url, tmp_path) as hstar:
        greens = []
        for _ in range(4):
            hstar.chat()
            greens.append('class="up"' in hstar.http.get("/hstar/").text)
    assert greens == [True, True, True, False]
