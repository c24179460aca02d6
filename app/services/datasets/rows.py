"""Imported rows. They are only appended. Which ones count is worked out on reading, so an import can be undone."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import polars as pl
from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Select,
    Table,
    delete,
    exists,
    func,
    insert,
    or_,
    select,
    true,
)

from app.services.datasets.ids import read_names
from app.storage.bulk import chunks, insert_frame, read_frame
from app.storage.database import Database, Record
from app.storage.tables import attributes, batches, customers, imports, interactions

SLICE_ROWS = 250_000
READERS = 2  # slices read at once
SHOWN_AT = func.coalesce(imports.c.shown_at, 2**31 - 1).label("shown_at")  # a pending import comes last
SEVERAL = "|"  # between the values of an attribute that has more than one


@dataclass(frozen=True)
class View:
    """One table of a dataset as it stood at one revision."""

    dataset: Record
    revision: int
    table_name: str = "interactions"
    pending: int | None = None  # an unfinished import, seen as if it were shown

    def of(self, table_name: str) -> "View":
        return replace(self, table_name=table_name)

    @property
    def condition(self) -> ColumnElement[bool]:
        """Selects the view's imports."""
        shown = shown_in(self.dataset.id, self.table_name, self.revision)
        if self.pending is None:
            return shown
        own = imports.alias()
        replaced = exists().where(own.c.id == self.pending, own.c.table_name == self.table_name, own.c.replaces)
        is_pending = (imports.c.id == self.pending) & (imports.c.table_name == self.table_name)
        return or_(is_pending, shown & ~replaced)

    def batches(self, *columns: Any) -> Select[*tuple[Any, ...]]:
        return select(batches.c.id.label("batch_id"), *columns).join(imports).where(self.condition)

    def extra_columns(self, connection: Connection) -> list[str]:
        lists = connection.scalars(select(imports.c.extra_columns).where(self.condition).order_by(SHOWN_AT))
        return list(dict.fromkeys(name for names in lists for name in names))


def shown_in(dataset_id: Any, table_name: Any, revision: Any) -> ColumnElement[bool]:
    """Selects the imports that count in a revision: those not undone, from the last one that replaced the table."""

    def in_force(each: FromClause) -> ColumnElement[bool]:
        ours = (each.c.dataset_id == dataset_id) & (each.c.table_name == table_name)
        return ours & (each.c.shown_at <= revision) & or_(each.c.hidden_at.is_(None), each.c.hidden_at > revision)

    other = imports.alias()
    start = select(func.coalesce(func.max(other.c.shown_at), 0)).where(in_force(other), other.c.replaces == true())
    return in_force(imports) & (imports.c.shown_at >= start.correlate_except(other).scalar_subquery())


def append(connection: Connection, import_id: int, rows: pl.DataFrame) -> None:
    """Store one batch of interactions or attributes, in the order of the file."""
    table = interactions if "customer_id" in rows.columns else attributes
    batch_id = connection.scalar(insert(batches).values(import_id=import_id).returning(batches.c.id))
    filled = [column.name for column in rows if column.null_count() < rows.height]
    keyed = rows.select(*filled, batch_id=batch_id, line=pl.int_range(pl.len()))
    keyed = keyed.cast({pl.Datetime("ms"): pl.Int64})
    insert_frame(connection, table, keyed.sort(table.primary_key.columns.keys()))


def remove(db: Database, import_id: int) -> None:
    with db.read() as connection:
        numbers = connection.scalars(select(batches.c.id).where(batches.c.import_id == import_id)).all()
    for number in numbers:
        with db.write() as connection:
            for table in (interactions, attributes):
                connection.execute(delete(table).where(table.c.batch_id == number))
    with db.write() as connection:
        connection.execute(delete(imports).where(imports.c.id == import_id))


def read_interactions(
    db: Database, view: View, extras: Sequence[str] = (), customer_id: int | None = None
) -> Iterator[pl.DataFrame]:
    """The interactions that count, a slice of the customers at a time, so that memory stays bounded.

    Columns: customer_id, item_id, value, timestamp, and the struct `extra` if any `extras` are asked for.
    """
    with db.read() as connection:
        sources = read_frame(connection, view.batches(SHOWN_AT, imports.c.fingerprint, imports.c.row_count))
        ranges = [(customer_id, customer_id)] if customer_id else _customer_ranges(connection, view, sources)
    sources = sources.select("batch_id", "shown_at", pl.col("fingerprint").rank("dense"))
    columns = [column for column in interactions.c if extras or column.name != "extra"]

    def read_slice(numbers: tuple[int, int]) -> pl.DataFrame:
        with db.read() as connection:
            rows = _read(connection, view, interactions, columns, interactions.c.customer_id.between(*numbers))
        rows = rows.join(sources, on="batch_id").sort("customer_id", "shown_at", "batch_id", "line")
        rows = _latest_ratings(rows) if view.dataset.kind == "ratings" else _distinct_lines(rows)
        extra = [_decode(extras)] if extras else []
        return rows.select("customer_id", "item_id", "value", pl.col("timestamp").cast(pl.Datetime("ms")), *extra)

    with ThreadPoolExecutor(READERS) as pool:
        for some in chunks(ranges, 2 * READERS):
            yield from pool.map(read_slice, some)


