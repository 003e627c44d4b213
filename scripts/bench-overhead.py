#!/usr/bin/env python3
"""What hstar adds to a request, beside no proxy and beside cliffcompaction, and how it holds up under load.

    python -m venv /tmp/peer && /tmp/peer/bin/pip install cliffcompaction==0.1.0
    .venv/bin/python scripts/bench-overhead.py latency --peer /tmp/peer/bin/cliff
    .venv/bin/python scripts/bench-overhead.py load

Everything runs on loopback, against a backend that answers at once. Run it on a quiet machine.
"""

import asyncio
import http.client
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import count, islice
from statistics import median
from urllib.parse import unquote

import click
import orjson
import psutil
import uvicorn

from hstar.simulator.workload import synthetic

ROUTE = "/v1/chat/completions"
NEVER = 10**8
"""A window and threshold that no request reaches, so that only the cost of passing is measured."""
BYTES_PER_TOKEN = 4
LONG_STREAM = 1000


@click.group(help=__doc__)
def main():
    pass


@main.command(hidden=True)
@click.argument("port", type=int)
def backend(port):
    """Looks like llama.cpp, and reads nothing of a body. The query sets the reply's length, pace, text."""
    timings = {"cache_n": 0, "prompt_n": 500, "prompt_ms": 100.0, "predicted_n": 9, "predicted_ms": 90.0}
    pages = {
        "/v1/models": {"data": [{"id": "m", "owned_by": "llamacpp"}]},
        "/props": {"default_generation_settings": {"n_ctx": NEVER}, "total_slots": 1},
    }

    def event(key, said, finish=None, **extra):
        choices = [{"index": 0, key: {"role": "assistant", "content": said}, "finish_reason": finish}]
        return orjson.dumps({"id": "c", "model": "m", "choices": choices} | extra)

    async def app(scope, receive, send):
        async def start(*headers):
            await send({"type": "http.response.start", "status": 200, "headers": headers})

        async def write(body, more=False):
            await send({"type": "http.response.body", "body": body, "more_body": more})

        while (await receive()).get("more_body"):
            pass
        query = unquote(scope["query_string"].decode()).removeprefix("reply=")
        chunks, pause, tag = (query or "0,0,ok").split(",")
        if chunks == "0":
            if scope["path"] == ROUTE:
                body = event("message", tag, "stop", timings=timings)
            else:
                body = orjson.dumps(pages.get(scope["path"], {}))
            await start((b"content-type", b"application/json"), (b"content-length", b"%d" % len(body)))
            await write(body)
            return

        closed = asyncio.ensure_future(receive())
        closed.add_done_callback(lambda _: pages.update({"/closed": {"at": time.time()}}))
        await start((b"content-type", b"text/event-stream"))
        frame = b"data: %b\n\n" % event("delta", tag)
        for _ in range(int(chunks)):
            await write(frame, more=True)
            await (asyncio.wait([closed], timeout=float(pause)) if float(pause) else asyncio.sleep(0))
        await write(b"data: %b\n\ndata: [DONE]\n\n" % event("delta", "", "stop", timings=timings))

    uvicorn.run(app, port=port, lifespan="off", log_level="warning", timeout_keep_alive=75)


