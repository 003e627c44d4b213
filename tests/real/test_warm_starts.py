"""A second session on a real llama-server, judged by all the tokens that the server reads, hstar's too."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from os.path import commonprefix

import httpx
import pytest

from hstar.upstream.probe import Probe
from hstar.upstream.slots import Slots
from tests.support.proxy import proxy
from tests.support.real import free_port, llama_server
from tests.support.sessions import (
    Delegating,
    delegate,
    first_request,
    prompt_size,
    system_text,
    tokens_of,
    tokens_read,
)

FIRST, SECOND = "Fix the export.", "Add a flag."
SHARED_POOL = ["--kv-unified"]


@pytest.fixture
def files(tmp_path):
    (tmp_path / "slots").mkdir()
    return tmp_path / "slots"


@pytest.fixture
def server(files):
    """Each one started has the same address."""
    port = free_port()

    def start(model, *flags, saving=True, slots=1):
        extra = ["--metrics", *flags, *(["--slot-save-path", files] if saving else [])]
        return llama_server(model, port=port, slots=slots, extra=extra)

    return start


@pytest.fixture
def session(tmp_path):
    """Each has an hstar of its own. Gives the tokens of its first prompt that the server did not read."""

    def run(url, task, system=None, api="chat", **settings):
        route, body = first_request(system or system_text(), task, api)
        with proxy(url, tmp_path, **settings) as hstar:
            before, response = tokens_read(url), hstar.http.post(route, json=body)
            assert response.status_code == 200, response.text
            assert hstar.metric("hstar_failures_total") == 0
        return prompt_size(response.json()) - (tokens_read(url) - before)

    return run


def shared(url, folder="one"):
    bodies = first_request(system_text(), FIRST)[1], first_request(system_text(folder), SECOND)[1]
    return len(commonprefix([tokens_of(url, body) for body in bodies]))  # noqa: RUF071


def sizes(files):
    return [file.stat().st_size for file in files.iterdir()]


@pytest.mark.parametrize("folder", ["one", "two"])
@pytest.mark.parametrize("model", ["slim", "hybrid"])
def test_a_second_session_reuses_what_it_shares(server, session, model, folder):
    with server(model, saving=False) as url:
        first = session(url, FIRST)
        assert first == 0 if model == "slim" else first > -30
        assert session(url, SECOND, system_text(folder)) >= 0.95 * shared(url, folder)


@pytest.mark.parametrize("api", ["messages", "responses"])
def test_so_does_one_in_another_api(server, session, api):
    with server("hybrid", saving=False) as url:
        session(url, FIRST, api=api)
        assert session(url, SECOND, api=api) >= 0.95 * shared(url)


@pytest.mark.parametrize(("folder", "slots"), [("one", 1), ("two", 4)])
@pytest.mark.parametrize("model", ["slim", "hybrid"])
def test_a_preamble_outlasts_a_restart(server, session, model, folder, slots):
    with server(model, *SHARED_POOL, slots=slots) as url:
        session(url, FIRST)
    with server(model, *SHARED_POOL, slots=slots) as url:
        assert session(url, SECOND, system_text(folder)) >= 0.95 * shared(url, folder)


def test_a_fork_that_could_not_be_foreseen_serves_the_third_session(server, session):
    systems = [
        system_text().replace("Working directory: /home/one", name * 40) for name in ("a ", "b ", "c ")
    ]
    with server("hybrid") as url:
        reused = [session(url, FIRST, system) for system in systems]
        assert reused[2] >= 0.95 * shared(url, "two")


@pytest.mark.parametrize("settings", [{"shadow": True}, {"prewarm": False}])
def test_nothing_extra_is_sent_when_it_is_off(server, session, files, settings):
    with server("hybrid") as url:
        assert session(url, FIRST, **settings) == 0
    assert not sizes(files)


def test_nor_to_a_server_that_is_not_local(server, tmp_path, files):
    route, body = first_request(system_text(), FIRST)
    with (
        server("hybrid") as url,
        proxy([], tmp_path, upstreams={"far": {"url": url, "local": False}}) as hstar,
    ):
        assert prompt_size(hstar.http.post(route, json=body).json()) == tokens_read(url)
    assert not sizes(files)


def test_a_busy_server_is_left_alone(server, session, files):
    endless = {"prompt": "Go", "n_predict": 8000, "logit_bias": {"260": 100}, "stream": True}
    with (
        server("hybrid", slots=2) as url,
        httpx.stream("POST", f"{url}/completion", json=endless, trust_env=False) as other,
    ):
        next(lines := other.iter_lines())
        session(url, FIRST)
        assert next(lines) is not None
    assert not sizes(files)


@pytest.mark.parametrize("slots", [1, 4])
def test_a_title_asked_for_at_the_same_time_does_no_harm(server, session, tmp_path, slots):
    route, body = first_request(system_text(), FIRST)
    with server("hybrid", *SHARED_POOL, slots=slots) as url:
        with proxy(url, tmp_path) as hstar, ThreadPoolExecutor() as pool:
            turn = pool.submit(hstar.http.post, route, json=body)
            title = hstar.chat("Generate a title for this.", max_tokens=30, logit_bias={"260": 100})
            assert title.status_code == turn.result().status_code == 200
        assert session(url, SECOND) >= 0.95 * shared(url)


@pytest.mark.parametrize("model", ["slim", "hybrid"])
def test_files_stay_within_the_budget(server, session, files, model):
    with server(model) as url:
        session(url, FIRST)
        budget = 2.5 * sum(sizes(files))
        for persona in ("bold", "quick", "quiet"):
            session(url, FIRST, system_text(persona=persona), slot_disk_gb=budget / 1e9)
            assert 0.6 * budget < sum(sizes(files)) <= budget
        session(url, SECOND, slot_disk_gb=0)
        assert sum(sizes(files)) < 1000


def test_the_store_holds_no_text(server, session, tmp_path):
    with server("hybrid") as url:
        session(url, FIRST)
    assert not any(b"value_careful" in file.read_bytes() for file in tmp_path.iterdir() if file.is_file())


@pytest.mark.parametrize("damage", ["missing", "of another architecture"])
def test_a_file_that_cannot_be_restored_is_made_again(server, session, files, damage):
    with server("hybrid") as url:
        session(url, FIRST)
    foreign = list(files.iterdir())
    with server("slim") as url:
        assert session(url, FIRST) <= 0
    [own] = set(files.iterdir()) - set(foreign)
    own.unlink() if damage == "missing" else foreign[0].replace(own)
    for _ in range(2):
        with server("slim") as url:
            reused = session(url, SECOND)
            wanted = 0.95 * shared(url)
    assert reused >= wanted


def test_a_server_without_checkpoints_is_not_prepared_again(server, session):
    with server("hybrid", "--ctx-checkpoints", 0, saving=False) as url:
        session(url, FIRST)
        assert session(url, SECOND) == 0


@pytest.mark.anyio
async def test_reading_the_same_tokens_again_does_not_abort_a_hybrid(server):
    with server("hybrid") as url:
        async with httpx.AsyncHTTPTransport() as transport:
            slots = await Slots.at(Probe(transport, url))
            tokens = await slots.tokens(system_text())
            for _ in range(2):
                nearly = await slots.read_nearly(tokens)
                await slots.read_exactly(tokens, nearly)
            assert nearly.cached > 0.95 * len(tokens)
            assert (await slots.save(0, 0))[0] == await slots.restore(0, 0) == len(tokens)
            await slots.read_exactly(tokens, await slots.read_nearly(tokens))


def test_a_slot_that_was_cleared_before_the_save_is_saved_next_time(server, session, files, monkeypatch):
    async def overtaken(self, slot, number, save=Slots.save):
        await self.take()
        return await save(self, slot, number)

    with server("slim", *SHARED_POOL, slots=4) as url, monkeypatch.context() as patch:
        patch.setattr(Slots, "save", overtaken)
        session(url, FIRST)
    assert sum(sizes(files)) < 1000
    for _ in range(2):
        with server("slim", *SHARED_POOL, slots=4) as url:
            reused, wanted = session(url, SECOND), 0.95 * shared(url)
    assert reused >= wanted


@pytest.mark.parametrize(
    ("persona", "flags", "is_lost"),
    [("bold", ["--cache-ram", 0], True), ("careful", SHARED_POOL, True), ("bold", SHARED_POOL, False)],
)
def test_a_parent_is_saved_once_a_subagent_has_cost_one_its_cache(
    server, tmp_path, files, persona, flags, is_lost
):
    parent = first_request(system_text(), FIRST)[1]
    with (
        server("slim", *flags, slots=4 if flags == SHARED_POOL else 1) as url,
        proxy(url, tmp_path, Delegating(), threshold="95%") as hstar,
    ):
        usages = [delegate(hstar, parent, persona, lines=5)["usage"] for _ in range(4)]
    kept = [
        later["prompt_tokens_details"]["cached_tokens"] >= earlier["prompt_tokens"] - 1
        for earlier, later in pairwise(usages)
    ]
    assert kept == [not is_lost, True, True]
    assert len(sizes(files)) == (persona != "careful") + 1 + is_lost