def _customer_ranges(connection: Connection, view: View, sources: pl.DataFrame) -> list[tuple[int, int]]:
    numbers = read_names(connection, customers, view.dataset.id)["id"].sort()
    slices = max(1, math.ceil(sources.unique("shown_at")["row_count"].sum() / SLICE_ROWS))
    step = max(1, math.ceil(len(numbers) / slices))
    return [(numbers[start], numbers[start : start + step][-1]) for start in range(0, len(numbers), step)] or [(0, 0)]


def _latest_ratings(rows: pl.DataFrame) -> pl.DataFrame:
    pair = pl.col("customer_id").cast(pl.Int64) * 2**32 + pl.col("item_id")
    return rows.filter(pair.is_last_distinct())


def _distinct_lines(rows: pl.DataFrame) -> pl.DataFrame:
    """A line is its content, and which occurrence of that content it is in its file.

    Without a time, equal content is no sign of the same purchase, so there the file's fingerprint is part of it.
    """
    if rows["shown_at"].n_unique() < 2:
        return rows
    content = ["customer_id", "item_id", "value", "timestamp", "fingerprint"]
    return (
        rows.with_columns(fingerprint=pl.when(pl.col("timestamp").is_null()).then("fingerprint"))
        .with_columns(occurrence=pl.int_range(pl.len()).over(*content, "shown_at"))
        .unique([*content, "occurrence"], keep="last", maintain_order=True)
    )


def customers_with_rows(connection: Connection, dataset: Record, numbers: Sequence[int]) -> set[int]:
    """Those of these customers who have an interaction or a row of attributes."""
    view, found = View(dataset, dataset.revision), set[int]()
    for each, owner in ((view.of("users"), attributes.c.owner_id), (view, interactions.c.customer_id)):
        for some in chunks([number for number in numbers if number not in found]):
            theirs = select(owner).where(owner.table.c.batch_id.in_(each.batches()), owner.in_(some))
            found.update(connection.scalars(theirs.distinct()))
    return found


def delete_customers(connection: Connection, dataset: Record, numbers: Sequence[int]) -> None:
    """From every import, shown or not."""
    ours = select(batches.c.id).join(imports).where(imports.c.dataset_id == dataset.id)
    about_users = ours.where(imports.c.table_name == "users")
    for among, owner in ((ours, interactions.c.customer_id), (about_users, attributes.c.owner_id)):
        connection.execute(delete(owner.table).where(owner.table.c.batch_id.in_(among), owner.in_(numbers)))


def read_owners(db: Database, view: View) -> pl.Series:
    """The numbers of the customers or items that have a row of attributes."""
    with db.read() as connection:
        return _read(connection, view, attributes, [attributes.c.owner_id])["owner_id"].unique()


def read_attributes(
    db: Database, view: View, between: tuple[int, int] = (0, 2**31 - 1)
) -> tuple[pl.Series, dict[str, pl.Series]]:
    """The owners' numbers, or those `between` two, and each attribute in the same order.

    Several rows of one file keep all their values. A later file replaces the columns that it has, for its ids.
    """
    with db.read() as connection:
        sources = read_frame(connection, view.batches(SHOWN_AT))
        files = connection.execute(select(SHOWN_AT, imports.c.extra_columns).where(view.condition)).all()
        names = view.extra_columns(connection)
        columns = list(attributes.c["batch_id", "owner_id", "extra"])
        rows = _read(connection, view, attributes, columns, attributes.c.owner_id.between(*between))
    rows = rows.join(sources, on="batch_id")
    owners = rows.select(pl.col("owner_id").unique().sort())
    if not names:
        return owners["owner_id"], {}
    rows = rows.select("owner_id", "shown_at", _decode(names))
    values = {}
    for name in names:
        having = [file.shown_at for file in files if name in file.extra_columns]
        cells = rows.select("owner_id", "shown_at", value=pl.col("extra").struct[names.index(name)])
        merged = _merge_values(cells.filter(pl.col("shown_at").is_in(having)))
        values[name] = owners.join(merged, on="owner_id", how="left", maintain_order="left")["value"]
    return owners["owner_id"], values


def _merge_values(cells: pl.DataFrame) -> pl.DataFrame:
    if cells["owner_id"].n_unique() == cells.height:
        return cells
    latest = cells.filter(pl.col("shown_at") == pl.col("shown_at").max().over("owner_id")).drop_nulls("value")
    return latest.group_by("owner_id").agg(pl.col("value").unique().sort().str.join(SEVERAL))


def _read(connection: Connection, view: View, table: Table, columns: list[Any], *conditions: Any) -> pl.DataFrame:
    return read_frame(connection, select(*columns).where(table.c.batch_id.in_(view.batches()), *conditions))


def _decode(names: Sequence[str]) -> pl.Expr:
    return pl.col("extra").fill_null("{}").str.json_decode(pl.Struct(dict.fromkeys(names, pl.String)))
