"""The real proxy on a loopback port: in a thread, which is quick, or as the process that users run."""

import asyncio
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from hstar.learning.evidence import load_evidence
from hstar.learning.report import report_on
from hstar.settings import Settings
from hstar.store.factory import open_store
from hstar.web.server import running

HSTAR = [sys.executable, "-m", "hstar"]


@contextmanager
def in_thread(manager):
    """Hold an async context manager open on an event loop of its own, for a synchronous test."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        entered = asyncio.run_coroutine_threadsafe(manager.__aenter__(), loop).result()
        try:
            yield entered
        finally:
            asyncio.run_coroutine_threadsafe(manager.__aexit__(None, None, None), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def eventually(check, seconds=20):
    """The first true result of a check of something that happens in the background."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


@dataclass
class Proxy:
    url: str
    http: httpx.Client
    process: subprocess.Popen | None = None
    log_path: Path | None = None

    @property
    def log(self):
        return self.log_path.read_text()

    def chat(self, messages="Hello", headers=None, **fields):
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        body = {"model": "m", "messages": messages} | fields
        return self.http.post("/v1/chat/completions", json=body, headers=headers)

    def metric(self, name, headers=None, **labels):
        """The sum of a metric's series that have these labels."""
        families = text_string_to_metric_families(self.http.get("/metrics", headers=headers).text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def _client(url):
    return httpx.Client(base_url=url, timeout=120, trust_env=False, verify=False)


@contextmanager
def proxy(upstream, state_dir, transport=None, **settings):
    """`settings` are fields of Settings. Profiles and the ledger are in the store once this ends."""
    given = {"upstream": upstream, "state_dir": state_dir, "port": 0, "drain_seconds": 2} | settings
    with in_thread(running(Settings(**given), transport)) as url, _client(url) as http:
        http.get("/healthz").raise_for_status()
        yield Proxy(url, http)


@contextmanager
def serve_process(upstream, state_dir, *flags, env=None):
    """`hstar serve` with these flags, on a free port unless they name one."""
    command = [*HSTAR, "serve", "--upstream", upstream, "--state-dir", state_dir, "--port", 0, *flags]
    with tempfile.NamedTemporaryFile() as log:
        path = Path(log.name)
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=env)
        try:
            announcement = re.compile(r"base_url to (\S+)/v1")
            eventually(lambda: announcement.search(path.read_text()) or process.poll() is not None, 60)
            assert process.poll() is None, path.read_text()
            url = announcement.search(path.read_text())[1]
            with _client(url) as http:
                http.get("/healthz").raise_for_status()
                yield Proxy(url, http, process, path)
        finally:
            process.send_signal(signal.SIGTERM)
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def stored_rows(state_dir):
    with closing(open_store(Settings(state_dir=state_dir))) as store:
        return list(store.rows())


def stored_profiles(state_dir):
    """A report on each."""
    settings = Settings(state_dir=state_dir)
    with closing(open_store(settings)) as store:
        stored = map(load_evidence, store.profiles().values())
        return [report_on(evidence, evidence.speeds(), settings) for evidence in stored]
