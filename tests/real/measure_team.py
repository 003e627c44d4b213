"""Several agents at once through hstar, with a learned threshold and with fixed ones.

    python -m tests.real.measure_team simulated|llamacpp

The figure is the server's own working time, which other load on the machine disturbs less than the clock.
"""

import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from random import Random

import httpx
import psutil

from tests.support.agent import Agent
from tests.support.backend import DONE, scripted, simulated_backend, sse
from tests.support.proxy import proxy, stored_profiles, stored_rows
from tests.support.real import llama_server

LLAMA_WINDOW = 16_384


@contextmanager
def batching():
    with simulated_backend(flavour="vllm", slots=8, window=131_072, speed=15, reply_tokens=100) as backend:
        yield backend.url, lambda: backend.pacing.batch.busy_seconds


@contextmanager
def llamacpp_without_timings():
    """Behind a relay that takes out timings and cached counts, and tells nothing of slots."""

    def relay(wire):
        with httpx.stream("POST", url + wire.path, json=wire.body, timeout=600, trust_env=False) as response:
            wire.begin()
            for line in response.iter_lines():
                if line.startswith("data: {"):
                    event = json.loads(line.removeprefix("data: "))
                    event.pop("timings", None)
                    (event.get("usage") or {}).pop("prompt_tokens_details", None)
                    wire.write(sse(event))
            wire.write(DONE, b"")

    with llama_server(window=LLAMA_WINDOW, slots=3) as url, scripted(default=relay) as front:
        [server] = psutil.Process().children()
        yield front.url, lambda: sum(server.cpu_times()[:2])


def run(server, agents, turns, lines, fields, **settings):
    def work(number):
        agent, random = (
            Agent(f"Task {number}", f"You are engineer {number}.", stream=True, **fields),
            Random(number),
        )
        for turn in range(turns):
            agent.ask(hstar)
            agent.read(f"part{number}_{turn}", lines=random.choice(lines))

    with tempfile.TemporaryDirectory() as folder, server() as (url, worked):
        with proxy(url, Path(folder), **settings) as hstar, ThreadPoolExecutor(agents) as threads:
            began, before = time.monotonic(), worked()
            list(threads.map(work, range(agents)))
            took = f"server {worked() - before:.1f} s, clock {time.monotonic() - began:.0f} s"
        thresholds, [profile] = (
            [row.threshold for row in stored_rows(Path(folder))],
            stored_profiles(Path(folder)),
        )
    moved = next((turn for turn, each in enumerate(thresholds) if each != thresholds[0]), None)
    print(
        f"{settings['threshold']}: {took}; H moved at turn {moved}, ended at {thresholds[-agents:]}",
        flush=True,
    )
    print(
        f"  {profile.speeds.prefill.line}\n  {profile.speeds.decode and profile.speeds.decode.line}",
        flush=True,
    )


def main(kind):
    if kind == "simulated":
        for threshold in ("auto", 20_000, 25_000, 32_000):
            run(batching, 4, 100, (4, 15, 40, 100), {"model": "simulated"}, threshold=threshold, keep=11_000)
        return
    fields = {"max_tokens": 8, "logit_bias": {"260": 100}}
    small = {"window": LLAMA_WINDOW, "keep": 1200, "min_growth": 600}
    for threshold in ("auto", 2000, 2800, 4000, "auto", "80%"):
        run(llamacpp_without_timings, 3, 40, (2, 5, 10, 16), fields, threshold=threshold, **small)


if __name__ == "__main__":
    main(sys.argv[1])
