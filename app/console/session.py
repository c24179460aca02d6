"""Who is signed in, and whether a request comes from our own pages."""

from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from app.errors import Forbidden
from app.services.keys import sign_ins

COOKIE = "flyerkit_session"


async def is_signed_in(request: Request) -> bool:
    token = request.cookies.get(COOKIE)
    return token is not None and await run_in_threadpool(sign_ins.is_signed_in, request.app.state.backend, token)


def begin(request: Request, response: Response) -> None:
    token, lifetime = sign_ins.sign_in(request.app.state.backend), sign_ins.LIFETIME_SECONDS
    # Behind a proxy we may be spoken to in plain HTTP, but the browser tells what it sees.
    secure = request.headers.get("origin", str(request.url)).startswith("https:")
    response.set_cookie(COOKIE, token, lifetime, path="/console", secure=secure, httponly=True, samesite="lax")


def end(request: Request, response: Response) -> None:
    sign_ins.sign_out(request.app.state.backend, request.cookies[COOKIE])
    response.delete_cookie(COOKIE, path="/console")


def page_of(request: Request) -> str | None:
    """Where to go on after signing in: to the page that was asked for, or that the form was on."""
    if request.method == "GET":
        path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
    else:
        _, _, path, query, _ = urlsplit(request.headers.get("referer", ""))
    return (f"{path}?{query}" if query else path) or None


def require_own_page(request: Request) -> None:
    """Browsers set these headers and pages cannot. Unlike a token in the form, they are known before the body is."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        ours = site == "same-origin"
    else:  # it is not sent over plain HTTP, except to localhost
        ours = "origin" in headers and urlsplit(headers["origin"]).netloc == headers.get("host")
    if not ours:
        raise Forbidden("This form was not sent from the console's own page, so nothing was done.")
