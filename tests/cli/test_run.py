"""`hstar run` as a process, with a stand-in for the client."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
import pytest

from hstar.cli._options import ALL_SETTINGS
from hstar.settings.sources import flag_of
from tests.support.backend import scripted
from tests.support.proxy import HSTAR, eventually, proxy, stored_rows

ASKS = """
import json, os, sys, urllib.request
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": input()}]}).encode()
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
urllib.request.urlopen(request).read()
print(os.environ["ANTHROPIC_BASE_URL"])
sys.exit(7)
"""
COUNTS_INTERRUPTS = """
import os, select, signal, sys
heard = []
signal.signal(signal.SIGINT, lambda *_: (heard.append(1), os.write(1, b"interrupted\\n")))
print(os.environ["ANTHROPIC_BASE_URL"], flush=True)
while not select.select([0], [], [], 0.05)[0]:  # a signal just before a read would wait for its end
    pass
input()
sys.exit(len(heard))
"""
TELLS_ITS_TUNING = """
import asyncio, gc, sys
from hstar.cli import main, run
async def tell(*_):
    print(type(asyncio.get_running_loop()).__module__, gc.get_freeze_count() > 0, sys.getswitchinterval())
run._run = tell
main()
"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


@pytest.fixture
def backend():
    with scripted() as server:
        yield server


@pytest.fixture
def flags(backend, tmp_path):
    return ["--upstream", backend.url, "--state-dir", tmp_path, "--port", 0]


def run(*arguments, **variables):
    command = [*HSTAR, "run", *map(str, arguments)]
    env = {"PATH": os.environ["PATH"]} | variables
    return subprocess.run(command, input="Hello\n", capture_output=True, text=True, env=env, check=False)


@contextmanager
def waiting(flags):
    """A run whose client is ready for signals, and its hstar's address."""
    command = [*HSTAR, "run", *flags, "--", sys.executable, "-c", COUNTS_INTERRUPTS]
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **PIPES) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()


def test_the_streams_and_the_exit_status_are_the_clients(flags, backend, tmp_path):
    result = run(*flags, "--", sys.executable, "-c", ASKS)
    first, last = result.stderr.splitlines()
    assert result.returncode == 7
    assert first == f"hstar: started. Watch it at {result.stdout.strip()}/hstar/"
    assert last.startswith("hstar: 1 request, 0 compactions; the model took ")
    assert backend.bodies[0]["messages"][0]["content"] == "Hello"
    assert [row.folder for row in stored_rows(tmp_path)] == [str(Path.cwd())]
    assert "200 ok" in (tmp_path / "run.log").read_text()


def test_it_joins_an_hstar_that_is_serving_with_the_users_key(backend, tmp_path):
    with proxy(backend.url, tmp_path, workspaces={"dev": {"keys": ["the-key"]}}) as hstar:
        hstar.chat(headers={"x-api-key": "the-key"})
        arguments = ["--port", httpx.URL(hstar.url).port, "--state-dir", tmp_path, sys.executable, "-c", ASKS]
        refused, joined = run(*arguments), run(*arguments, OPENAI_API_KEY="the-key")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "Put it in OPENAI_API_KEY" in refused.stderr
    assert joined.stdout.strip() == hstar.url
    assert "these have no effect: --state-dir" in joined.stderr
    assert "in this workspace meanwhile, 1 request," in joined.stderr


def test_it_does_not_join_another_run_which_could_end_first(flags):
    with waiting(flags) as (_, url):
        second = run(*flags, "--port", httpx.URL(url).port, "--", sys.executable, "-c", ASKS)
    assert second.returncode == 7
    assert second.stdout.strip() != url


def test_a_known_client_gets_a_file_that_is_gone_afterwards(flags, tmp_path):
    (claude := tmp_path / "claude").write_text('#!/bin/sh\necho "$2"; cat "$2"; echo; shift 2; echo "$@"\n')
    claude.chmod(0o755)
    path, settings, rest = run(*flags, claude, "--port", "1", "--help").stdout.splitlines()
    assert json.loads(settings)["env"]["ANTHROPIC_MODEL"] == "m"
    assert rest == "--port 1 --help"
    assert not Path(path).exists()


