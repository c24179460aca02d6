"""Imported rows. They are only appended, and reading works out which ones count, so that an import can be undone."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl
from sqlalchemy import ColumnElement, Select, Table, delete, exists, func, insert, or_, select, true
from sqlalchemy.orm import Session, aliased

from app.services.datasets.ids import read_ids
from app.storage.bulk import chunks, insert_frame, read_frame
from app.storage.database import Database
from app.storage.tables import BatchRow, CustomerRow, DatasetRow, ImportRow, attributes, interactions

SLICE_ROWS = 250_000
READERS = 2  # slices read at once
SHOWN_AT = func.coalesce(ImportRow.shown_at, 2**31 - 1).label("shown_at")  # a pending import comes last
SEVERAL = "|"  # between the values of an attribute that has more than one


@dataclass(frozen=True)
class TableView:
    """One table of a dataset as it stood at one revision."""

    dataset: DatasetRow
    revision: int
    table_name: str = "interactions"
    pending: int | None = None  # an unfinished import, read as if it were finished

    @classmethod
    def current(cls, dataset: DatasetRow, table_name: str = "interactions") -> Self:
        return cls(dataset, dataset.revision, table_name)

    def of(self, table_name: str) -> Self:
        return replace(self, table_name=table_name)

    @property
    def condition(self) -> ColumnElement[bool]:
        """Selects the view's imports."""
        shown = shown_in(self.dataset.id, self.table_name, self.revision)
        if self.pending is None:
            return shown
        own = aliased(ImportRow)
        replaced = exists().where(own.id == self.pending, own.table_name == self.table_name, own.replaces)
        is_pending = (ImportRow.id == self.pending) & (ImportRow.table_name == self.table_name)
        return or_(is_pending, shown & ~replaced)

    def batches(self, *columns: Any) -> Select[*tuple[Any, ...]]:
        return select(BatchRow.id.label("batch_id"), *columns).join_from(BatchRow, ImportRow).where(self.condition)

    def extra_columns(self, session: Session) -> list[str]:
        lists = session.scalars(select(ImportRow.extra_columns).where(self.condition).order_by(SHOWN_AT))
        return list(dict.fromkeys(name for names in lists for name in names))


def shown_in(dataset_id: Any, table_name: Any, revision: Any) -> ColumnElement[bool]:
    """Selects the imports that count in a revision: those not undone, from the last one that replaced the table."""

    def in_force(each: type[ImportRow]) -> ColumnElement[bool]:
        ours = (each.dataset_id == dataset_id) & (each.table_name == table_name)
        return ours & (each.shown_at <= revision) & or_(each.hidden_at.is_(None), each.hidden_at > revision)

    other = aliased(ImportRow)
    start = select(func.coalesce(func.max(other.shown_at), 0)).where(in_force(other), other.replaces == true())
    return in_force(ImportRow) & (ImportRow.shown_at >= start.correlate_except(other).scalar_subquery())


def append(session: Session, import_id: int, rows: pl.DataFrame) -> None:
    """Store one batch of interactions or attributes, in the order of the file."""
    table = interactions if "customer_key" in rows.columns else attributes
    batch_id = session.scalar(insert(BatchRow).values(import_id=import_id).returning(BatchRow.id))
    filled = [column.name for column in rows if column.null_count() < rows.height]
    keyed = rows.select(*filled, batch_id=batch_id, line=pl.int_range(pl.len()))
    keyed = keyed.cast({pl.Datetime("ms"): pl.Int64})
    insert_frame(session, table, keyed.sort(table.primary_key.columns.keys()))


def remove(db: Database, import_id: int) -> None:
    with db.read() as session:
        batch_ids = session.scalars(select(BatchRow.id).filter_by(import_id=import_id)).all()
    for batch_id in batch_ids:
        with db.write() as session:
            for table in (interactions, attributes):
                session.execute(delete(table).filter_by(batch_id=batch_id))
    with db.write() as session:
        session.execute(delete(ImportRow).filter_by(id=import_id))


def read_interactions(
    db: Database, view: TableView, extras: Sequence[str] = (), customer_key: int | None = None
) -> Iterator[pl.DataFrame]:
    """The interactions that count, a slice of the customers at a time, so that memory stays bounded.

    Columns: customer_key, item_key, value, timestamp, and the struct `extra` if any `extras` are asked for.
    """
    with db.read() as session:
        sources = read_frame(session, view.batches(SHOWN_AT, ImportRow.fingerprint, ImportRow.row_count))
        ranges = [(customer_key, customer_key)] if customer_key else _customer_ranges(session, view, sources)
    sources = sources.select("batch_id", "shown_at", pl.col("fingerprint").rank("dense"))
    columns = [column for column in interactions.c if extras or column.name != "extra"]

    def read_slice(keys: tuple[int, int]) -> pl.DataFrame:
        with db.read() as session:
            rows = _read(session, view, interactions, columns, interactions.c.customer_key.between(*keys))
        rows = rows.join(sources, on="batch_id").sort("customer_key", "shown_at", "batch_id", "line")
        rows = _latest_ratings(rows) if view.dataset.kind == "ratings" else _distinct_lines(rows)
        extra = [_decode(extras)] if extras else []
        return rows.select("customer_key", "item_key", "value", pl.col("timestamp").cast(pl.Datetime("ms")), *extra)

    with ThreadPoolExecutor(READERS) as pool:
        for some in chunks(ranges, 2 * READERS):
            yield from pool.map(read_slice, some)


