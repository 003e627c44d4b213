"""Whether an upstream is of any use, as against whether something answers at its address."""

from time import monotonic

from hstar.upstream.link import DENIED, Link
from hstar.upstream.probe import Unreachable

DENIAL_SECONDS = 30.0
"""A denied request counts for this long, or an hstar that is not ready would never be sent a good key."""


async def trouble_with(link: Link) -> str | None:
    """What is wrong, as the end of a sentence about the upstream."""
    try:
        status = (await link.probe({}).ask("/v1/models")).status
    except Unreachable:
        return "does not answer"
    link.is_down = False
    if link.last_served > link.last_failed:
        return None
    if status >= 500:
        return f"answers {status}"
    if status in DENIED and link.upstream.api_key:
        return f"refuses hstar's key with {status}"
    # The probe has no key. Clients may have good ones of their own, which are passed on.
    if status in DENIED and link.last_served < 0 and monotonic() - link.last_failed < DENIAL_SECONDS:
        return f"has answered {status} to every request, and needs a key"
    return None
