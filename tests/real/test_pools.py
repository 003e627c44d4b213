"""A pool of real servers, and hstar in front of a real router."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import psutil

from tests.support.agent import Agent
from tests.support.backend import says, scripted
from tests.support.pools import agents, homes
from tests.support.processes import started
from tests.support.proxy import eventually, proxy, stored_rows
from tests.support.real import SERVERS, free_port, llama_server, require

WORKER_PAGES = {"/health": {}, "/server_info": {}, "/model_info": {"model_path": "m", "is_generation": True}}


def process_of(url):
    port = str(httpx.URL(url).port)
    [process] = [each for each in psutil.Process().children(recursive=True) if port in each.cmdline()]
    return process


def test_eight_conversations_keep_their_servers_and_none_fails_when_one_is_killed(tmp_path):
    with llama_server() as survivor, llama_server() as doomed, ThreadPoolExecutor(8) as threads:
        process = process_of(doomed)
        team = agents(8, [survivor, doomed], lines=8, max_tokens=4)
        with proxy([survivor, doomed], tmp_path, threshold=1200, keep=700) as hstar:
            list(threads.map(lambda agent: agent.work(hstar, 8), team))
            assert all(agent.compactions and "retry" not in str(agent.noted("events")) for agent in team)
            working = [threads.submit(agent.work, hstar, 3) for agent in team]
            eventually(lambda: hstar.metric("hstar_requests_in_flight") >= 4)
            process.kill()
            assert all(len(each.result().responses) == 11 for each in working)
    assert sorted(homes(stored_rows(tmp_path)).values()) == sorted([[survivor], [doomed, survivor]] * 4)


@contextmanager
def sglang_router(*workers):
    port = free_port()
    command = [
        require(SERVERS / "router/bin/python"),
        "-m",
        "sglang_router.launch_router",
        "--policy",
        "manual",
    ]
    command += ["--host", "127.0.0.1", "--port", port, "--worker-urls", *workers]
    command += ["--prometheus-host", "127.0.0.1", "--prometheus-port", free_port()]
    url = f"http://127.0.0.1:{port}"

    def has_all_workers():
        try:
            listed = httpx.get(f"{url}/workers", trust_env=False).json()["workers"]
        except httpx.TransportError:
            return False
        return sum(each["is_healthy"] for each in listed) == len(workers)

    with started(command, stdout=subprocess.DEVNULL):
        eventually(has_all_workers, 60)
        yield url


def test_sglangs_router_keeps_a_conversation_on_one_worker_through_compactions(tmp_path):
    def counts(wire):
        says(usage={"prompt_tokens": len(str(wire.body["messages"])) // 3, "completion_tokens": 5})(wire)

    def tasks_of(worker):
        return {body["messages"][1]["content"][:7] for body in worker.bodies if "messages" in body}

    with (
        scripted(default=counts, pages=WORKER_PAGES) as one,
        scripted(default=counts, pages=WORKER_PAGES) as two,
        sglang_router(one.url, two.url) as router,
        proxy(router, tmp_path, threshold=3000, keep=1500) as hstar,
    ):
        team = [Agent(f"Task {number:02}.").work(hstar, 7) for number in range(20)]
    assert all(agent.compactions for agent in team)
    assert tasks_of(one) and tasks_of(two) and not tasks_of(one) & tasks_of(two)


def test_a_server_that_is_stopped_is_left_and_gets_its_conversation_back(tmp_path):
    with (
        llama_server() as home,
        llama_server() as other,
        proxy([home, other], tmp_path, frozen_after=4) as hstar,
    ):
        agent, process = agents(1, [home, other], lines=4, max_tokens=2)[0].work(hstar, 1), process_of(home)
        process.suspend()
        try:
            agent.work(hstar, 3)
        finally:
            process.resume()
        assert agent.noted("events") == [None, "retry", None, None]
        eventually(lambda: agent.ask(hstar) and [home, other, home] in homes(stored_rows(tmp_path)).values())
