"""The ASGI application. Turns and relayed routes skip the framework, which costs more than they do."""

from contextlib import suppress
from posixpath import normpath

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from hstar.dialects.base import Dialect
from hstar.dialects.registry import CHAT, DIALECTS
from hstar.errors import HangUp, RequestError
from hstar.jsonio import loads
from hstar.pipeline.admit import wants_bypass
from hstar.pipeline.exchange import Exchange
from hstar.web.listing import list_models, needs_own_listing
from hstar.web.pages import HEALTH_CHECKS, is_own_route
from hstar.web.services import Services


def create_app(services: Services) -> ASGIApp:
    own = FastAPI(
        lifespan=lambda _: services.running(), openapi_url=None, exception_handlers={HTTPException: _no_route}
    )
    own.include_router(services.own_routes)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in HEALTH_CHECKS:
            return await own(scope, receive, send)
        exchange, path = Exchange(scope, receive, send), scope["path"]
        route = normpath("/" + path.strip("/"))  # as a server or a gateway before it may tidy it
        dialect = _dialect_of(route) if scope["method"] == "POST" else None
        try:
            caller = scope["caller"] = services.access.caller(path, exchange.headers)
            if is_own_route(path):
                return await own(scope, receive, send)
            body = await exchange.read_body(services.settings.max_body_bytes)
            if scope["method"] == "GET" and needs_own_listing(route, services.upstreams, caller):
                return await list_models(services.settings, services.upstreams, exchange, caller, route)
            untouched = wants_bypass(exchange.headers) or caller.tuning.shadow
            if dialect is None or (untouched and not _is_readable(dialect, body)):
                return await services.passthrough.serve(exchange, caller, route, body, dialect is not None)
            await services.pipeline.serve(exchange, caller, dialect, body)
        except RequestError as error:
            await exchange.fail(error, dialect or CHAT)
        except HangUp:
            return None

    origins = services.settings.allowed_origins
    return CORSMiddleware(app, origins, ["*"], ["*"], expose_headers=["*"]) if origins else app


def _dialect_of(route: str) -> Dialect | None:
    """A base URL given without its /v1 means the same route."""
    return DIALECTS.get(route) or DIALECTS.get(f"/v1{route}")


def _is_readable(dialect: Dialect, body: bytes) -> bool:
    """A bypassed or shadowed request goes on the ledger if it can be read, and is only relayed if not."""
    with suppress(ValueError):
        parsed = loads(body)
        return isinstance(parsed, dict) and bool(dialect.read(parsed))
    return False


async def _no_route(_: Request, error: HTTPException) -> Response:
    return JSONResponse(
        CHAT.error_body(error.status_code, "no_such_route", error.detail, {}), error.status_code
    )
