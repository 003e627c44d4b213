import asyncio
import re
import subprocess
import sys
from contextlib import closing, contextmanager

import httpx

from hstar.settings import Settings
from hstar.store.factory import open_store
from hstar.web.server import running
from tests.support.commands import hstar
from tests.support.processes import started
from tests.support.real import free_port


@contextmanager
def demo(*arguments):
    """With SIGINT ignored, as it is for whatever a script starts in the background."""
    command = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", sys.executable, "-m", "hstar", "demo", *arguments]
    with started(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        yield process
    assert process.returncode == 0


def test_the_demo_compares_a_run_with_and_without_hstar():
    result = hstar("demo", "--tokens", 80_000)
    assert result.exit_code == 0, result.output
    without, with_hstar = map(
        float, re.search(r"Time \(simulated\) +(\S+) min +(\S+) min", result.stdout).groups()
    )
    assert with_hstar < 0.85 * without
    assert "learned H* = " in result.stdout


def test_the_driver_waits_for_hstar_and_then_sends_it_traffic(tmp_path):
    port = free_port()
    with demo("--backend-only", "--port", "0") as backend, demo("--drive", f"127.0.0.1:{port}") as driver:
        settings = Settings(upstream=backend.stdout.readline().split()[-1], port=port, state_dir=tmp_path)
        assert "Waiting for" in driver.stdout.readline()

        async def until_two_turns():
            async with running(settings), asyncio.timeout(60):
                with closing(open_store(settings)) as store:
                    while len(rows := store.latest_rows(2)) < 2:  # noqa: ASYNC110
                        await asyncio.sleep(0.2)
            return rows

        first, second = asyncio.run(until_two_turns())
        assert httpx.get(f"{settings.upstream[0]}/health", trust_env=False).is_success
    assert second.outcome == "ok"
    assert second.cache_read_tokens >= first.input_tokens


def test_the_two_modes_exclude_each_other():
    result = hstar("demo", "--backend-only", "--port", 0, "--drive", f"127.0.0.1:{free_port()}")
    assert (result.exit_code, "not both" in result.stderr) == (2, True)