@contextmanager
def started(*command):
    """Yields the port that stands for {port} in the command, and the process."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile() as log:
        words = [word.format(port=port, home=home) for word in command]
        process = subprocess.Popen(words, stdout=log, stderr=log, env={"HOME": home})
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield port, psutil.Process(process.pid)
        finally:
            process.terminate()
            process.wait()


def start_both(stack):
    direct, _ = stack.enter_context(started(sys.executable, __file__, "backend", "{port}"))
    flags = ["--upstream", f"http://127.0.0.1:{direct}", "--port", "{port}", "--state-dir", "{home}"]
    return direct, stack.enter_context(started(sys.executable, "-m", "hstar", "serve", *flags))


def turns_of(size, stream=False):
    """Bodies of about `size` bytes. Each has a new last turn, and a small one is a new conversation too."""
    history = synthetic(size // BYTES_PER_TOKEN).messages if size > 10_000 else []
    while len(orjson.dumps(history)) > size:
        history = history[: max(at for at, each in enumerate(history) if each["role"] == "assistant")]
    for number in count():
        task = [
            {"role": "user", "content": f"Task {number}. " + "Look into the failing export. " * (size // 32)}
        ]
        newest = [{"role": "assistant", "content": f"Step {number}."}, {"role": "user", "content": "Go on."}]
        yield orjson.dumps({"model": "m", "messages": [*(history or task), *newest], "stream": stream})


def medians(ports, bodies, rounds, query=""):
    """Median seconds by name, over rounds in which each takes its turn."""
    clients = {name: http.client.HTTPConnection("127.0.0.1", port) for name, port in ports.items()}
    taken = {name: [] for name in ports}
    for _, body in zip(range(rounds), bodies, strict=False):
        for name, client in clients.items():
            began = time.perf_counter()
            client.request("POST", ROUTE + query, body, {"content-type": "application/json"})
            response = client.getresponse()
            answer = response.read()
            taken[name].append(time.perf_counter() - began)
            assert response.status == 200, (name, answer)
            time.sleep(0.002)  # so that one proxy's bookkeeping does not run into the next one's turn
    return {name: median(seconds[rounds // 10 :]) for name, seconds in taken.items()}


def megabytes(process):
    return process.memory_info().rss / 1e6


@main.command()
@click.option("--peer", required=True, help="Path of cliffcompaction's command.")
@click.option("--rounds", default=400)
def latency(peer, rounds):
    """Median added latency, the cost of a streamed chunk, and memory."""
    with ExitStack() as stack:
        direct, (hstar, hstar_process) = start_both(stack)
        url = f"http://127.0.0.1:{direct}"
        flags = [
            "--port",
            "{port}",
            "--threshold",
            str(NEVER),
            "--openai-upstream",
            url,
            "--anthropic-upstream",
            url,
        ]
        rival, rival_process = stack.enter_context(started(peer, "serve", *flags))
        ports = {"direct": direct, "hstar": hstar, "peer": rival}

        def report(label, seconds, unit=1e3):
            ours, theirs = ((seconds[name] - seconds["direct"]) * unit for name in ("hstar", "peer"))
            print(f"{label:<28}{ours:>9.3f}{theirs:>9.3f}{ours / theirs:>8.2f}")
            return ours

        print(f"{'added':<28}{'hstar':>9}{'peer':>9}{'ratio':>8}")
        report("2 KB, ms", medians(ports, turns_of(2000), rounds))
        report("2 KB streamed, ms", medians(ports, turns_of(2000, True), rounds, "?reply=2,0,ok"))
        medium = report("400 KB, ms", medians(ports, turns_of(400_000), rounds))
        streamed = medians(ports, turns_of(2000, True), rounds // 10, f"?reply={LONG_STREAM},0,ok")
        report("a chunk, µs", streamed, 1e6 / LONG_STREAM)
        print(f"{'memory, MB':<28}{megabytes(hstar_process):>9.0f}{megabytes(rival_process):>9.0f}")
        large = report("4 MB, ms", medians(ports, turns_of(4_000_000), rounds // 10))
        print(f"4 MB costs hstar {large / medium:.1f} times what 400 KB does.")


@main.command()
@click.option("--streams", default=256)
@click.option("--requests", default=10_000)
def load(streams, requests):
    """Many streams at once: losses, mix-ups, memory and sockets. Then how fast a hang-up travels."""
    with ExitStack() as stack:
        direct, (port, process) = start_both(stack)
        _load(port, process, streams, requests)
        time.sleep(10)  # the pool keeps idle sockets for a few seconds
        print(f"Sockets still open: {sum(each.status != 'LISTEN' for each in process.net_connections())}")

        client = http.client.HTTPConnection("127.0.0.1", port)
        client.request("POST", f"{ROUTE}?reply=2,30,ok", next(turns_of(2000, True)))
        client.getresponse().read(1)
        client.close()
        hung_up = time.time()
        time.sleep(1.5)
        witness = http.client.HTTPConnection("127.0.0.1", direct)
        witness.request("GET", "/closed")
        delay = orjson.loads(witness.getresponse().read())["at"] - hung_up
        print(
            f"A hang-up reached the backend in {delay * 1e3:.1f} ms."
            if delay > -1
            else "The hang-up was lost."
        )


def _load(port, process, streams, requests):
    def client(_):
        """The numbers of the requests whose replies were wrong."""
        wrong = []
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", "/healthz")
            connection.getresponse().read()
            connected.wait()
            while (number := next(numbers)) <= requests:
                connection.request("POST", f"{ROUTE}?reply=10,0.02,<{number}>", bodies[number - 1])
                text = connection.getresponse().read().decode()
                if not text.count(f"<{number}>") == text.count("<") == 10 or not text.endswith("[DONE]\n\n"):
                    wrong.append(number)
                if number % (requests // 5) == 0:
                    print(f"{number:>6} requests: {megabytes(process):.0f} MB")
        return wrong

    bodies = list(islice(turns_of(2000, True), requests))
    numbers, connected = count(1), threading.Barrier(streams)
    with ThreadPoolExecutor(streams) as threads:
        print(f"Lost or mixed up: {sum(map(len, threads.map(client, range(streams))))}")
    print(f"CPU for each request: {sum(process.cpu_times()[:2]) / requests * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
