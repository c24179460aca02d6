"""Who is signed in, and whether a request comes from our own pages."""

import hashlib
import secrets
from urllib.parse import urlsplit

from fastapi import Request, Response
from itsdangerous import TimestampSigner

from app.errors import Forbidden

COOKIE = "flyerkit_session"
LIFETIME_SECONDS = 12 * 3600


def _signer(request: Request) -> TimestampSigner:
    """Keyed by the admin key, so every process accepts the same cookies, and a new key ends them all."""
    key = request.app.state.backend.settings.admin_key.get_secret_value()
    return TimestampSigner(key, salt=COOKIE, key_derivation="hmac", digest_method=hashlib.sha256)


def is_signed_in(request: Request) -> bool:
    return _signer(request).validate(request.cookies.get(COOKIE, ""), max_age=LIFETIME_SECONDS)


def begin(request: Request, response: Response) -> None:
    cookie = _signer(request).sign(secrets.token_hex(16)).decode()
    # Behind a proxy we may be spoken to in plain HTTP, but the browser tells what it sees.
    secure = request.headers.get("origin", str(request.url)).startswith("https:")
    response.set_cookie(COOKIE, cookie, LIFETIME_SECONDS, path="/console", secure=secure, httponly=True, samesite="lax")


def end(response: Response) -> None:
    response.delete_cookie(COOKIE, path="/console")


def require_own_page(request: Request) -> None:
    """Browsers set these headers and pages cannot. Unlike a token in the form, they are known before the body is."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        ours = site == "same-origin"
    else:  # it is not sent over plain HTTP, except to localhost
        ours = "origin" in headers and urlsplit(headers["origin"]).netloc == headers.get("host")
    if not ours:
        raise Forbidden("This form was not sent from the console's own page, so nothing was done.")
