"""The journal of suppressions, erasures and revocations, which outlives the database.

An entry is stored with the change that it records, and then copied to the file store. It holds only salted hashes.
"""

import hashlib
import secrets
import time
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.storage.backend import Backend
from app.storage.database import upsert
from app.storage.faults import if_stores_allow
from app.storage.files import FileStore
from app.storage.tables import DatasetRow, JournalRow

FOLDER = "journal"
Action = Literal["suppress", "lift", "erase", "revoke"]


class Entry(BaseModel):
    action: Action
    dataset: str | None  # as `dataset_hash` gives it; None for keys
    digests: list[str]  # of customers' ids or of keys, in hex


def dataset_hash(dataset: DatasetRow) -> str:
    """Identifies a dataset for good, whereas its name and number can be reused."""
    return hashlib.sha256(dataset.salt).hexdigest()


def record(session: Session, action: Action, dataset: DatasetRow | None, digests: Iterable[bytes]) -> None:
    """Call `save` once the transaction is committed."""
    entry = Entry(action=action, dataset=dataset and dataset_hash(dataset), digests=[each.hex() for each in digests])
    if entry.digests:
        session.add(JournalRow(name=f"{time.time_ns():020}-{secrets.token_hex(8)}", entry=entry.model_dump()))


def names_in(store: FileStore) -> set[str]:
    """A name begins with the entry's time, so names sort oldest first."""
    return {name.removesuffix(".json") for name in store.names(FOLDER) if name.endswith(".json")}


def read_entries(store: FileStore, names: Iterable[str]) -> dict[str, Entry]:
    return {name: Entry(**store.read_json(f"{FOLDER}/{name}.json")) for name in sorted(names)}


def save(backend: Backend) -> None:
    """Give the file store the entries that it lacks. If it is down, the scheduler does so later."""
    with if_stores_allow(), backend.db.read() as session:
        for name in set(session.scalars(select(JournalRow.name))) - names_in(backend.files):
            backend.files.write_json(f"{FOLDER}/{name}.json", session.get_one(JournalRow, name).entry)


def unapplied(backend: Backend) -> dict[str, Entry]:
    """The file store's entries that this database has not seen, by name, oldest first."""
    names = names_in(backend.files)
    with backend.db.read() as session:
        return read_entries(backend.files, names - set(session.scalars(select(JournalRow.name))))


def mark_applied(session: Session, entries: dict[str, Entry]) -> None:
    rows = [{"name": name, "entry": entry.model_dump()} for name, entry in entries.items()]
    session.execute(upsert(session, JournalRow).on_conflict_do_nothing(), rows)
