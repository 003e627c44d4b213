"""The suite stops what it starts, however it is run."""

import signal
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.processes import started

STUCK_TEST = """
import time
from tests.support.processes import started

def test_stuck():
    with started(["sh", "-c", "trap '' TERM; sleep 100 & echo started $$ $!; wait"], grace_seconds=0.1):
        time.sleep(100)
"""


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_suite_that_is_terminated_in_the_background_takes_its_processes_along(tmp_path):
    (tmp_path / "test_stuck.py").write_text(STUCK_TEST)
    in_background = ["sh", "-c", 'trap "" INT; exec "$@"', "sh"]
    command = [*in_background, sys.executable, "-m", "pytest", "-sq", "-p", "tests.conftest", tmp_path]
    with started(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True) as suite:
        line = next(line for line in suite.stdout if line.startswith("started"))
        processes = [psutil.Process(int(number)) for number in line.split()[1:]]
        suite.send_signal(signal.SIGTERM)
        suite.wait(30)
    assert list(map(has_ended, processes)) == [True, True]
