"""Child processes that end with the test that started them."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress


@contextmanager
def started(command, grace_seconds=10, **options):
    """A Popen that is asked to stop when the block ends, and then killed with whatever it started."""
    with subprocess.Popen(list(map(str, command)), process_group=0, **options) as process:
        try:
            yield process
        finally:
            try:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(grace_seconds)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
