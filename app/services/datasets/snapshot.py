"""One revision of a dataset, read for modelling: no suppressed customers, and no postage or fees."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from typing import cast

import numpy as np
import polars as pl
from pydantic import BaseModel

from app.engine.history import History, make_history
from app.engine.holdout import calendar_of
from app.engine.plan import UNKNOWN
from app.engine.types import Kind
from app.services.datasets import rows
from app.services.datasets.catalogue import find_non_merchandise, infer_attributes
from app.services.datasets.data_end import StrayDates, data_end
from app.services.datasets.ids import ID_ROWS, read_ids
from app.services.datasets.rows import SEVERAL, TableView
from app.services.datasets.vocabulary import Vocabulary
from app.storage.backend import Backend

RECEIPT_COLUMNS = ("order", "title", "price")
MILLISECONDS_A_DAY = 86_400_000


class NonMerchandise(BaseModel):
    item: str
    title: str | None
    reason: str


@dataclass(frozen=True)
class Snapshot:
    users: Vocabulary
    items: Vocabulary
    history: History
    non_merchandise: list[NonMerchandise]
    data_until: datetime | None
    strays: StrayDates | None


def load_snapshot(
    backend: Backend, view: TableView, merchandise: Collection[str] = (), backdated: bool = False
) -> Snapshot:
    """`merchandise` names items that stay in, whatever they look like.

    If `backdated`, customers' orders and last purchases are those from before the days that a back-test holds out.
    """
    users, items, lines = load_lines(backend, view)
    items = _with_inferred(items, lines)
    wanted = set(items.ids[items.find(merchandise)])
    left_out = [each for each in _non_merchandise(view.dataset.kind, items, lines) if each.item not in wanted]
    if left_out:
        kept = ~items.ids.is_in([each.item for each in left_out]).to_numpy()
        items, lines = items.filter(kept), _reindex(lines.filter(kept[lines["item_index"]]), "item_index", kept)
    data_until, strays = data_end(lines["timestamp"])
    history = history_of(view.dataset.kind, len(users), len(items), lines)
    if backdated and (calendar := calendar_of(history)):
        lines = lines.filter((pl.col("timestamp").dt.epoch("ms") < calendar.cut * MILLISECONDS_A_DAY).fill_null(True))
    today = data_end(lines["timestamp"])[0] if backdated else data_until
    return Snapshot(with_activity(users, lines, view.dataset.kind, today), items, history, left_out, data_until, strays)


def list_non_merchandise(backend: Backend, view: TableView) -> list[NonMerchandise]:
    _, items, lines = load_lines(backend, view)
    return _non_merchandise("purchases", _with_inferred(items, lines), lines)


def load_lines(
    backend: Backend, view: TableView, extras: Collection[str] = ()
) -> tuple[Vocabulary, Vocabulary, pl.DataFrame]:
    """The customers, the items, and lines with user_index, item_index, value, timestamp and any order, title and price.

    Any `extras` come as the struct `extra`.
    """
    with backend.db.read() as session:
        receipt = [name for name in view.extra_columns(session) if name in RECEIPT_COLUMNS]
    receipt = receipt if view.dataset.kind == "purchases" else []
    (users, listed_users), (items, listed_items) = (load_vocabulary(backend, view.of(table)) for table in ID_ROWS)
    slices = []
    for found in rows.read_interactions(backend.db, view, list(dict.fromkeys([*receipt, *extras]))):
        indexed = found.select(
            "value",
            "timestamp",
            *(pl.col("extra").struct.field(name).cast(pl.Categorical) for name in receipt),
            *(["extra"] if extras else []),
            user_index=users.indices_of_keys(found["customer_key"]),
            item_index=items.indices_of_keys(found["item_key"]),
        )
        slices.append(indexed.filter(pl.col("user_index") != UNKNOWN))
    lines = pl.concat(slices)
    # Ids that only an undone or replaced import had are not part of the dataset.
    listed_users[lines["user_index"].unique()] = listed_items[lines["item_index"].unique()] = True
    lines = _reindex(_reindex(lines, "user_index", listed_users), "item_index", listed_items)
    return users.filter(listed_users), items.filter(listed_items), lines


def history_of(kind: Kind, n_users: int, n_items: int, lines: pl.DataFrame) -> History:
    timed = kind == "purchases" and lines["timestamp"].null_count() < lines.height
    days = (lines["timestamp"].dt.epoch("ms") / MILLISECONDS_A_DAY).to_numpy() if timed else None
    users, items, values = (lines[name].to_numpy() for name in ("user_index", "item_index", "value"))
    return make_history(kind, n_users, n_items, users, items, values, days)


def load_vocabulary(backend: Backend, view: TableView) -> tuple[Vocabulary, np.ndarray]:
    """Every customer or item that is not suppressed, and whether the table of attributes lists it."""
    with backend.db.read() as session:
        ids = read_ids(session, ID_ROWS[view.table_name], view.dataset)
    if view.table_name == "users":
        ids = ids.filter((pl.col("suppressed_at") > view.revision).fill_null(True), pl.col("same_as").is_null())
    table = ids.select("key", "id", inferred=pl.lit(None, pl.String)).sort("id")
    attributes, listed = read_attributes_of(backend, view, table["key"])
    return Vocabulary(table, attributes), listed


def read_attributes_of(backend: Backend, view: TableView, keys: pl.Series) -> tuple[dict[str, pl.Series], np.ndarray]:
    """The attributes in the order of `keys`, and whether the table lists each."""
    lowest, highest = keys.min(), keys.max()
    owners, attributes = rows.read_attributes(backend.db, view, (cast(int, lowest or 0), cast(int, highest or 0)))
    listed = owners.to_frame("key").with_row_index()
    rows_of = keys.to_frame("key").join(listed, on="key", how="left", maintain_order="left")["index"]
    ordered = {name: values.gather(rows_of) for name, values in attributes.items()}
    return ordered, rows_of.is_not_null().to_numpy(writable=True)


def with_present_attributes(backend: Backend, view: TableView, items: Vocabulary) -> Vocabulary:
    """An edition's items as the table has them now. A title or price that it lacks stays the edition's."""
    attributes, _ = read_attributes_of(backend, view, items.table["key"])
    for name in items.attributes.keys() & {"title", "price"}:
        attributes[name] = attributes.get(name, items.attributes[name]).fill_null(items.attributes[name])
    return replace(items, attributes=attributes)


def _reindex(lines: pl.DataFrame, column: str, kept: np.ndarray) -> pl.DataFrame:
    if kept.all():
        return lines
    return lines.with_columns(pl.Series(column, np.cumsum(kept, dtype=np.int32) - 1).gather(lines[column]))


def _for_every_index(size: int, frame: pl.DataFrame, index: str) -> pl.DataFrame:
    everyone = pl.int_range(size, dtype=pl.Int32, eager=True).to_frame(index)
    return everyone.join(frame.cast({index: pl.Int32}), on=index, how="left", maintain_order="left")


def _with_inferred(items: Vocabulary, lines: pl.DataFrame) -> Vocabulary:
    """Fill in the titles and prices that the items table lacks from the receipts."""
    names = [name for name in ("title", "price") if name in lines.columns]
    if not names:
        return items
    guessed = _for_every_index(len(items), infer_attributes(lines), "item_index")
    attributes, marks = dict(items.attributes), []
    for name in names:
        given = attributes.get(name, guessed[name].clear(len(items)))
        attributes[name] = given.fill_null(guessed[name])
        marks.append(pl.when(given.is_null() & guessed[name].is_not_null()).then(pl.lit(name)))
    inferred = pl.concat_str(marks, separator=SEVERAL, ignore_nulls=True).replace("", None)
    return Vocabulary(items.table.with_columns(inferred=inferred), attributes)


def _non_merchandise(kind: Kind, items: Vocabulary, lines: pl.DataFrame) -> list[NonMerchandise]:
    if kind == "ratings" or lines.is_empty():
        return []
    found = find_non_merchandise(lines, items.ids, items.titles).iter_rows()
    return [NonMerchandise(item=items.ids[index], title=items.titles[index], reason=reason) for index, reason in found]


def with_activity(users: Vocabulary, lines: pl.DataFrame, kind: Kind, today: datetime | None) -> Vocabulary:
    """Derive the attributes that mailing rules most often need. Uploaded columns of the same names win."""
    timed = lines["timestamp"].null_count() < lines.height
    visit = "order" if "order" in lines.columns else "timestamp"
    if not timed and visit == "timestamp":
        return users
    made = lines.lazy().filter(pl.col("value") > 0) if kind == "purchases" else lines.lazy()
    # Lines with neither an order number nor a time count as one order.
    numbered = pl.struct("order", pl.when(pl.col("order").is_null()).then("timestamp"))
    key = numbered if visit == "order" else pl.col(visit)
    activity = made.group_by("user_index").agg(orders=key.n_unique(), last=pl.col("timestamp").max()).collect()
    derived = _for_every_index(len(users), activity, "user_index").select(
        orders=pl.col("orders").fill_null(0),
        last_purchase=pl.col("last").dt.date(),
        days_since_purchase=(pl.lit(today, pl.Datetime("ms")) - pl.col("last")).dt.total_days().clip(lower_bound=0),
    )
    return replace(users, attributes=derived.cast(pl.String).to_dict() | users.attributes)
