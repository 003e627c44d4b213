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
    # The probe cannot tell by itself: it has no client's key, and a server may list its models to anyone.
    never_served = link.last_served < 0 and monotonic() - link.last_failed < DENIAL_SECONDS
    denial = link.failed_with if never_served and link.failed_with in DENIED else None
    if link.upstream.api_key and (denial or status in DENIED):
        return f"refuses hstar's key with {denial or status}"
    return f"has answered {denial} to every request, and needs a key" if denial else None