def _customer_ranges(session: Session, view: TableView, sources: pl.DataFrame) -> list[tuple[int, int]]:
    keys = read_ids(session, CustomerRow, view.dataset)["key"].sort()
    slices = max(1, math.ceil(sources.unique("shown_at")["row_count"].sum() / SLICE_ROWS))
    step = max(1, math.ceil(len(keys) / slices))
    return [(keys[start], keys[start : start + step][-1]) for start in range(0, len(keys), step)] or [(0, 0)]


def _latest_ratings(rows: pl.DataFrame) -> pl.DataFrame:
    pair = pl.col("customer_key").cast(pl.Int64) * 2**32 + pl.col("item_key")
    return rows.filter(pair.is_last_distinct())


def _distinct_lines(rows: pl.DataFrame) -> pl.DataFrame:
    """Drop lines that another file also has. The nth of several equal lines matches only the other file's nth.

    Equal lines with no time can be separate purchases, so they match only if their whole files are equal.
    """
    if rows["shown_at"].n_unique() < 2:
        return rows
    content = ["customer_key", "item_key", "value", "timestamp", "fingerprint"]
    return (
        rows.with_columns(fingerprint=pl.when(pl.col("timestamp").is_null()).then("fingerprint"))
        .with_columns(occurrence=pl.int_range(pl.len()).over(*content, "shown_at"))
        .unique([*content, "occurrence"], keep="last", maintain_order=True)
    )


def customers_with_rows(session: Session, dataset: DatasetRow, keys: Sequence[int]) -> set[int]:
    """Return the keys of the customers who have an interaction or a row of attributes."""
    view, found = TableView.current(dataset), set[int]()
    for each, owner in ((view.of("users"), attributes.c.owner_key), (view, interactions.c.customer_key)):
        for some in chunks([key for key in keys if key not in found]):
            theirs = select(owner).where(owner.table.c.batch_id.in_(each.batches()), owner.in_(some))
            found.update(session.scalars(theirs.distinct()))
    return found


def delete_customers(session: Session, dataset: DatasetRow, keys: Sequence[int]) -> None:
    """Delete their rows from every import, also from those that no longer count."""
    ours = select(BatchRow.id).join(ImportRow).where(ImportRow.dataset_id == dataset.id)
    about_users = ours.where(ImportRow.table_name == "users")
    for among, owner in ((ours, interactions.c.customer_key), (about_users, attributes.c.owner_key)):
        session.execute(delete(owner.table).where(owner.table.c.batch_id.in_(among), owner.in_(keys)))


def read_owners(db: Database, view: TableView) -> pl.Series:
    """The keys of the customers or items that have a row of attributes."""
    with db.read() as session:
        return _read(session, view, attributes, [attributes.c.owner_key])["owner_key"].unique()


def read_attributes(
    db: Database, view: TableView, between: tuple[int, int] = (0, 2**31 - 1)
) -> tuple[pl.Series, dict[str, pl.Series]]:
    """The owners' keys, or those `between` two, and each attribute in the same order.

    Several rows of one file keep all their values. A later file replaces the columns that it has, for its ids.
    """
    with db.read() as session:
        sources = read_frame(session, view.batches(SHOWN_AT))
        files = session.execute(select(SHOWN_AT, ImportRow.extra_columns).where(view.condition)).all()
        names = view.extra_columns(session)
        columns = list(attributes.c["batch_id", "owner_key", "extra"])
        rows = _read(session, view, attributes, columns, attributes.c.owner_key.between(*between))
    rows = rows.join(sources, on="batch_id")
    owners = rows.select(pl.col("owner_key").unique().sort())
    if not names:
        return owners["owner_key"], {}
    rows = rows.select("owner_key", "shown_at", _decode(names))
    values = {}
    for name in names:
        having = [file.shown_at for file in files if name in file.extra_columns]
        cells = rows.select("owner_key", "shown_at", value=pl.col("extra").struct[names.index(name)])
        merged = _merge_values(cells.filter(pl.col("shown_at").is_in(having)))
        values[name] = owners.join(merged, on="owner_key", how="left", maintain_order="left")["value"]
    return owners["owner_key"], values


def _merge_values(cells: pl.DataFrame) -> pl.DataFrame:
    if cells["owner_key"].n_unique() == cells.height:
        return cells
    latest = cells.filter(pl.col("shown_at") == pl.col("shown_at").max().over("owner_key")).drop_nulls("value")
    return latest.group_by("owner_key").agg(pl.col("value").unique().sort().str.join(SEVERAL))


def _read(session: Session, view: TableView, table: Table, columns: list[Any], *conditions: Any) -> pl.DataFrame:
    return read_frame(session, select(*columns).where(table.c.batch_id.in_(view.batches()), *conditions))


def _decode(names: Sequence[str]) -> pl.Expr:
    return pl.col("extra").fill_null("{}").str.json_decode(pl.Struct(dict.fromkeys(names, pl.String)))
