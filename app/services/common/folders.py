"""The file store's folders, and the file that names the database to which the store belongs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from sqlalchemy import CompoundSelect, Select, select
from sqlalchemy.orm import Session

from app.errors import Conflict
from app.storage.backend import Backend
from app.storage.files import FileStore
from app.storage.tables import IdentityRow

OWNER_FILE = "owner.json"
HOUR, DAY = 3600, 86_400


class Identity(BaseModel, from_attributes=True):
    service: str
    database: str


def identity_of(session: Session) -> Identity:
    return Identity.model_validate(session.scalar(select(IdentityRow)))


def owner_of(store: FileStore) -> Identity | None:
    with suppress(FileNotFoundError):
        return Identity(**store.read_json(OWNER_FILE))
    return None


def foreign_store(store: FileStore) -> Conflict:
    return Conflict(
        f"The files in {store.location} belong to another database, so nothing was touched. "
        "Set FLYERKIT_DATABASE_URL to that database, or choose another data folder or FLYERKIT_FILE_STORE_URL. "
        f"If this one is right, delete {OWNER_FILE} there: a database that names the files is then accepted."
    )


def require_own_store(backend: Backend) -> None:
    with backend.db.read() as session:
        ours, owner = identity_of(session), owner_of(backend.files)
    if owner is None or owner.database != ours.database:
        raise foreign_store(backend.files)


@dataclass(frozen=True)
class Folder:
    name: str
    kept: Callable[[], Select[Any] | CompoundSelect[Any]]  # the names in the folder that rows refer to
    # The paths that a whole backup must hold, each with what it belongs to.
    required: Callable[[Session], dict[str, str]] = lambda _: {}
    grace_seconds: float = 0  # how long a file may exist before its row does

    def prune(self, backend: Backend) -> None:
        """Delete the files that no row refers to. They are listed before the rows are read, so a new one is safe."""
        require_own_store(backend)
        names = set(backend.files.names(self.name))
        with backend.db.read() as session:
            names -= set(session.scalars(self.kept()))
        for path in (f"{self.name}/{name}" for name in names):
            if not self.grace_seconds or backend.files.age(path) > self.grace_seconds:
                backend.files.delete(path)
