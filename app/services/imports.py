"""Take uploads and posted rows, list imports, and undo one."""

import hashlib
import secrets
import shutil
import tempfile
import time
from datetime import datetime
from pathlib import Path
from typing import IO, Any, Literal

import polars as pl
from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, insert, select, update

from app.errors import BadInput, Conflict, NotFound
from app.formats.read.options import ReadOptions, TableName
from app.formats.read.report import Preview
from app.formats.read.table import preview
from app.formats.read.values import parse_timestamps
from app.services import jobs
from app.services.datasets import VALUE_NAMES
from app.services.fields import Id, Number, Strict
from app.services.records import Page, Paging, find, find_locked, lock_dataset, page_of, raise_revision
from app.storage import jobs as queue
from app.storage import rows
from app.storage.backend import Backend
from app.storage.database import Record
from app.storage.names import number_all
from app.storage.tables import customers, datasets, imports, items

Mode = Literal["append", "replace"]
MAX_POSTED = 100_000
HIDDEN_GRACE_SECONDS = 600  # an export that began before the change may still be reading the hidden rows


class BasketLine(Strict):
    item: Id = Field(examples=["85123A"])
    rating: Number | None = Field(None, description="On a ratings dataset.", examples=[None])
    quantity: Number | None = Field(None, description="On a purchases dataset: 1 if absent, negative for a return.")


class Interaction(BasketLine):
    user: Id = Field(examples=["17850"])
    timestamp: str | Number | None = Field(
        None, description="ISO 8601, or Unix seconds or milliseconds.", examples=["2026-03-14T09:30:00Z"]
    )


class Receipt(BaseModel):
    id: int = Field(description="The import that holds these rows; it can be undone.")
    received: int
    repeated: bool = Field(description="This Idempotency-Key was seen before, so nothing was stored again.")


class Import(BaseModel):
    id: int
    table: TableName = Field(validation_alias="table_name")
    rows: int = Field(validation_alias="row_count")
    replaces: bool
    report: dict[str, Any] | None = Field(description="As in its job's result; null for posted rows.")
    created_at: datetime


def queue_import(backend: Backend, name: str, file: IO[bytes], options: ReadOptions, mode: Mode) -> jobs.Job:
    uid = jobs.new_uid()
    with backend.db.read() as connection:
        dataset = find(connection, datasets, name)
    backend.files.put(jobs.upload_key(uid), file)
    with backend.db.write() as connection:
        lock_dataset(connection, dataset.id)
        arguments = {"options": options.model_dump(exclude_defaults=True), "mode": mode}
        return jobs.show(queue.add(connection, "import", dataset.id, name, arguments, uid))


def preview_import(backend: Backend, name: str, file: IO[bytes], options: ReadOptions) -> Preview:
    with backend.db.read() as connection:
        dataset = find(connection, datasets, name)
    with tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        copy.flush()
        return preview(Path(copy.name), options, dataset.kind, dataset.scale)


def values_of(dataset: Record, lines: list[Any]) -> list[float]:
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


def post_interactions(backend: Backend, name: str, posted: list[Interaction], idempotency_key: str | None) -> Receipt:
    with backend.db.read() as connection:
        dataset = find(connection, datasets, name)
    lines = pl.DataFrame(
        {
            "user": [line.user for line in posted],
            "item": [line.item for line in posted],
            "value": pl.Series(values_of(dataset, posted), dtype=pl.Float64),
            "timestamp": parse_timestamps([line.timestamp for line in posted]),
        }
    )
    key = idempotency_key and hashlib.sha256(idempotency_key.encode()).hexdigest()
    # Two posts of the same untimed lines are two purchases, unless they carry the same key.
    fingerprint = hashlib.sha256(((key or secrets.token_hex()) + lines.write_csv()).encode()).hexdigest()
    with backend.db.write() as connection:
        lock_dataset(connection, dataset.id)
        same_key = select(imports).where(imports.c.dataset_id == dataset.id, imports.c.idempotency_key == key)
        if key and (earlier := connection.execute(same_key).first()):
            if earlier.fingerprint != fingerprint:
                raise BadInput("This Idempotency-Key was already used with different rows.")
            return Receipt(id=earlier.id, received=lines.height, repeated=True)
        described = {"fingerprint": fingerprint, "idempotency_key": key, "row_count": lines.height}
        number = begin_import(
            connection, dataset, "interactions", shown_at=raise_revision(connection, dataset.id), **described
        )
        for column, table in (("user", customers), ("item", items)):
            ids = lines[column].unique()
            lines = lines.with_columns(
                pl.col(column).replace_strict(ids, number_all(connection, table, dataset, ids.to_list()))
            )
        rows.append(connection, number, lines.rename({"user": "customer_id", "item": "item_id"}))
    return Receipt(id=number, received=lines.height, repeated=False)


def begin_import(connection: Connection, dataset: Record, table: TableName, **values: Any) -> int:
    new = insert(imports).values(dataset_id=dataset.id, table_name=table, created_at=time.time(), **values)
    return connection.execute(new.returning(imports.c.id)).scalar_one()


def hide(connection: Connection, which: ColumnElement[bool], revision: int) -> None:
    hidden = {"hidden_at": revision, "sweep_after": time.time() + HIDDEN_GRACE_SECONDS, "idempotency_key": None}
    connection.execute(update(imports).where(which).values(hidden))


def _current(dataset: Record) -> ColumnElement[bool]:
    return (imports.c.dataset_id == dataset.id) & imports.c.shown_at.is_not(None) & imports.c.hidden_at.is_(None)


def list_imports(backend: Backend, name: str, paging: Paging) -> Page[Import]:
    with backend.db.read() as connection:
        query = select(imports).where(_current(find(connection, datasets, name))).order_by(imports.c.shown_at.desc())
        return page_of(connection, query, paging, lambda row: Import.model_validate(dict(row._mapping)))


def undo_import(backend: Backend, name: str, number: int) -> None:
    with backend.db.write() as connection:
        dataset = find_locked(connection, datasets, name)
        found = connection.execute(select(imports).where(_current(dataset), imports.c.id == number)).first()
        if found is None:
            raise NotFound(f"Dataset {name!r} has no import {number}, or it was undone or replaced.")
        if found.replaces:
            raise Conflict("This import replaced the table, so it cannot be undone. Replace the table again instead.")
        hide(connection, imports.c.id == number, raise_revision(connection, dataset.id))
