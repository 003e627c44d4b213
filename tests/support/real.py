"""Real inference servers on free loopback ports, as scripts/install-servers left them."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from tests.support.processes import started

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
SERVERS = Path(os.environ.get("SERVERS_DIR") or CACHE / "hstar-servers").absolute()
JINJA_TEMPLATE = Path(__file__).with_name("chatml-tools.jinja")
THINKING_TEMPLATE = Path(__file__).with_name("chatml-thinking.jinja")
GO_TEMPLATE = Path(__file__).with_name("chatml-tools.gotmpl")
START_TIMEOUT_S = 90
# Threads that spin while they wait for each other all but stop on a busy machine.
THREADS = 1
OLLAMA_PARAMETERS = {"stop": "<|im_end|>", "repeat_penalty": 1, "num_thread": THREADS}


def require(path_or_program):
    """The full path of a file, or of a program on PATH. Without it the test is skipped; in CI it fails."""
    wanted = str(path_or_program)
    found = wanted if os.sep in wanted and Path(wanted).exists() else shutil.which(wanted)
    if found:
        return found
    stop = pytest.fail if os.environ.get("REQUIRE_SERVERS") == "1" else pytest.skip
    return stop(f"{Path(wanted).name} is missing: run scripts/install-servers")


def model_file(model):
    return require(SERVERS / f"{model}.gguf")


@contextmanager
def reserved_port():
    """One that refuses connections until a test's server listens there, and that nobody else is given."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def llama_server(
    model="slim", window=8192, slots=1, port=None, extra=(), template=JINJA_TEMPLATE, shows_prompts=False
):
    """Yields the base URL. Each slot has `window` tokens. With `model=None` it is a router."""
    port = port or free_port()
    command = [require(SERVERS / "llama/bin/llama-server"), "--host", "127.0.0.1", "--port", port]
    command += ["--model", model_file(model)] if model else []
    command += ["--ctx-size", window * slots, "--parallel", slots, "--threads", THREADS, "--flash-attn", "on"]
    command += ["--chat-template-file", template, "--offline", "--no-webui", *extra]
    url, debug = f"http://127.0.0.1:{port}", {"LLAMA_SERVER_SLOTS_DEBUG": "1"} if shows_prompts else {}
    with (
        tempfile.TemporaryDirectory() as home,
        _running(command, {"HOME": home, **debug}, f"{url}/health"),
    ):
        yield url


def forcing(tokens):
    """A grammar that allows only these tokens. One of text would let the model split it as it likes."""
    return "root ::= " + " ".join(f"<[{token}]>" for token in tokens)


def last_prompt(url):
    """As a llama-server that `shows_prompts` rendered it."""
    return httpx.get(f"{url}/slots", trust_env=False).json()[0]["prompt"]


@contextmanager
def ollama_server(window=4096, port=None, models=("slim", "smol")):
    """Yields the base URL. No model is loaded yet."""
    files = {model: model_file(model) for model in models}
    with bare_ollama(port, OLLAMA_CONTEXT_LENGTH=str(window)) as ollama:
        for model, file in files.items():
            modelfile = [f'FROM "{file}"', f'TEMPLATE """{GO_TEMPLATE.read_text()}"""']
            modelfile += [f"PARAMETER {name} {value}" for name, value in OLLAMA_PARAMETERS.items()]
            ollama.create(model, "\n".join(modelfile))
        yield ollama.url


@dataclass
class Ollama:
    program: str
    env: dict

    @property
    def url(self):
        return f"http://{self.env['OLLAMA_HOST']}"

    def run(self, *arguments):
        done = subprocess.run([self.program, *arguments], env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def create(self, name, modelfile, *options):
        path = Path(self.env["HOME"], "Modelfile")
        path.write_text(modelfile)
        self.run("create", name, "--file", path, *options)


@contextmanager
def bare_ollama(port=None, log=None, **settings):
    """An Ollama with no models, and with a home of its own so that it sees none of the developer's."""
    program = require(SERVERS / "ollama/bin/ollama")
    with tempfile.TemporaryDirectory() as home:
        host = f"127.0.0.1:{port or free_port()}"
        ollama = Ollama(program, {"HOME": home, "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", **settings})
        with _running([program, "serve"], ollama.env, f"{ollama.url}/api/version", log):
            yield ollama


@contextmanager
def _running(command, env, ready_url, log=None):
    with (
        nullcontext(log) if log else tempfile.TemporaryFile() as log,
        started(command, grace_seconds=0, env=env, stdout=log, stderr=log) as process,
    ):
        if not _becomes_ready(process, ready_url):
            log.seek(0)
            pytest.fail(f"{command[0]} did not start:\n{log.read()[-2000:].decode(errors='replace')}")
        yield


def _becomes_ready(process, url):
    deadline = time.monotonic() + START_TIMEOUT_S
    with httpx.Client(trust_env=False) as client:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if client.get(url).is_success:
                    return True
            time.sleep(0.1)
    return False
