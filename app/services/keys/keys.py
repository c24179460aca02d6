"""Who may do what: one admin key from the settings, and reader keys that are stored as hashes."""

import hashlib
import hmac
import secrets
import time
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple, Self

from pydantic import BaseModel, Field, model_validator
from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session

from app.errors import Forbidden, NotFound, Unauthorized
from app.services.common import journal
from app.services.common.fields import Id, Name, Strict
from app.services.common.paging import Page, Paging
from app.storage.backend import Backend
from app.storage.tables import ReaderKeyRow, SubjectRow


class KeySettings(Strict):
    """With neither list, the key reads every campaign. It reads a classifier only if it names it."""

    name: Name = Field("reader", examples=["web shop"])
    campaigns: list[Id] | None = Field(None, examples=[["spring"]])
    classifiers: list[Id] | None = None

    @model_validator(mode="after")
    def _fill_in_lists(self) -> Self:
        if self.campaigns is not None or self.classifiers is not None:
            self.campaigns = self.campaigns or []
        self.classifiers = self.classifiers or []
        return self


class Key(BaseModel, from_attributes=True):
    id: int
    name: str
    campaigns: list[str] | None
    classifiers: list[str]
    created_at: datetime
    revoked_at: datetime | None


class NewKey(Key):
    key: str = Field(description="Shown only this once.")


class Access(NamedTuple):
    """What a reader key may read. `campaigns` is None for all campaigns."""

    campaigns: list[str] | None
    classifiers: list[str]


_keys = ReaderKeyRow.__table__.c
_UNREVOKED = select(*_keys["digest", "campaigns", "classifiers"]).where(
    _keys.digest.in_(bindparam("digests", expanding=True)), _keys.revoked_at.is_(None)
)


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()  # the keys are random, so a slow hash would add nothing


def is_admin(backend: Backend, key: str) -> bool:
    admin_key = backend.settings.admin_key
    return admin_key is not None and hmac.compare_digest(key.encode(), admin_key.get_secret_value().encode())


def identify_readers(_: Backend, session: Session, keys: Collection[str]) -> dict[str, Access]:
    """Return the access of each key that exists and is not revoked. It is never cached, so a revocation is instant."""
    by_digest = {_digest(key): key for key in keys}
    found = session.connection().execute(_UNREVOKED, {"digests": list(by_digest)})
    return {by_digest[digest]: Access(campaigns, classifiers) for digest, campaigns, classifiers in found}


def require_access(access: Access | None, for_readers: bool, campaign: str | None, classifier: str | None) -> None:
    if access is None:
        raise Unauthorized("This key is unknown or has been revoked.")
    if not for_readers:
        raise Forbidden("This needs the admin key. A reader key gets flyers and predictions.")
    for name, allowed in ((campaign, access.campaigns), (classifier, access.classifiers)):
        if name is not None and allowed is not None and name not in allowed:
            raise Forbidden(f"This key is not for {name!r}.")


def create_key(backend: Backend, settings: KeySettings) -> NewKey:
    key = f"fk_{secrets.token_urlsafe(32)}"
    row = ReaderKeyRow(**settings.model_dump(), digest=_digest(key), created_at=time.time(), revoked_at=None)
    with backend.db.write() as session:
        session.add(row)
    return NewKey(**dict(Key.model_validate(row)), key=key)


def list_keys(backend: Backend, paging: Paging) -> Page[Key]:
    with backend.db.read() as session:
        return paging.of_query(session, select(ReaderKeyRow).order_by(ReaderKeyRow.id), Key.model_validate)


def revoke_key(backend: Backend, number: int) -> None:
    with backend.db.write() as session:
        digest = session.scalar(select(ReaderKeyRow.digest).filter_by(id=number, revoked_at=None))
        if digest is None:
            raise NotFound(f"There is no key {number}, or it is already revoked.")
        revoke_digests(session, [digest])
        journal.record(session, "revoke", None, [digest])
    journal.save(backend)


def revoke_digests(session: Session, digests: Collection[bytes]) -> None:
    unrevoked = update(ReaderKeyRow).where(ReaderKeyRow.digest.in_(digests)).filter_by(revoked_at=None)
    session.execute(unrevoked.values(revoked_at=time.time()))


def withdraw_access(session: Session, subject: SubjectRow) -> None:
    """Take a deleted campaign or classifier off every key's list."""
    for key in session.scalars(select(ReaderKeyRow).with_for_update()).all():
        if names := getattr(key, subject.__tablename__):
            setattr(key, subject.__tablename__, [name for name in names if name != subject.name])
