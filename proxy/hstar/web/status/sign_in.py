"""Signing a browser in and out."""

from collections.abc import Mapping
from urllib.parse import parse_qs, quote

from fastapi import APIRouter, Request
from fastapi.responses import RedirectResponse, Response

from hstar.pipeline.exchange import Exchange
from hstar.web.access import SIGN_IN, SIGN_OUT, STATUS_PAGE, Access, require_own_origin
from hstar.web.sessions import LIFETIME_SECONDS, SIGNED_OUT, cookie_name, session_in
from hstar.web.status.render import html, render

MAX_FORM_BYTES = 32 * 1024


def sign_in_page(exchange: Exchange) -> Response:
    """In place of the page that was asked for."""
    scope, complaint = exchange.scope, ""
    if session_in(exchange.headers) not in (None, SIGNED_OUT):
        complaint = "Your sign-in has ended, or its key was withdrawn."
    elif {"authorization", "x-api-key"} & exchange.headers.keys() and not session_in(exchange.headers):
        complaint = "That key is wrong."
    return _form(quote(scope["path"]) + exchange.query if scope["method"] == "GET" else "", complaint)


def sign_in_routes(access: Access) -> APIRouter:
    router = APIRouter()

    @router.get(SIGN_IN)
    async def to_status_page() -> Response:
        return RedirectResponse(STATUS_PAGE)

    @router.post(SIGN_IN)
    async def sign_in(request: Request) -> Response:
        exchange: Exchange = request.scope["exchange"]
        require_own_origin(exchange.headers)
        form = parse_qs((await exchange.read_body(MAX_FORM_BYTES)).decode("latin-1"))
        key, wanted = (form.get(name, [""])[0] for name in ("key", "next"))
        if (session := access.session_for(key.strip())) is None:
            return _form(wanted, "That key is wrong.")
        return _with_session(
            wanted if wanted.startswith(STATUS_PAGE) else STATUS_PAGE, session, request.headers
        )

    @router.get(SIGN_OUT)
    async def sign_out(request: Request) -> Response:
        return _with_session(STATUS_PAGE, SIGNED_OUT, request.headers)

    return router


def _form(wanted: str, complaint: str) -> Response:
    """A Basic challenge would have the browser ask in a dialog of its own."""
    page = render("sign_in.html", wanted=wanted, complaint=complaint)
    return html(page, 401, {"www-authenticate": "Bearer"})


def _with_session(page: str, session: str, headers: Mapping[str, str]) -> Response:
    response = RedirectResponse(page, 303, {"cache-control": "no-store"})
    is_secure = headers.get("origin", "").startswith("https://")
    response.set_cookie(
        cookie_name(headers), session, LIFETIME_SECONDS, path=STATUS_PAGE, secure=is_secure, httponly=True
    )
    return response
