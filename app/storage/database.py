"""Connections and transactions, alike on SQLite and PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, Table, create_engine, event, inspect, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session
lazy from alembic import command
lazy from alembic.config import Config
lazy from alembic.migration import MigrationContext
lazy from alembic.script import ScriptDirectory

from app.errors import Conflict
from app.storage.tables import Row

# Client and server each drop a silent connection within half a minute, so that a lost machine keeps no lock.
KEEPALIVES = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}
UNMERGED = "unmerged_interactions"  # the table exists until `admin.upgrade` has emptied it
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
        if not self.is_sqlite:
            event.listen(self.engine, "before_cursor_execute", _choose_format)

    @contextmanager
    def read(self) -> Iterator[Session]:
        """A session in which each statement sees all that was committed before it. It never saves a changed row."""
        with self.engine.connect() as connection, _session(connection, autoflush=False) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction, which saves changed rows. Keep it short: SQLite has one writer at a time."""
        with self.engine.connect() as connection:
            # Taking SQLite's lock at once makes writers queue; upgrading a read lock would fail instead.
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN")
            if not self.is_sqlite:  # a bulk write outgrows any plan that was kept for it
                connection.exec_driver_sql("SET LOCAL plan_cache_mode = force_custom_plan")
            try:
                with _session(connection, autoflush=True) as session:
                    yield session
                    session.flush()
            except BaseException:
                connection.rollback()
                raise
            connection.commit()

    @contextmanager
    def read_stable(self) -> Iterator[Session]:
        """A session that sees one moment, however long it is kept. Writers do not wait for it."""
        with self.engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            connection.exec_driver_sql("SELECT * FROM alembic_version").all()  # the first read fixes the moment
            with _session(connection, autoflush=False) as session:
                yield session

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Make machines that upgrade one PostgreSQL database take turns."""
        if self.is_sqlite:
            yield
            return
        with self.write() as session:
            session.connection().exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('flyerkit migrations'))")
            yield

    def migrate(self) -> None:
        with self.alone(), self.write() as session:
            connection = session.connection()
            if not _is_current(connection):
                command.upgrade(_alembic_config(connection), "head")

    def require_current_schema(self) -> None:
        with self.engine.connect() as connection:
            if not _is_current(connection) or inspect(connection).has_table(UNMERGED):
                advice = "Run `flyerkit migrate`, after backing up any data with the release that stored it."
                raise Conflict(f"The database's schema is missing or out of date. {advice}")

    def analyse(self, *tables: Table) -> None:
        """After a bulk insert, so that PostgreSQL does not plan the next reads as if the tables were empty."""
        if not self.is_sqlite:
            with self.engine.connect() as connection:
                connection.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {', '.join(table.name for table in tables)}")

    def drop_old_pages(self) -> None:
        """Empty SQLite's write-ahead log, which still holds the bytes of deleted rows."""
        if self.is_sqlite:
            with self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def upsert(session: Session, model: type[Row] | Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that takes an ON CONFLICT clause."""
    return (sqlite.insert if session.get_bind().dialect.name == "sqlite" else postgresql.insert)(
        model if isinstance(model, Table) else model.__table__
    )


def _session(connection: Connection, *, autoflush: bool) -> Session:
    # Other processes change rows too, so each query refreshes the objects that it returns.
    options: Any = {"populate_existing": True, "synchronize_session": False}
    return Session(connection, autoflush=autoflush, execution_options=options)


def _alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "migrations:.")
    return config


def _is_current(connection: Connection) -> bool:
    newest_first = [step.revision for step in ScriptDirectory.from_config(_alembic_config(connection)).walk_revisions()]
    found = MigrationContext.configure(connection).get_current_revision()
    if found and found not in newest_first:
        raise Conflict(f"The database's schema ({found}) comes from a newer flyerkit. Upgrade this one.")
    return found == newest_first[0]


def _prepare_postgres(connection: Any, _: object) -> None:
    connection.execute("; ".join(f"SET tcp_{name} = {value}" for name, value in KEEPALIVES.items()))
    connection.execute("SET jit = off")  # compiling a bulk read takes longer than it saves
    connection.commit()


def _choose_format(_: Any, cursor: Any, statement: str, parameters: Any, context: Any, many: bool) -> None:
    """With the execution option `binary`, bytes come as they are, not spelt out in hexadecimal."""
    if context.execution_options.get("binary"):
        cursor.format = 1


def _prepare_sqlite(connection: Any, _: object) -> None:
    for pragma in ("journal_mode = WAL", "foreign_keys = ON", "secure_delete = ON", "journal_size_limit = 67108864"):
        connection.execute(f"PRAGMA {pragma}")
