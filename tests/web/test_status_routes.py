import socket
import time
from contextlib import closing

from hstar.settings import Settings
from hstar.store.factory import open_store
from hstar.store.ledger import RECENT_ROWS
from tests.support.backend import scripted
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
        store.add_rows([row(workspace="busy", run="theirs")] * (RECENT_ROWS + 1))
    with scripted() as backend, proxy(backend.url, tmp_path, workspaces=WORKSPACES) as hstar:
        text = text_of(hstar.http.get("/hstar/", auth=("", "quiet")).text)
    assert "Workspace quiet" in text
    assert "mine" in text
    assert "theirs" not in text


def test_a_wrong_key_gets_a_page_in_a_browser_and_json_elsewhere(tmp_path):
    with scripted() as backend, proxy(backend.url, tmp_path, workspaces=WORKSPACES) as hstar:
        page = hstar.http.get("/hstar/", auth=("", "wrong"), headers={"accept": "text/html"})
        assert (page.status_code, page.headers["www-authenticate"][:5]) == (401, "Basic")
        assert "your key as the password" in text_of(page.text)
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
