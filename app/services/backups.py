"""A backup is a SQLite file and a copy of the file store, whichever stack it came from or goes to."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl
from sqlalchemy import Connection, Table, func, insert, select, update

from app.errors import BadInput, Conflict
from app.storage import jobs as queue
from app.storage.backend import Backend
from app.storage.bulk import BATCH_ROWS, DTYPES, insert_frame
from app.storage.database import Database
from app.storage.files import FileStore
from app.storage.tables import editions, job_parts, jobs, metadata, workers

DATABASE, FILES = "backup.sqlite", "files"
TRIES = 3
NO_UPLOAD = "The service was restored from a backup, which holds no uploads. Upload the file again."


def back_up(backend: Backend, folder: Path) -> None:
    """One moment's state, while the service runs. The folder appears only once it is whole."""
    if folder.exists():
        raise Conflict(f"{folder} already exists. Name a new folder.")
    backend.db.require_current_schema()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", f"{folder.name}.", folder.parent) as scratch:
        for number in range(TRIES):
            draft = Path(scratch, str(number))
            draft.mkdir(0o700)
            if _write_backup(backend, draft):
                draft.rename(folder)
                return
    raise Conflict("Editions kept being pruned while their files were copied. Try again when fewer are being built.")


def _write_backup(backend: Backend, folder: Path) -> bool:
    """False if an edition lost its files meanwhile. A classifier that did is refitted when it is next used."""
    complete = select(editions.c.id).where(editions.c.number.is_not(None))
    with backend.db.snapshot() as then:
        _copy_files(backend.files, FileStore(str(folder / FILES)))
        with backend.db.read() as now:  # an edition's row goes before its files do
            if set(then.scalars(complete)) - set(now.scalars(select(editions.c.id))):
                return False
        with _migrated(folder / DATABASE) as copy, copy.write() as connection:
            _copy_tables(then, connection)
    return True


def restore(backend: Backend, folder: Path) -> None:
    """Into an empty database, with the service stopped. It takes effect wholly or not at all."""
    if not (folder / DATABASE).is_file():
        raise BadInput(f"{folder} is not a backup: it has no {DATABASE}.")
    backend.db.migrate()
    with backend.db.read() as connection:
        if any(connection.scalar(select(func.count()).select_from(table)) for table in _kept_tables()):
            raise Conflict("The database is not empty. Restore into a new database or data folder.")
    backend.cache.clear()  # it may hold answers under revisions that now lie ahead
    _copy_files(FileStore(str(folder / FILES)), backend.files)
    with (
        tempfile.TemporaryDirectory(dir=backend.scratch.parent) as scratch,
        _migrated(Path(shutil.copyfile(folder / DATABASE, Path(scratch, DATABASE)))) as saved,  # it may be older
        saved.snapshot() as source,
        backend.db.write() as connection,
    ):
        _copy_tables(source, connection)
        waiting = update(jobs).where(jobs.c.kind == "import", jobs.c.state.in_(queue.UNFINISHED))
        connection.execute(waiting.values(queue.ended("failed", error=NO_UPLOAD)))
        connection.execute(update(jobs).where(jobs.c.state == "running").values(queue.GIVEN_BACK))


@contextmanager
def _migrated(path: Path) -> Iterator[Database]:
    database = Database(f"sqlite:///{path}")
    try:
        database.migrate()
        yield database
    finally:
        database.engine.dispose()  # which folds the write-ahead log into the file


def _copy_files(source: FileStore, target: FileStore) -> None:
    for key in source.whole_files():
        if not key.startswith("uploads/"):
            with suppress(FileNotFoundError), source.read(key) as file:
                target.put(key, file)


def _kept_tables() -> list[Table]:
    return [table for table in metadata.sorted_tables if table not in (job_parts, workers)]


def _copy_tables(source: Connection, target: Connection) -> None:
    for table in _kept_tables():
        types = {column.name: DTYPES.get(type(column.type)) for column in table.c}
        for rows in source.execute(select(table).execution_options(yield_per=BATCH_ROWS)).partitions():
            if None in types.values():
                target.execute(insert(table), [row._asdict() for row in rows])
            else:
                insert_frame(target, table, pl.DataFrame([tuple(row) for row in rows], schema=types, orient="row"))
        if target.dialect.name == "postgresql" and table.autoincrement_column is not None:
            target.execute(select(func.setval(func.pg_get_serial_sequence(table.name, "id"), func.max(table.c.id))))