@pytest.mark.parametrize(("window", "warned"), [(16_384, True), (32_768, False)])
def test_a_window_too_small_for_a_known_client_is_named_before_it_starts(flags, tmp_path, window, warned):
    (claude := tmp_path / "claude").write_text("#!/bin/sh\necho began >&2\n")
    claude.chmod(0o755)
    before = run(*flags, "--window", window, claude).stderr.partition("began")[0]
    assert ("too small for claude" in before, "Widen the window to 32,768" in before) == (warned, warned)


def test_a_lean_client_keeps_its_prompt_and_the_user_is_told_what_goes(flags, tmp_path):
    (claude := tmp_path / "claude").write_text('#!/bin/sh\necho "$@"\n')
    claude.chmod(0o755)
    lean, unknown = (run(*flags, "--lean-client", program, "Fix it") for program in (claude, "echo"))
    assert re.fullmatch(r"--tools=Bash,Read,Edit,Write .* --settings \S+ Fix it\n", lean.stdout)
    assert "claude is lean, and does without subagents, skills" in lean.stderr
    assert (unknown.stdout, "--lean-client has no effect" in unknown.stderr) == ("Fix it\n", True)


@pytest.fixture
def codex(tmp_path):
    (path := tmp_path / "codex").write_text(f"#!{sys.executable}\n{ASKS}")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(("window", "used"), [(1_000_000, 250_000), (131_072, 131_072)])
def test_codexs_window_is_narrowed_to_where_hstar_compacts_first(flags, codex, tmp_path, window, used):
    result = run(*flags, "--window", window, codex)
    assert [row.window for row in stored_rows(tmp_path)] == [used]
    assert len(result.stderr.splitlines()) == 2


def test_an_hstar_that_is_joined_cannot_be_narrowed_so_the_user_is_told(backend, codex, tmp_path):
    with proxy(backend.url, tmp_path, window=1_000_000) as hstar:
        result = run("--port", httpx.URL(hstar.url).port, "--state-dir", tmp_path, codex)
    assert result.returncode == 7
    assert "give `hstar serve` --window 250000" in result.stderr


def test_it_has_the_event_loop_and_the_collector_settings_of_serve(flags):
    command = [sys.executable, "-c", TELLS_ITS_TUNING, "run", *map(str, flags), "true"]
    assert subprocess.check_output(command, text=True).split() == ["uvloop", "True", "0.0005"]


def test_its_help_has_a_few_flags_first_and_every_flag_once():
    parts = run("--help").stdout.split("Other options:")
    main, other = (re.findall(r"^  (--[\w-]+)", part, re.MULTILINE) for part in parts)
    assert (main[0], len(main)) == ("--upstream", 7)
    assert sorted(main + other) == sorted(["--config", "--lean-client", *map(flag_of, ALL_SETTINGS)])


def test_a_command_that_cannot_run_has_the_shells_status(flags, tmp_path):
    (tmp_path / "text").touch()
    assert run(*flags, "--", "no-such-agent").returncode == 127
    assert run(*flags, "--", tmp_path / "text").returncode == 126


def test_signals_reach_the_client_once_and_leave_hstar_serving(flags):
    with waiting(flags) as (process, url):
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
        assert httpx.get(f"{url}/healthz", trust_env=False).is_success
        process.communicate("\n")
        assert process.returncode == 1
    with waiting(flags) as (process, _):
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM


def test_at_a_terminal_ctrl_c_comes_once_and_a_stop_is_followed(flags):
    keyboard, terminal = pty.openpty()
    take_terminal = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    command = [
        sys.executable,
        "-c",
        take_terminal,
        *HSTAR,
        "run",
        *flags,
        sys.executable,
        "-c",
        COUNTS_INTERRUPTS,
    ]
    with (
        subprocess.Popen(list(map(str, command)), stdin=terminal) as process,
        os.fdopen(keyboard, "r+b", 0) as screen,
    ):
        os.close(terminal)
        while not screen.readline().startswith(b"http"):
            pass
        screen.write(b"\x03")
        assert b"interrupted" in screen.readline()

        parent = psutil.Process(process.pid)
        parent.children()[0].suspend()
        eventually(lambda: parent.status() == psutil.STATUS_STOPPED)
        parent.resume()
        screen.write(b"\n")
        assert process.wait(20) == 1
