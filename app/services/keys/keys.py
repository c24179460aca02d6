"""Who may do what: one admin key from the settings, and reader keys that are stored as hashes."""

import hashlib
import hmac
import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from pydantic import BaseModel, Field, model_validator
from sqlalchemy import Connection, bindparam, insert, select, true, update

from app.errors import Forbidden, NotFound, Unauthorized
from app.services.common import journal
from app.services.common.fields import Id, Name, Strict
from app.services.common.records import Page, Paging, page_of, rewrite
from app.storage.backend import Backend
from app.storage.tables import keys


class KeySettings(Strict):
    """With neither list, the key reads every campaign. It reads a classifier only if it names it."""

    name: Name = Field("reader", examples=["web shop"])
    campaigns: list[Id] | None = Field(None, examples=[["spring"]])
    classifiers: list[Id] | None = None

    @model_validator(mode="after")
    def _limited_means_limited(self) -> Self:
        if self.campaigns is not None or self.classifiers is not None:
            self.campaigns = self.campaigns or []
        self.classifiers = self.classifiers or []
        return self


class Key(BaseModel):
    id: int
    name: str
    campaigns: list[str] | None
    classifiers: list[str]
    created_at: datetime
    revoked_at: datetime | None


class NewKey(Key):
    key: str = Field(description="Shown only this once.")


@dataclass(frozen=True)
class Access:
    admin: bool = False
    campaigns: list[str] | None = None
    classifiers: list[str] | None = None

    def require_admin(self) -> None:
        if not self.admin:
            raise Forbidden("This needs the admin key. A reader key gets flyers and predictions.")

    def require_reader(self, campaign: str | None, classifier: str | None) -> None:
        for name, allowed in ((campaign, self.campaigns), (classifier, self.classifiers)):
            if name is not None and allowed is not None and name not in allowed:
                raise Forbidden(f"This key is not for {name!r}.")


ADMIN = Access(admin=True)
_VALID = select(*keys.c["digest", "campaigns", "classifiers"]).where(
    keys.c.digest.in_(bindparam("digests", expanding=True)), keys.c.revoked_at.is_(None)
)


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()  # the keys are random, so a slow hash would add nothing


def is_admin(backend: Backend, key: str) -> bool:
    admin_key = backend.settings.admin_key
    return admin_key is not None and hmac.compare_digest(key.encode(), admin_key.get_secret_value().encode())


def identify_readers(backend: Backend, shown: Collection[str]) -> dict[str, Access]:
    with backend.db.read() as connection:
        return valid_readers(connection, shown)


def valid_readers(connection: Connection, shown: Collection[str]) -> dict[str, Access]:
    """Those of these keys that are valid now. Nothing is remembered, so a revocation holds at once, everywhere."""
    by_digest = {_digest(key): key for key in shown}
    found = connection.execute(_VALID, {"digests": list(by_digest)}).all() if shown else []
    return {by_digest[row.digest]: Access(False, row.campaigns, row.classifiers) for row in found}


def known(access: Access | None) -> Access:
    if access is None:
        raise Unauthorized("This key is unknown or has been revoked.")
    return access


def create_key(backend: Backend, settings: KeySettings) -> NewKey:
    key = f"fk_{secrets.token_urlsafe(32)}"
    with backend.db.write() as connection:
        new = insert(keys).values(**settings.model_dump(), digest=_digest(key), created_at=time.time())
        return NewKey(**connection.execute(new.returning(keys)).one()._asdict(), key=key)


def list_keys(backend: Backend, paging: Paging) -> Page[Key]:
    with backend.db.read() as connection:
        return page_of(connection, select(keys).order_by(keys.c.id), paging, lambda row: Key(**row._asdict()))


def revoke_key(backend: Backend, number: int) -> None:
    with backend.db.write() as connection:
        digests = connection.scalars(
            select(keys.c.digest).where(keys.c.id == number, keys.c.revoked_at.is_(None))
        ).all()
        if not digests:
            raise NotFound(f"There is no key {number}, or it is already revoked.")
        revoke_digests(connection, digests)
        journal.record(connection, "revoke", None, digests)
    journal.save(backend)


def revoke_digests(connection: Connection, digests: Collection[bytes]) -> None:
    valid = update(keys).where(keys.c.digest.in_(digests), keys.c.revoked_at.is_(None))
    connection.execute(valid.values(revoked_at=time.time()))


def withdraw_access(connection: Connection, kind: str, name: str) -> None:
    """Take a deleted campaign or classifier off every key's list. `kind` is "campaigns" or "classifiers"."""
    rewrite(connection, keys.c[kind], true(), lambda names: [each for each in names if each != name])
