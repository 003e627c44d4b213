"""What to make of the ways in which the servers of a pool failed one request."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import IntEnum, auto

from hstar.errors import Frozen, UpstreamError, UpstreamRefusal, complaint_in
from hstar.policy.fallback import OVERLOADED

_NOT_HELD = re.compile(rb"previous.response|not.found|unknown|no such", re.IGNORECASE)


class Fault(IntEnum):
    """A later one says more about the pool: a server that lacks a model knows nothing of the others."""

    LACKS = auto()
    """The model, or a stored response that the request goes on from."""
    REJECTED = auto()
    """It found fault with a request that only the server with the stored response can judge."""
    TOO_LONG = auto()
    GONE = auto()
    FROZEN = auto()
    ERROR = auto()
    BUSY = auto()

    @property
    def may_pass(self) -> bool:
        return self > Fault.TOO_LONG


@dataclass(frozen=True)
class Failure:
    fault: Fault
    error: UpstreamError
    window: int | None
    """The server's."""


def fault_in(error: UpstreamError, may_be_held_elsewhere: bool) -> Fault | None:
    """None if every server would say the same."""
    if isinstance(error, Frozen):
        return Fault.FROZEN
    if error.status in OVERLOADED:
        return Fault.BUSY
    if error.status >= 500:
        return Fault.ERROR if isinstance(error, UpstreamRefusal) else Fault.GONE
    if error.status == 404:
        return Fault.LACKS
    if may_be_held_elsewhere and (complaint := complaint_in(error)) is not None:
        return Fault.LACKS if _NOT_HELD.search(complaint) else Fault.REJECTED
    return None


def is_wider(window: int | None, than: int | None) -> bool:
    """A window that is not known may be of any size."""
    return than is not None and (window is None or window > than)


def may_hold(window: int | None, failures: Collection[Failure]) -> bool:
    """Whether it is wider than all that the request was too long for."""
    narrow = (each.window for each in failures if each.fault is Fault.TOO_LONG)
    return all(is_wider(window, each) for each in narrow if each)


def most_telling(failures: Collection[Failure]) -> Failure:
    """The one that speaks for the pool."""
    relevant = (each for each in failures if each.fault is Fault.TOO_LONG or may_hold(each.window, failures))
    return max(relevant, key=lambda each: (each.fault, each.fault is Fault.TOO_LONG and (each.window or 0)))
