"""The hstar that a client is run against: one that is already serving, or one started for it."""

import errno
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from urllib.parse import urlencode

import httpx

from hstar.clients.setup import KEY_VARIABLE, NO_KEY, LaunchError
from hstar.dialects.shapes import dig, objects
from hstar.jsonio import Json
from hstar.settings import Settings
from hstar.web.server import running

PATIENCE_SECONDS = 10
_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Host:
    """An hstar, as its HTTP routes show it. The user's key is sent only once it has been asked for."""

    def __init__(
        self, http: httpx.AsyncClient, url: str, users_key: str | None, joined: bool = False
    ) -> None:
        self.url, self.key, self.joined = url, NO_KEY, joined
        self._http, self._users_key = http, users_key

    async def get(self, route: str) -> Json:
        """Empty if there is no answer in JSON. Raises LaunchError if a key is needed and none fits."""
        with suppress(httpx.HTTPError, ValueError):
            response = await self._http.get(self.url + route, headers={"authorization": f"Bearer {self.key}"})
            if response.status_code != httpx.codes.UNAUTHORIZED:
                answer = response.json()
                return answer if response.is_success and isinstance(answer, dict) else {}
            if self._users_key in (None, "", self.key):
                raise LaunchError(f"The hstar at {self.url} needs a valid key. Put it in {KEY_VARIABLE}.")
            self.key = str(self._users_key)
            return await self.get(route)
        return {}

    async def models(self, preferred: str | None) -> list[str]:
        listed = (dig(card, str, "id") for card in objects(await self.get("/v1/models"), "data"))
        return list(dict.fromkeys(filter(None, (preferred, *listed))))

    async def window(self, model: str) -> int | None:
        return dig(await self.get(f"/hstar/window?{urlencode({'model': model})}"), int, "window")


@asynccontextmanager
async def hosting(settings: Settings, users_key: str | None, may_join: bool) -> AsyncIterator[Host]:
    """An hstar that another `hstar run` started is not joined, since it ends when that client does."""
    async with httpx.AsyncClient(timeout=PATIENCE_SECONDS, trust_env=False) as http, AsyncExitStack() as own:
        url = _url(settings.host, settings.port)
        if may_join and settings.port and await _serves_for_good(http, url):
            yield Host(http, url, users_key, joined=True)
            return
        try:
            url = await own.enter_async_context(running(settings, temporary=True))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise LaunchError(
                    f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}"
                ) from None
            url = await own.enter_async_context(
                running(settings.model_copy(update={"port": 0}), temporary=True)
            )
        yield Host(http, _url(settings.host, httpx.URL(url).port or settings.port), users_key)


async def _serves_for_good(http: httpx.AsyncClient, url: str) -> bool:
    try:
        return bool((await http.get(f"{url}/healthz")).headers.get("x-hstar-lifetime") == "service")
    except httpx.HTTPError:
        return False


def _url(host: str, port: int) -> str:
    return str(httpx.URL(scheme="http", host=_ANY_ADDRESS.get(host, host), port=port))
