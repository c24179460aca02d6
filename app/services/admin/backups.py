"""A backup is a SQLite file and a copy of the file store, whichever stack it came from or goes to."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
from sqlalchemy import Table, func, insert, select, update
from sqlalchemy.orm import Session

from app import failpoints
from app.errors import BadInput, Conflict
from app.services.admin.file_store import claim_store, lacking, missing_files, required_files, take_over_store
from app.services.admin.recovery import replay_journal
from app.services.admin.upgrade import upgrade
from app.services.common import journal
from app.services.common.folders import OWNER_FILE, identity_of, owner_of
from app.services.datasets.imports import UPLOADS
from app.services.jobs import parts, queue
from app.storage.backend import Backend
from app.storage.bulk import BATCH_ROWS, DTYPES, insert_frame
from app.storage.database import Database
from app.storage.faults import if_stores_allow
from app.storage.files import FileStore
from app.storage.tables import DatasetRow, IdentityRow, JobRow, PartRow, ProcessRow, ReaderKeyRow, SignInRow, metadata

DATABASE, FILES, ORIGIN = "backup.sqlite", "files", "origin.json"
TRIES = 3
WITHOUT_THEM = "Put them back, or add --incomplete to go on without them."
NO_UPLOAD = "The service was restored from a backup, which holds no uploads. Upload the file again."


@dataclass(frozen=True)
class Restored:
    journals: list[str]  # where a journal was found, apart from the backup itself
    replayed: int
    last_entry: datetime | None  # of those journals


def back_up(backend: Backend, folder: Path, incomplete: bool = False) -> None:
    """Copy one moment's state, while the service runs. The folder appears only once it is whole."""
    if folder.exists():
        raise Conflict(f"{folder} already exists. Name a new folder.")
    backend.db.require_current_schema()
    claim_store(backend, incomplete)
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
    """Returns False if files of that moment were pruned before they were copied."""
    copies = FileStore(str(folder / FILES))
    with backend.db.read_stable() as then:
        failpoints.reach("backup-started")
        _copy_files(backend.files, copies)
        if missing := missing_files(then, copies):
            with backend.db.read() as now:
                if missing.keys() - required_files(now).keys():
                    return False
            if not incomplete:
                raise lacking(f"The file store, {backend.files.location},", missing, WITHOUT_THEM)
        with _migrated(folder / DATABASE) as copy, copy.write() as session:
            _copy_tables(then, session)
    (folder / ORIGIN).write_text(json.dumps({"file_store_url": backend.files.url}))
    return True


def restore(backend: Backend, folder: Path, journal_in: str | None = None, incomplete: bool = False) -> Restored:
    """Fill an empty database, with the service stopped, and replay later suppressions, erasures and revocations.

    Their journal is looked for in this file store, in the one that the backup was made from, and in `journal_in`.
    """
    if not (folder / DATABASE).is_file():
        raise BadInput(f"{folder} is not a backup: it has no {DATABASE}.")
    upgrade(backend.db)
    with backend.db.read() as session:
        if any(session.scalar(select(func.count()).select_from(table)) for table in _kept_tables()):
            raise Conflict("The database is not empty. Restore into a new database or data folder.")
    files = FileStore(str(folder / FILES))
    with (
        tempfile.TemporaryDirectory(dir=backend.scratch.parent) as scratch,
        _migrated(Path(shutil.copyfile(folder / DATABASE, Path(scratch, DATABASE)))) as saved,  # it may be older
        saved.read_stable() as source,
    ):
        if not incomplete and (missing := missing_files(source, files)):
            raise lacking("The backup", missing, WITHOUT_THEM)
        stores = _surviving_stores(backend, folder, source) + (_named_stores(journal_in, source) if journal_in else [])
        entries = {name: entry for store in stores for name, entry in _entries_in(store).items()}
        take_over_store(backend, source)
        backend.cache.clear()  # it may hold answers under revisions that will be used again
        _copy_files(files, backend.files)
        for name, entry in entries.items():
            backend.files.write_json(f"{journal.FOLDER}/{name}.json", entry.model_dump())
        with backend.db.write() as session:
            _copy_tables(source, session)
            without_upload = queue.ended("failed", error=NO_UPLOAD)
            queue.update_where(session, without_upload, JobRow.kind == "import", queue.IS_UNFINISHED)
            queue.update_where(session, queue.GIVEN_BACK, queue.IS_RUNNING)
    nanoseconds = max((int(name.partition("-")[0]) for name in entries), default=0)
    last_entry = datetime.fromtimestamp(nanoseconds / 1e9, UTC) if nanoseconds else None
    return Restored(list(dict.fromkeys(store.location for store in stores)), replay_journal(backend), last_entry)


def _entries_in(store: FileStore) -> dict[str, journal.Entry]:
    return journal.read_entries(store, journal.names_in(store))


def _surviving_stores(backend: Backend, folder: Path, backup: Session) -> list[FileStore]:
    found = [backend.files] if journal.names_in(backend.files) else []
    with suppress(ImportError, OSError), if_stores_allow():  # the origin may be gone, or the backup may name none
        origin = FileStore(json.loads((folder / ORIGIN).read_text())["file_store_url"])
        owner = owner_of(origin)
        found += [origin] if owner and owner.service == identity_of(backup).service else []
    return found


def _named_stores(place: str, backup: Session) -> list[FileStore]:
    """A journal is this service's if it has an entry about one of its datasets or keys."""
    ours = {*map(journal.dataset_hash, backup.scalars(select(DatasetRow)))}
    ours |= {digest.hex() for digest in backup.scalars(select(ReaderKeyRow.digest))}
    for store in map(FileStore, (place, f"{place}/{FILES}")):
        if any(ours.intersection([entry.dataset, *entry.digests]) for entry in _entries_in(store).values()):
            return [store]
    raise BadInput(f"{place} holds no journal of this service. Name its data folder, file store or a later backup.")


@contextmanager
def _migrated(path: Path) -> Iterator[Database]:
    database = Database(f"sqlite:///{path}")
    try:
        upgrade(database)
        yield database
    finally:
        database.engine.dispose()  # which folds the write-ahead log into the file


def _copy_files(source: FileStore, target: FileStore) -> None:
    for path in source.whole_files():
        if not path.startswith((f"{UPLOADS.name}/", f"{parts.FOLDER.name}/", OWNER_FILE)):
            with suppress(FileNotFoundError), source.read(path) as file:
                target.put(path, file)


def _kept_tables() -> list[Table]:
    skipped = [model.__table__ for model in (IdentityRow, PartRow, ProcessRow, SignInRow)]
    return [table for table in metadata.sorted_tables if table not in skipped]


def _copy_tables(source: Session, target: Session) -> None:
    target.execute(update(IdentityRow).values(service=identity_of(source).service))
    for table in _kept_tables():
        types = {column.name: DTYPES.get(type(column.type)) for column in table.c}
        for rows in source.execute(select(table).execution_options(yield_per=BATCH_ROWS)).partitions():
            if None in types.values():
                target.execute(insert(table), [row._asdict() for row in rows])
            else:
                insert_frame(target, table, pl.DataFrame([tuple(row) for row in rows], schema=types, orient="row"))
        if target.get_bind().dialect.name == "postgresql" and (serial := table.autoincrement_column) is not None:
            target.execute(select(func.setval(func.pg_get_serial_sequence(table.name, serial.name), func.max(serial))))
