"""Faults of hstar's own, which are counted and logged while traffic goes on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import format_tb

from hstar.telemetry.metrics import Metrics

log = logging.getLogger(__name__)


def report_fault(metrics: Metrics, step: str, error: BaseException) -> None:
    """The error's message stays out of the log, since it may quote a prompt."""
    metrics.failure(step)
    log.error("%s failed with %s\n%s", step, type(error).__name__, "".join(format_tb(error.__traceback__)))


@contextmanager
def contained(metrics: Metrics, step: str) -> Iterator[None]:
    """A block whose failure is reported and goes no further."""
    try:
        yield
    except Exception as error:
        report_fault(metrics, step, error)
