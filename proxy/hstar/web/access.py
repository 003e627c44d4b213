"""Who is calling, and whether they may."""

from base64 import b64decode
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from hstar.conversation.decide import Rules
from hstar.errors import RequestError
from hstar.pipeline.turn import Caller
from hstar.sanitize.first_sight import FirstSight
from hstar.settings import Settings, Tuning
from hstar.web.sessions import is_session_of, new_session, session_in

STATUS_PAGE = "/hstar/"
RUN_PAGES = f"{STATUS_PAGE}runs/"
SIGN_IN, SIGN_OUT = f"{STATUS_PAGE}sign-in", f"{STATUS_PAGE}sign-out"
_BASIC = {"www-authenticate": 'Basic realm="hstar: any user name, and your key"'}
_PRIVATE_SUFFIXES = (".localhost", ".local", ".internal", ".svc")


class Access:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._anyone = Caller(
            "default", "default", settings, None, (settings.allowed_models,), _rules(settings)
        )
        self._metrics_key = settings.metrics_key and _digest(settings.metrics_key.get_secret_value())
        self._keys: list[tuple[bytes, Caller]] = []
        for name, workspace in settings.workspaces.items():
            tuning = settings.tuning_for(workspace)
            allow_lists = (settings.allowed_models, workspace.allowed_models)
            caller = Caller(
                workspace.tenant, name, tuning, workspace.model, allow_lists, _rules(tuning), has_key=True
            )
            self._keys += [(_digest(key.get_secret_value()), caller) for key in workspace.keys]

    def caller(self, path: str, headers: Mapping[str, str]) -> Caller:
        if not self._settings.workspaces:
            self._keep_out_web_pages(path, headers)
            return self._anyone
        if path in (SIGN_IN, SIGN_OUT):
            return self._anyone
        session = session_in(headers) if is_own_page(path) else None
        offered = _digest(_key_in(headers, path, may_be_basic=session is None))
        keys = self._keys
        if path == "/metrics" and self._metrics_key:
            keys = [(self._metrics_key, self._anyone)]  # metrics tell of every workspace
        # No early exit, so that the time taken says nothing of which key matched.
        if matches := [caller for key, caller in keys if compare_digest(offered, key)]:
            return matches[0]
        if session and (matches := [caller for key, caller in keys if is_session_of(key, session)]):
            return matches[0]
        challenge = _BASIC if is_own_page(path) else {"www-authenticate": "Bearer"}
        raise RequestError(401, "invalid_api_key", "A valid API key is needed.", headers=challenge)

    def session_for(self, key: str) -> str | None:
        offered = _digest(key)
        is_known = sum(compare_digest(offered, each) for each, _ in self._keys)
        return new_session(offered) if is_known else None

    def _keep_out_web_pages(self, path: str, headers: Mapping[str, str]) -> None:
        """A page can call loopback directly, or under a name of its own that it points there."""
        host, origin, settings = headers.get("host", ""), headers.get("origin"), self._settings
        name = _public_name(host)
        if name and name not in settings.allowed_hosts and "*" not in settings.allowed_hosts:
            message = f"Add {name!r} to allowed_hosts to call a keyless hstar by that name."
            raise RequestError(403, "host_not_allowed", message)
        if origin is None:
            foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
            is_page = path == STATUS_PAGE or path.startswith(RUN_PAGES)
            refused = foreign and not (is_page and headers.get("sec-fetch-mode") == "navigate")
        else:
            refused = not {origin, "*"} & {*settings.allowed_origins, f"http://{host}", f"https://{host}"}
        if refused:
            message = "A web page may call hstar only if its origin is in allowed_origins."
            raise RequestError(403, "origin_not_allowed", message)


def is_own_page(path: str) -> bool:
    return f"{path}/".startswith(STATUS_PAGE)


def require_own_origin(headers: Mapping[str, str]) -> None:
    """A browser sends its saved key with another site's form too. Programs send neither of these headers."""
    host, origin, site = headers.get("host", ""), headers.get("origin"), headers.get("sec-fetch-site")
    if not (site == "same-origin" if site else origin in (None, f"http://{host}", f"https://{host}")):
        raise RequestError(403, "origin_not_allowed", "Only hstar's own pages may send this.")


def _rules(tuning: Tuning) -> Rules:
    rules = Rules.of(tuning)
    return replace(rules, first_sight=FirstSight()) if tuning.shadow else rules


def _key_in(headers: Mapping[str, str], path: str, may_be_basic: bool) -> str:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip()
    # Browsers resend Basic credentials for any page that asks, so they open only hstar's own pages.
    if scheme.lower() == "basic" and may_be_basic and (is_own_page(path) or path == "/metrics"):
        try:
            return b64decode(credentials).decode().partition(":")[2]
        except ValueError:
            return ""
    return headers.get("x-api-key", "")


def _digest(key: str) -> bytes:
    """Of equal length whatever the key's, as a comparison in constant time needs."""
    return sha256(key.encode()).digest()


@lru_cache(maxsize=64)
def _public_name(host: str) -> str | None:
    """The host's name, if a stranger could have registered it."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return host
    try:
        ip_address(name)
    except ValueError:
        return name if "." in name and not name.endswith(_PRIVATE_SUFFIXES) else None
    return None
