"""What a second session reuses, and what a parent waits after a subagent, on a real llama-server.

python -m tests.real.measure_warm_starts [HSTAR]    # another hstar command, for the sessions alone
"""

import sys
import tempfile
from contextlib import ExitStack
from itertools import product
from os.path import commonprefix
from time import monotonic

from tests.support import proxy as proxies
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


def sessions(model, restart, folder):
    requests = first_request(system_text(lines=100), "Fix"), first_request(system_text(folder, 100), "Add")
    with tempfile.TemporaryDirectory() as state, ExitStack() as stack:
        port, url, seconds = free_port(), None, []
        flags = ["--metrics", "--kv-unified", *(["--slot-save-path", state] if restart else [])]
        for route, body in requests:
            if restart or not url:
                stack.close()
                url = stack.enter_context(llama_server(model, slots=4, port=port, extra=flags))
            with proxies.serve_process(url, state) as hstar:
                before, began = tokens_read(url), monotonic()
                reply = hstar.http.post(route, json=body).json()
                seconds.append(f"{monotonic() - began:.2f} s")
        reused = prompt_size(reply) - (tokens_read(url) - before)
        shared = len(commonprefix([tokens_of(url, body) for _, body in requests]))  # noqa: RUF071
    print(f"{model}, {restart=}, {folder=}: {reused} of {shared}, {reused / shared:.1%};", *seconds)


def parent(prewarm):
    body, seconds = first_request(system_text(lines=200), "Fix the export.")[1], []
    with (
        tempfile.TemporaryDirectory() as state,
        llama_server(window=16_384, extra=["--cache-ram", 0, "--slot-save-path", state]) as url,
        proxies.proxy(url, state, Delegating(), threshold="95%", prewarm=prewarm) as hstar,
    ):
        for _ in range(5):
            began, tokens = monotonic(), prompt_size(delegate(hstar, body, "bold", lines=5))
            seconds.append(f"{monotonic() - began:.2f} s")
    print(f"A turn of a parent of up to {tokens} tokens and one of its subagent, {prewarm=}:", *seconds)


if __name__ == "__main__":
    proxies.HSTAR = sys.argv[1:] or proxies.HSTAR
    for case in product(("slim", "hybrid"), (False, True), ("one", "two")):
        sessions(*case)
    for prewarm in () if sys.argv[1:] else (False, True):
        parent(prewarm)
