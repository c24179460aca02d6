"""A backup is a SQLite file and a copy of the file store, whichever stack it came from or goes to."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from sqlalchemy import Connection, Table, func, insert, select, update

from app.errors import BadInput, Conflict
from app.services.admin.file_store import (
    OWNER,
    SET_ASIDE,
    claim_store,
    identity_of,
    owner_of,
    required_files,
    take_over_store,
)
from app.services.admin.recovery import replay_journal
from app.services.common import journal
from app.services.jobs import queue
from app.storage.backend import Backend
from app.storage.bulk import BATCH_ROWS, DTYPES, insert_frame
from app.storage.database import Database
from app.storage.faults import if_stores_allow
from app.storage.files import FileStore
from app.storage.tables import identity, job_parts, jobs, metadata, workers

DATABASE, FILES, ORIGIN = "backup.sqlite", "files", "origin.json"
TRIES = 3
NO_UPLOAD = "The service was restored from a backup, which holds no uploads. Upload the file again."


@dataclass(frozen=True)
class Restored:
    journals: list[str]  # where the journal was found, apart from the backup itself
    replayed: int
    set_aside: int


def back_up(backend: Backend, folder: Path, incomplete: bool = False) -> None:
    """One moment's state, while the service runs. The folder appears only once it is whole."""
    if folder.exists():
        raise Conflict(f"{folder} already exists. Name a new folder.")
    backend.db.require_current_schema()
    claim_store(backend)
    journal.save(backend)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", f"{folder.name}.", folder.parent) as scratch:
        for number in range(TRIES):
            draft = Path(scratch, str(number))
            draft.mkdir(0o700)
            if _write_backup(backend, draft, incomplete):
                draft.rename(folder)
                return
    raise Conflict("Files kept being pruned while they were copied. Try again when fewer editions are being built.")


def _write_backup(backend: Backend, folder: Path, incomplete: bool) -> bool:
    """False if files of that moment were pruned before they were copied."""
    copies = FileStore(str(folder / FILES))
    with backend.db.snapshot() as then:
        _copy_files(backend.files, copies)
        if missing := _missing(then, copies):
            with backend.db.read() as now:  # a row goes before its files do
                if missing.keys() - required_files(now).keys():
                    return False
            if not incomplete:
                raise _lacks(f"The file store, {backend.files.location},", missing)
        with _migrated(folder / DATABASE) as copy, copy.write() as connection:
            _copy_tables(then, connection)
    (folder / ORIGIN).write_text(json.dumps({"file_store_url": backend.files.url}))
    return True


def _missing(connection: Connection, store: FileStore) -> dict[str, str]:
    present = set(store.whole_files())
    return {key: owner for key, owner in required_files(connection).items() if key not in present}


def _lacks(subject: str, missing: dict[str, str]) -> Conflict:
    owners = list(dict.fromkeys(missing.values()))
    more = f" and {len(owners) - 5:,} more" if len(owners) > 5 else ""
    return Conflict(
        f"{subject} lacks files of {', '.join(owners[:5])}{more}, such as {next(iter(missing))}. "
        "Put them back, or add --incomplete to go on without them."
    )


def restore(backend: Backend, folder: Path, journal_in: str | None = None, incomplete: bool = False) -> Restored:
    """Into an empty database, with the service stopped. Later suppressions, erasures and revocations are replayed.

    Their journal is looked for in this file store, in the one that the backup was made from, and in `journal_in`.
    """
    if not (folder / DATABASE).is_file():
        raise BadInput(f"{folder} is not a backup: it has no {DATABASE}.")
    backend.db.migrate()
    with backend.db.read() as connection:
        if any(connection.scalar(select(func.count()).select_from(table)) for table in _kept_tables()):
            raise Conflict("The database is not empty. Restore into a new database or data folder.")
    files = FileStore(str(folder / FILES))
    with (
        tempfile.TemporaryDirectory(dir=backend.scratch.parent) as scratch,
        _migrated(Path(shutil.copyfile(folder / DATABASE, Path(scratch, DATABASE)))) as saved,  # it may be older
        saved.snapshot() as source,
    ):
        if not incomplete and (missing := _missing(source, files)):
            raise _lacks("The backup", missing)
        journals = _later_journals(backend, folder, identity_of(source)["service"], journal_in)
        set_aside = take_over_store(backend, source)
        backend.cache.clear()  # it may hold answers under revisions that now lie ahead
        _copy_files(files, backend.files)
        for store in journals:
            _copy_files(store, backend.files, journal.FOLDER)
        with backend.db.write() as connection:
            _copy_tables(source, connection)
            waiting = update(jobs).where(jobs.c.kind == "import", jobs.c.state.in_(queue.UNFINISHED))
            connection.execute(waiting.values(queue.ended("failed", error=NO_UPLOAD)))
            connection.execute(update(jobs).where(jobs.c.state == "running").values(queue.GIVEN_BACK))
    return Restored(list(dict.fromkeys(store.location for store in journals)), replay_journal(backend), set_aside)


def _later_journals(backend: Backend, folder: Path, service: str, named: str | None) -> list[FileStore]:
    """A store that is named is taken on trust. Any other must be this service's."""
    found = [backend.files] if owner_of(backend.files) and backend.files.names(journal.FOLDER) else []
    if (folder / ORIGIN).exists():
        with suppress(ImportError, OSError), if_stores_allow():  # it may be gone, which is why there is a restore
            origin = FileStore(json.loads((folder / ORIGIN).read_text())["file_store_url"])
            found += [origin] if (owner_of(origin) or {}).get("service") == service else []
    if named:
        places = [store for store in map(FileStore, (named, f"{named}/{FILES}")) if store.names(journal.FOLDER)]
        if not places:
            raise BadInput(f"{named} holds no journal. Name a data folder, a file store or a later backup.")
        found += places
    return found


@contextmanager
def _migrated(path: Path) -> Iterator[Database]:
    database = Database(f"sqlite:///{path}")
    try:
        database.migrate()
        yield database
    finally:
        database.engine.dispose()  # which folds the write-ahead log into the file


def _copy_files(source: FileStore, target: FileStore, folder: str = "") -> None:
    if source.url == target.url:
        return
    for key in source.whole_files(folder):
        if not key.startswith(("uploads/", f"{SET_ASIDE}/", OWNER)):
            with suppress(FileNotFoundError), source.read(key) as file:
                target.put(key, file)


def _kept_tables() -> list[Table]:
    return [table for table in metadata.sorted_tables if table not in (identity, job_parts, workers)]


def _copy_tables(source: Connection, target: Connection) -> None:
    target.execute(update(identity).values(service=identity_of(source)["service"]))
    for table in _kept_tables():
        types = {column.name: DTYPES.get(type(column.type)) for column in table.c}
        for rows in source.execute(select(table).execution_options(yield_per=BATCH_ROWS)).partitions():
            if None in types.values():
                target.execute(insert(table), [row._asdict() for row in rows])
            else:
                insert_frame(target, table, pl.DataFrame([tuple(row) for row in rows], schema=types, orient="row"))
        if target.dialect.name == "postgresql" and table.autoincrement_column is not None:
            target.execute(select(func.setval(func.pg_get_serial_sequence(table.name, "id"), func.max(table.c.id))))
