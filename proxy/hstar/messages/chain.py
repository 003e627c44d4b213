"""Recognise a conversation by a running hash over its items."""

from collections.abc import Iterable
from hashlib import blake2b

from hstar.messages.items import Item

LINK_BYTES = 16


def extend_chain(previous: bytes, items: Iterable[Item]) -> list[bytes]:
    """One hash per item, each standing for that item and everything before it."""
    links = []
    for item in items:
        previous = blake2b(previous + item.fingerprint, digest_size=LINK_BYTES).digest()
        links.append(previous)
    return links
