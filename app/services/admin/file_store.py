"""Which files the database needs, and which database a file store belongs to.

Pruning deletes the files that no row names, so a store must never be used with another database than its own.
"""

import time
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, func, select, union

from app.errors import Conflict
from app.services.editions import files as edition_files
from app.services.jobs import parts
from app.storage.backend import Backend
from app.storage.files import FileStore
from app.storage.tables import campaigns, classifiers, editions, identity, jobs, locked_pictures, pictures

OWNER, SET_ASIDE = "owner.json", "set-aside"
HOUR, DAY = 3600, 86_400
# Each folder, with how long a file may be there before its row is.
GRACE = {edition_files.FOLDER: 0, "classifiers": 0, parts.FOLDER: 0, "uploads": HOUR, "pictures": HOUR}


def _needed(connection: Connection, folder: str) -> set[str]:
    retriable = (jobs.c.state != "succeeded") & (func.coalesce(jobs.c.finished_at, time.time()) > time.time() - DAY)
    queries: dict[str, Any] = {
        edition_files.FOLDER: select(editions.c.uid),
        "classifiers": union(select(classifiers.c.model_uid), select(jobs.c.token)),
        parts.FOLDER: select(jobs.c.token).where(jobs.c.state == "running"),
        "uploads": select(jobs.c.uid).where(jobs.c.kind == "import", retriable),
        "pictures": union(select(pictures.c.file), select(locked_pictures.c.file)),
    }
    return set(connection.scalars(queries[folder]))


def sweep_files(backend: Backend) -> None:
    """Delete files that no row needs. They are listed before the rows are read, so a new one is safe."""
    claim_store(backend)
    for folder, grace in GRACE.items():
        names = set(backend.files.names(folder))
        with backend.db.read() as connection:
            names -= _needed(connection, folder)
        for key in (f"{folder}/{name}" for name in names):
            if not grace or backend.files.age(key) > grace:
                backend.files.delete(key)


def required_files(connection: Connection) -> dict[str, str]:
    """The keys of the files that complete editions, models and pictures consist of, each with what it belongs to."""
    complete = select(editions.c.uid, editions.c.number, campaigns.c.name).join_from(editions, campaigns)
    trained = select(classifiers.c.model_uid, classifiers.c.name).where(classifiers.c.model_uid.is_not(None))
    uploaded = union(*(select(table.c.file, table.c.name) for table in (pictures, locked_pictures)))
    return {
        **{
            f"{edition_files.FOLDER}/{uid}/{file}": f"edition {number} of {campaign!r}"
            for uid, number, campaign in connection.execute(complete.where(editions.c.number.is_not(None))).all()
            for file in edition_files.FILES
        },
        **{
            f"classifiers/{uid}/{file}": f"classifier {name!r}"
            for uid, name in connection.execute(trained).all()
            for file in ("model.npz", "numbers.npz")
        },
        **{f"pictures/{file}": f"picture {name!r}" for file, name in connection.execute(uploaded).all()},
    }


def identity_of(connection: Connection) -> dict[str, str]:
    return connection.execute(select(identity)).one()._asdict()


def owner_of(store: FileStore) -> dict[str, str] | None:
    with suppress(FileNotFoundError):
        return store.read_json(OWNER)
    return None


def claim_store(backend: Backend) -> None:
    """Refuse a store that is another database's. One with no owner yet becomes this one's."""
    with backend.db.read() as connection:
        ours, owner = identity_of(connection), owner_of(backend.files)
        if owner is None and _names_its_files(connection, backend.files):
            backend.files.write_json(OWNER, ours)
        elif owner is None or owner["database"] != ours["database"]:
            raise _foreign(backend.files)


def take_over_store(backend: Backend, backup: Connection) -> int:
    """Give the store to a database that is about to be restored from `backup`.

    Files that are newer than the backup are set aside, so that they are not pruned. Returns how many.
    """
    store, service = backend.files, identity_of(backup)["service"]
    with backend.db.read() as connection:
        ours, owner = identity_of(connection), owner_of(store)
    is_ours = owner and (owner["service"] == service or owner["database"] == ours["database"])
    if not is_ours and not _names_its_files(backup, store):
        raise _foreign(store)
    store.write_json(OWNER, ours | {"service": service})
    newer = [f"{folder}/{name}" for folder in GRACE for name in set(store.names(folder)) - _needed(backup, folder)]
    for key in newer:
        store.move(key, f"{SET_ASIDE}/{ours['database']}/{key}")
    return len(newer)


def _names_its_files(connection: Connection, store: FileStore) -> bool:
    """Also true of an empty store. Editions decide where there are any, since two databases can share a picture."""
    held = {folder: names for folder in GRACE if (names := set(store.names(folder)))}
    deciding = [edition_files.FOLDER] if edition_files.FOLDER in held else held
    return not held or any(held[folder] & _needed(connection, folder) for folder in deciding)


def _foreign(store: FileStore) -> Conflict:
    return Conflict(
        f"The files in {store.location} belong to another database, so nothing was touched. "
        "Set FLYERKIT_DATABASE_URL to that database, or choose another data folder or FLYERKIT_FILE_STORE_URL."
    )
