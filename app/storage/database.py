"""Connections and transactions, alike on SQLite and PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Row, Table, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite

from app.errors import Conflict

if TYPE_CHECKING:
    from alembic.config import Config

Record = Row[*tuple[Any, ...]]
# Each end gives up on a silent other end within half a minute, so that a machine that vanishes keeps no lock.
KEEPALIVES = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}
POSTGRES_OPTIONS = {"connect_timeout": 3, **KEEPALIVES}


class Database:
    def __init__(self, url: str) -> None:
        address = make_url(url)
        self.is_sqlite = address.get_backend_name() == "sqlite"
        if address.drivername in ("postgres", "postgresql"):
            address = address.set(drivername="postgresql+psycopg")
        defaults = {"timeout": 30} if self.is_sqlite else POSTGRES_OPTIONS
        self.engine = create_engine(
            address,
            isolation_level="AUTOCOMMIT",
            connect_args={name: value for name, value in defaults.items() if name not in address.query},
            pool_pre_ping=not self.is_sqlite,
            pool_size=8,
            max_overflow=32,
            hide_parameters=True,  # they hold customers' ids, and errors get logged
        )
        event.listen(self.engine, "connect", _prepare_sqlite if self.is_sqlite else _prepare_postgres)

    def read(self) -> Connection:
        """A connection on which each statement sees all that was committed before it."""
        return self.engine.connect()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction. Keep it short: SQLite has one writer at a time."""
        with self.engine.connect() as connection:
            # Taking SQLite's lock at once makes writers queue; upgrading a read lock would fail instead.
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN")
            try:
                yield connection
            except BaseException:
                connection.rollback()
                raise
            connection.commit()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A connection that sees one moment, however long it is kept. Writers do not wait for it."""
        with self.engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            connection.exec_driver_sql("SELECT * FROM alembic_version").all()  # the first read fixes the moment
            yield connection

    def migrate(self) -> None:
        from alembic import command

        with self.write() as connection:
            if not self.is_sqlite:
                connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('flyerkit migrations'))")
            if not _is_current(connection):
                command.upgrade(_alembic_config(connection), "head")

    def require_current_schema(self) -> None:
        with self.read() as connection:
            if not _is_current(connection):
                raise Conflict("The database's schema is missing or out of date. Run `flyerkit migrate` first.")

    def drop_old_pages(self) -> None:
        """Empty SQLite's write-ahead log, which still holds the bytes of deleted rows."""
        if self.is_sqlite:
            with self.read() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that takes an ON CONFLICT clause."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def _alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "migrations:.")
    return config


def _is_current(connection: Connection) -> bool:
    from alembic.migration import MigrationContext
    from alembic.script import ScriptDirectory

    newest_first = [step.revision for step in ScriptDirectory.from_config(_alembic_config(connection)).walk_revisions()]
    found = MigrationContext.configure(connection).get_current_revision()
    if found and found not in newest_first:
        raise Conflict(f"The database's schema ({found}) comes from a newer flyerkit. Upgrade this one.")
    return found == newest_first[0]


def _prepare_postgres(connection: Any, _: object) -> None:
    connection.execute("; ".join(f"SET tcp_{name} = {value}" for name, value in KEEPALIVES.items()))
    connection.commit()


def _prepare_sqlite(connection: Any, _: object) -> None:
    for pragma in ("journal_mode = WAL", "foreign_keys = ON", "secure_delete = ON", "journal_size_limit = 67108864"):
        connection.execute(f"PRAGMA {pragma}")
