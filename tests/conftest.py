import signal

import psutil
import pytest


def pytest_configure():
    """By default these signals end Python on the spot, and no test would get to stop its servers."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def no_process_is_left_behind():
    yield
    _, left = psutil.wait_procs(psutil.Process().children(recursive=True), timeout=2)
    commands = [process.cmdline() for process in left]
    for process in left:
        process.kill()
    assert commands == []
