"""A browser's sign-in: a cookie that stands for a key without holding it.

It is signed with the key's digest, so every replica can check it, and it ends when the key does.
"""

import hmac
from collections.abc import Mapping
from secrets import token_hex
from time import time

from starlette.requests import cookie_parser

LIFETIME_SECONDS = 14 * 86_400
SIGNED_OUT = "none"
"""The cookie stays, to outrank a key that the browser has saved for Basic authentication."""


def cookie_name(headers: Mapping[str, str]) -> str:
    """Browsers share cookies between the ports of a host."""
    port = headers.get("host", "").rpartition(":")[2]
    return f"hstar_session_{port}" if port.isascii() and port.isdigit() else "hstar_session"


def session_in(headers: Mapping[str, str]) -> str | None:
    return cookie_parser(headers.get("cookie", "")).get(cookie_name(headers))


def new_session(key_digest: bytes) -> str:
    return _signed(key_digest, f"{int(time()) + LIFETIME_SECONDS}-{token_hex(8)}")


def is_session_of(key_digest: bytes, session: str) -> bool:
    claim = session.rpartition(".")[0]
    is_genuine = hmac.compare_digest(session.encode(), _signed(key_digest, claim).encode())
    return is_genuine and int(claim.partition("-")[0]) > time()


def _signed(key_digest: bytes, claim: str) -> str:
    return f"{claim}.{hmac.new(key_digest, claim.encode(), 'sha256').hexdigest()}"
