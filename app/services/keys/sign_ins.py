"""Browsers that are signed in to the console. Each holds a random token, of which only a digest is stored."""

import hmac
import secrets
import time

from sqlalchemy import delete, select

from app.storage.backend import Backend
from app.storage.tables import SignInRow

LIFETIME_SECONDS = 12 * 3600


def _digest(backend: Backend, token: str) -> bytes:
    """Keyed by the admin key, so that a new key signs everyone out."""
    key = backend.settings.admin_key
    return hmac.digest(key.get_secret_value().encode() if key else b"", token.encode(), "sha256")


def sign_in(backend: Backend) -> str:
    token, now = secrets.token_urlsafe(32), time.time()
    with backend.db.write() as session:
        session.execute(delete(SignInRow).where(SignInRow.expires_at < now))
        session.add(SignInRow(digest=_digest(backend, token), expires_at=now + LIFETIME_SECONDS))
    return token


def is_signed_in(backend: Backend, token: str) -> bool:
    with backend.db.read() as session:
        expires_at = session.scalar(select(SignInRow.expires_at).filter_by(digest=_digest(backend, token)))
    return expires_at is not None and expires_at > time.time()


def sign_out(backend: Backend, token: str) -> None:
    with backend.db.write() as session:
        session.execute(delete(SignInRow).filter_by(digest=_digest(backend, token)))
