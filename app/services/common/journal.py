"""The journal of suppressions, erasures and revocations, which outlives the database.

An entry is stored with the change that it records, and then copied to the file store. It holds only salted hashes.
"""

import hashlib
import secrets
import time
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import Connection, select, update

from app.storage.backend import Backend
from app.storage.database import Record, upsert
from app.storage.faults import if_stores_allow
from app.storage.tables import journal

FOLDER = "journal"
Action = Literal["suppress", "lift", "erase", "revoke"]


class Entry(BaseModel):
    action: Action
    dataset: str | None  # as `dataset_hash` gives it; None for keys
    digests: list[str]  # of customers' ids or of keys, in hex


def dataset_hash(dataset: Record) -> str:
    """Unlike its name or number, this is never another dataset's."""
    return hashlib.sha256(dataset.salt).hexdigest()


def record(connection: Connection, action: Action, dataset: Record | None, digests: Iterable[bytes]) -> None:
    """Call `save` once the transaction is committed."""
    entry = Entry(action=action, dataset=dataset and dataset_hash(dataset), digests=[each.hex() for each in digests])
    if entry.digests:
        name = f"{time.time_ns():020}-{secrets.token_hex(8)}"
        connection.execute(journal.insert().values(name=name, unsaved=entry.model_dump()))


def save(backend: Backend) -> None:
    """Copy new entries to the file store. If it is away, the change still holds, and the next sweep copies them."""
    with if_stores_allow():
        with backend.db.read() as connection:
            unsaved = connection.execute(select(journal).where(journal.c.unsaved.is_not(None))).all()
        for name, entry in unsaved:
            backend.files.write_json(f"{FOLDER}/{name}.json", entry)
            with backend.db.write() as connection:
                connection.execute(update(journal).where(journal.c.name == name).values(unsaved=None))


def unapplied(backend: Backend) -> dict[str, Entry]:
    """The file store's entries that this database has not seen, by name, oldest first."""
    names = {name.removesuffix(".json") for name in backend.files.names(FOLDER) if name.endswith(".json")}
    with backend.db.read() as connection:
        names -= set(connection.scalars(select(journal.c.name)))
    return {name: Entry(**backend.files.read_json(f"{FOLDER}/{name}.json")) for name in sorted(names)}


def mark_applied(connection: Connection, names: Iterable[str]) -> None:
    connection.execute(upsert(connection, journal).on_conflict_do_nothing(), [{"name": name} for name in names])
