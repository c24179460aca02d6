"""Interactions that are posted as JSON. Each request is stored as a small import."""

import hashlib
import time
from collections.abc import Sequence

import polars as pl
from pydantic import BaseModel, Field
from sqlalchemy import select

from app.errors import BadInput
from app.formats.read.values import parse_timestamps
from app.services.common.fields import Id, Number, Strict
from app.services.common.rows import find, lock_dataset
from app.services.datasets.changes import Change
from app.services.datasets.datasets import VALUE_NAMES
from app.services.datasets.ids import assign_keys
from app.services.datasets.merging import LINE, POSTED, POSTED_WITH_KEY
from app.services.datasets.views import TableView
from app.storage.backend import Backend
from app.storage.tables import CustomerRow, DatasetRow, ImportRow, ItemRow

MAX_POSTED = 100_000


class BasketLine(Strict):
    item: Id = Field(examples=["85123A"])
    rating: Number | None = Field(None, description="On a ratings dataset.", examples=[None])
    quantity: Number | None = Field(None, description="On a purchases dataset: 1 if absent, negative for a return.")


class Interaction(BasketLine):
    user: Id = Field(examples=["17850"])
    timestamp: str | Number | None = Field(
        None, description="ISO 8601, or Unix seconds or milliseconds.", examples=["2026-03-14T09:30:00Z"]
    )
    order: Id | None = Field(None, description="The order's number.", examples=["A-1001"])
    price: Number | None = Field(None, description="Of one unit.", examples=[2.55])
    amount: Number | None = Field(None, description="The line's total.", examples=[None])


class PostResult(BaseModel):
    id: int = Field(description="The import that holds these rows; it can be undone.")
    received: int
    repeated: bool = Field(description="This Idempotency-Key was seen before, so nothing was stored again.")


def values_of(dataset: DatasetRow, lines: Sequence[BasketLine]) -> list[float]:
    """The ratings or quantities of posted lines, checked against the dataset's kind and scale."""
    wanted = VALUE_NAMES[dataset.kind]
    (other,) = set(VALUE_NAMES.values()) - {wanted}
    low, high = dataset.scale or (-float("inf"), float("inf"))
    values = []
    for number, line in enumerate(lines, 1):
        value = getattr(line, wanted)
        if getattr(line, other) is not None or (value is None and wanted == "rating"):
            raise BadInput(f"Entry {number}: dataset {dataset.name!r} holds {dataset.kind}, so send `{wanted}` only.")
        if value is not None and not low <= value <= high:
            raise BadInput(f"Entry {number}: the rating {value:g} is outside the scale, {low:g} to {high:g}.")
        values.append(1.0 if value is None else value)
    return values


def post_interactions(
    backend: Backend, name: str, posted: list[Interaction], idempotency_key: str | None
) -> PostResult:
    with backend.db.read() as session:
        dataset = find(session, DatasetRow, name)
    lines = pl.DataFrame(
        {
            "user": [line.user for line in posted],
            "item": [line.item for line in posted],
            "value": pl.Series(values_of(dataset, posted), dtype=pl.Float64),
            "timestamp": parse_timestamps([line.timestamp for line in posted], dataset.time_zone),
        }
    )
    given = {name: [getattr(line, name) for line in posted] for name in ("order", "price", "amount")}
    receipt = {name: values for name, values in given.items() if any(value is not None for value in values)}
    lines = lines.with_columns(pl.Series(name, values, LINE[name]) for name, values in receipt.items())
    key = idempotency_key and hashlib.sha256(idempotency_key.encode()).hexdigest()
    fingerprint = key and hashlib.sha256((key + lines.write_csv()).encode()).hexdigest()
    with backend.db.write() as session:
        dataset = lock_dataset(session, dataset.id)
        if key and (earlier := session.scalar(select(ImportRow).filter_by(dataset_id=dataset.id, idempotency_key=key))):
            if earlier.fingerprint != fingerprint:
                raise BadInput("This Idempotency-Key was already used with different rows.")
            return PostResult(id=earlier.id, received=lines.height, repeated=True)
        new = ImportRow(dataset_id=dataset.id, table_name="interactions", fingerprint=fingerprint, idempotency_key=key)
        new.row_count, new.extra_columns, new.created_at = lines.height, list(receipt), time.time()
        session.add(new)
        for column, model in (("user", CustomerRow), ("item", ItemRow)):
            ids = lines[column].unique()
            keys = assign_keys(session, model, dataset, ids.to_list())
            lines = lines.with_columns(pl.col(column).replace_strict(ids, keys))
        lines = lines.rename({"user": "customer_key", "item": "item_key"})
        change = Change(dataset, new, TableView.current(dataset).generation(session))
        change.write(session, change.append(session, lines.with_columns(post=POSTED_WITH_KEY if key else POSTED)))
        change.finish(session, dataset)
    return PostResult(id=new.id, received=lines.height, repeated=False)
