"""A child process that has the terminal, the signals and the exit status, as if the shell had started it."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

KILLED_BY_SIGNAL = 128
"""A shell reports this plus the signal's number."""


async def run_in_front(command: Sequence[str], environ: Mapping[str, str]) -> int:
    """Its exit status. Raises OSError if it cannot be started.

    A terminal signals a whole process group, so there the child shares ours, and what the keyboard sends
    is not passed on: to many agents a second Ctrl-C means quit. Elsewhere the child has a group of its
    own, so that each signal reaches it once, through us.
    """
    at_terminal, loop = _has_terminal(), asyncio.get_running_loop()
    child = subprocess.Popen(  # noqa: ASYNC220 - asyncio's children cannot be seen to stop
        command, env=environ, close_fds=False, process_group=None if at_terminal else 0
    )
    from_keyboard = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP) if at_terminal else ()

    def pass_on(number: int) -> None:
        if child.returncode is None and number not in from_keyboard:
            with suppress(ProcessLookupError):
                (os.kill if at_terminal else os.killpg)(child.pid, number)

    endings = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)
    for number in {*endings, signal.SIGUSR1, signal.SIGUSR2, *from_keyboard}:
        loop.add_signal_handler(number, pass_on, number)
    child.returncode = status = await asyncio.to_thread(_wait, child.pid, at_terminal)
    return status if status >= 0 else KILLED_BY_SIGNAL - status


def _wait(pid: int, at_terminal: bool) -> int:
    """The shell watches only us, so we stop when the child does, and wake it when we are woken."""
    while os.WIFSTOPPED(status := os.waitpid(pid, os.WUNTRACED if at_terminal else 0)[1]):
        signal.raise_signal(signal.SIGSTOP)
        os.kill(pid, signal.SIGCONT)
    return os.waitstatus_to_exitcode(status)


def _has_terminal() -> bool:
    try:
        os.close(os.open(os.ctermid(), os.O_RDONLY))
    except OSError:
        return False
    return True
