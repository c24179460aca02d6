"""Rows of customers' and items' attributes. They are only appended, and reading works out which values count."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from sqlalchemy import ColumnElement, Select, delete, insert, select
from sqlalchemy.orm import Session

from app.services.datasets.views import BUYERS, SHOWN_AT, TableView
from app.storage.bulk import chunks, insert_frame, is_among, read_frame
from app.storage.database import Database
from app.storage.tables import BatchRow, DatasetRow, ImportRow, attributes

SEVERAL = "|"  # between the values of an attribute that has more than one
_FIRST_ONLY = ("title", "image")  # a flyer shows one, also where two products share an id
OWNERS_AT_ONCE = 50_000
KeyRange = tuple[int, int]  # both ends included
Owners = KeyRange | list[int]


def append(session: Session, import_id: int, rows: pl.DataFrame) -> None:
    """Store one batch of rows, which have `owner_key`, `extra` and perhaps `timestamp`."""
    batch_id = session.scalar(insert(BatchRow).values(import_id=import_id).returning(BatchRow.id))
    keyed = rows.with_columns(batch_id=batch_id, line=pl.int_range(pl.len()))
    insert_frame(session, attributes, keyed.sort("owner_key", "line"))


def remove(db: Database, import_id: int) -> None:
    with db.read() as session:
        batch_ids = session.scalars(select(BatchRow.id).filter_by(import_id=import_id)).all()
    for batch_id in batch_ids:
        with db.write() as session:
            session.execute(delete(attributes).filter_by(batch_id=batch_id))


def delete_customers(session: Session, dataset: DatasetRow, keys: Sequence[int]) -> None:
    """Delete their rows from every import, also from those that no longer count."""
    ours = (
        select(BatchRow.id)
        .join(ImportRow)
        .filter_by(dataset_id=dataset.id)
        .where(ImportRow.table_name.in_(["users", BUYERS]))
    )
    session.execute(delete(attributes).where(attributes.c.batch_id.in_(ours), attributes.c.owner_key.in_(keys)))


def owners(view: TableView) -> Select[int]:
    """The keys of the customers or items that have a row, once for each row."""
    return select(attributes.c.owner_key).where(_in_view(view))


def keys_in_import(session: Session, import_id: int) -> pl.Series:
    batches = select(BatchRow.id).filter_by(import_id=import_id)
    return read_frame(session, select(attributes.c.owner_key).where(attributes.c.batch_id.in_(batches)))["owner_key"]


def listed_keys(session: Session, view: TableView, keys: pl.Series) -> pl.Series:
    """Those of the keys that have a row, sorted."""
    found = pl.concat(read_attributes(session, view, some, only=())[0] for some in ranges_over(keys))
    return found.filter(found.is_in(keys.implode()))


def read_attributes(
    session: Session, view: TableView, between: Owners, only: Sequence[str] | None = None
) -> tuple[pl.Series, dict[str, pl.Series]]:
    """The keys of the owners in a range, and each attribute, or `only` these, in the same order.

    Several rows of one file keep all their values, but for `_FIRST_ONLY`.
    A later file replaces the columns that it has, for its ids.
    """
    names = view.extra_columns(session) if only is None else list(only)
    rows = read_rows(session, view, between, names)
    found = rows.select(pl.col("owner_key").unique().sort())
    if not names:
        return found["owner_key"], {}
    files = session.execute(select(SHOWN_AT, ImportRow.extra_columns).where(view.condition)).all()
    values = {}
    for name in names:
        having = [file.shown_at for file in files if name in file.extra_columns]
        cells = _of_first_product(rows) if name == "image" and "title" in names else rows
        cells = cells.select("owner_key", "shown_at", "place", value=pl.col("extra").struct[names.index(name)])
        merged = _merge_values(cells.filter(pl.col("shown_at").is_in(having)), name in _FIRST_ONLY)
        values[name] = found.join(merged, on="owner_key", how="left", maintain_order="left")["value"]
    return found["owner_key"], values


def read_rows(session: Session, view: TableView, owners: Owners, names: Sequence[str]) -> pl.DataFrame:
    """`owner_key`, and if there are `names`: `shown_at`, `place` in the file, `timestamp`, and `extra` as a struct."""
    key = attributes.c.owner_key
    query = select(key, *(attributes.c["batch_id", "line", "timestamp", "extra"] if names else ()))
    query = query.where(_in_view(view), key.between(min(owners, default=0), max(owners, default=0)))
    rows = read_frame(session, query if isinstance(owners, tuple) else query.where(is_among(session, key, owners)))
    if not names:
        return rows
    rows = rows.join(read_frame(session, _batches(view, SHOWN_AT)), on="batch_id")
    return rows.select(
        "owner_key",
        "shown_at",
        "timestamp",
        decoded(names),
        place=pl.col("batch_id").cast(pl.Int64) * 2**32 + pl.col("line"),
    )


def ranges_over(keys: pl.Series) -> list[KeyRange]:
    """Ranges that cover these keys, each small enough to read at once. There is always one."""
    ordered = keys.sort().to_list()
    return [(some[0], some[-1]) for some in chunks(ordered, OWNERS_AT_ONCE)] or [(0, 0)]


def decoded(names: Sequence[str]) -> pl.Expr:
    """The column `extra` as a struct of these attributes."""
    return pl.col("extra").fill_null("{}").str.json_decode(pl.Struct(dict.fromkeys(names, pl.String)))


def _of_first_product(rows: pl.DataFrame) -> pl.DataFrame:
    title = pl.col("extra").struct["title"]
    titled = rows.select("owner_key", "shown_at", "place", title).drop_nulls().sort("place")
    others = titled.filter(pl.col("title") != pl.col("title").first().over("owner_key", "shown_at"))
    return rows.join(others, on="place", how="anti")


def _merge_values(cells: pl.DataFrame, first_only: bool) -> pl.DataFrame:
    if cells["owner_key"].n_unique() == cells.height:
        return cells
    latest = cells.filter(pl.col("shown_at") == pl.col("shown_at").max().over("owner_key")).drop_nulls("value")
    if first_only:
        return latest.sort("place").unique("owner_key", keep="first")
    return latest.group_by("owner_key").agg(pl.col("value").unique().sort().str.join(SEVERAL))


def _batches(view: TableView, *columns: Any) -> Select[*tuple[Any, ...]]:
    return select(BatchRow.id.label("batch_id"), *columns).join_from(BatchRow, ImportRow).where(view.condition)


def _in_view(view: TableView) -> ColumnElement[bool]:
    return attributes.c.batch_id.in_(_batches(view))
