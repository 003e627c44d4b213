"""The ASGI application. Turns and relayed routes skip the framework, which costs more than they do."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial
from http import HTTPStatus
from posixpath import normpath

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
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
from hstar.web.access import is_own_page
from hstar.web.listing import list_models, needs_own_listing
from hstar.web.pages import HEALTH_CHECKS, is_own_route
from hstar.web.services import Configured, Services
from hstar.web.status.render import notice
from hstar.web.status.sign_in import sign_in_page

DOUBLED_V1 = "/v1/v1/"
"""Anthropic's clients add /v1 to a base URL that may have it already."""


def create_app(services: Services) -> ASGIApp:
    """Each request is served whole by the settings that were in force when it came."""
    app_for = lru_cache(maxsize=1)(partial(_configured_app, services))

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await app_for(services.current)(scope, receive, send)

    return app


def _configured_app(services: Services, parts: Configured) -> ASGIApp:
    own = FastAPI(
        lifespan=lambda _: services.running(),
        openapi_url=None,
        exception_handlers={
            HTTPException: _no_route,
            RequestValidationError: _bad_query,
            RequestError: _refused,
        },
    )
    for router in parts.routers:
        own.include_router(router)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in HEALTH_CHECKS:
            return await own(scope, receive, send)
        if scope["path"].startswith(DOUBLED_V1):
            scope["path"] = scope["path"].removeprefix("/v1")
            scope["raw_path"] = scope["raw_path"].removeprefix(b"/v1")
        exchange = scope["exchange"] = Exchange(scope, receive, send)
        path = scope["path"]
        route = normpath("/" + path.strip("/"))  # as a server or a gateway before it may tidy it
        dialect = _dialect_of(route) if scope["method"] == "POST" else None
        try:
            caller = scope["caller"] = parts.access.caller(path, exchange.headers)
            if is_own_route(path):
                return await own(scope, receive, send)
            body = await exchange.read_body(parts.settings.max_body_bytes)
            if scope["method"] == "GET" and needs_own_listing(route, parts.upstreams, caller):
                return await list_models(parts.settings, parts.upstreams, exchange, caller, route)
            untouched = wants_bypass(exchange.headers) or caller.tuning.shadow
            if dialect is None or (untouched and not _is_readable(dialect, body)):
                return await parts.passthrough.serve(exchange, caller, route, body, dialect is not None)
            await parts.pipeline.serve(exchange, caller, dialect, body)
        except RequestError as error:
            if is_own_page(path) and _is_for_a_person(exchange.headers):
                needs_key = error.status == HTTPStatus.UNAUTHORIZED
                return await (sign_in_page(exchange) if needs_key else _error_page(error))(
                    scope, receive, send
                )
            await exchange.fail(error, dialect or CHAT)
        except HangUp:
            return None

    origins = parts.settings.allowed_origins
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


def _is_for_a_person(headers: Mapping[str, str]) -> bool:
    return "text/html" in headers.get("accept", "")


def _error_page(error: RequestError) -> Response:
    return notice(error.status, HTTPStatus(error.status).phrase.lower(), error.message)


async def _refused(request: Request, error: RequestError) -> Response:
    if _is_for_a_person(request.headers):
        return _error_page(error)
    return JSONResponse(CHAT.error_body(error.status, error.code, error.message, error.details), error.status)


async def _no_route(request: Request, error: HTTPException) -> Response:
    return await _refused(request, RequestError(error.status_code, "no_such_route", error.detail))


async def _bad_query(request: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    return await _refused(request, RequestError(400, "invalid_value", f"{first['loc'][-1]}: {first['msg']}."))
