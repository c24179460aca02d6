"""Take uploads and posted rows, list imports, and undo one."""

import hashlib
import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from typing import IO, Any, Literal, get_args

import polars as pl
from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, exists, insert, or_, select, true, update

from app.errors import BadInput, Conflict, NotFound
from app.formats.read.options import ReadOptions, TableName
from app.formats.read.report import Preview
from app.formats.read.table import preview
from app.formats.read.values import parse_timestamps
from app.services.common.fields import Id, Number, Strict
from app.services.common.records import Page, Paging, find, find_locked, lock_dataset, page_of, raise_revision, rewrite
from app.services.datasets import rows
from app.services.datasets.datasets import VALUE_NAMES
from app.services.datasets.ids import number_all
from app.services.jobs import jobs, queue
from app.storage.backend import Backend
from app.storage.database import Record
from app.storage.tables import campaigns, customers, datasets, editions, imports, items
from app.storage.tables import jobs as job_rows

Mode = Literal["append", "replace"]
MAX_POSTED = 100_000
UNDO_SECONDS = 7 * 86_400  # for which the rows of a replaced table are kept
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
    undoable_until: datetime | None = Field(description="If it replaced the table. An append can always be undone.")
    report: dict[str, Any] | None = Field(description="As in its job's result; null for posted rows.")
    created_at: datetime

    @property
    def undoable(self) -> bool:
        return not self.replaces or bool(self.undoable_until and self.undoable_until.timestamp() > time.time())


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


def show_import(connection: Connection, view: rows.View, replaces: bool, report: dict[str, Any]) -> int:
    """Make the view's pending import count. Returns the new revision."""
    revision = raise_revision(connection, view.dataset.id)
    if replaces:  # so that posted rows which this takes away can be sent again
        earlier = (imports.c.dataset_id == view.dataset.id) & (imports.c.table_name == view.table_name)
        connection.execute(update(imports).where(earlier).values(idempotency_key=None))
    until = time.time() + UNDO_SECONDS if replaces else None
    shown = update(imports).values(shown_at=revision, token=None, report=report, undoable_until=until)
    connection.execute(shown.where(imports.c.id == view.pending))
    return revision


def _current(dataset: Record) -> ColumnElement[bool]:
    return or_(*(rows.View(dataset, dataset.revision, table).condition for table in get_args(TableName)))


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
        if not Import.model_validate(dict(found._mapping)).undoable:
            raise Conflict("The rows that this import replaced are kept for a week, and are gone. Replace it instead.")
        hidden = update(imports).values(
            hidden_at=raise_revision(connection, dataset.id),
            sweep_after=time.time() + HIDDEN_GRACE_SECONDS,
            idempotency_key=None,
        )
        connection.execute(hidden.where(imports.c.id == number))


def sweep_imports(backend: Backend) -> None:
    """Delete the rows of imports that were abandoned, undone, or replaced over a week ago."""
    now, later = time.time(), imports.alias()
    abandoned = imports.c.shown_at.is_(None) & ~queue.is_held(imports.c.token)
    replaced = exists().where(
        later.c.dataset_id == imports.c.dataset_id,
        later.c.replaces == true(),
        later.c.table_name == imports.c.table_name,
        later.c.shown_at > imports.c.shown_at,
        later.c.hidden_at.is_(None),
        later.c.undoable_until < now - HIDDEN_GRACE_SECONDS,
    )
    being_read = exists().where(job_rows.c.dataset_id == imports.c.dataset_id, job_rows.c.state == "running")
    has_locked_addresses = exists().where(
        editions.c.campaign_id == campaigns.c.id,
        rows.shown_in(campaigns.c.dataset_id, "users", editions.c.locked_at),
    )
    unused = ((imports.c.sweep_after < now) | replaced) & ~being_read & ~has_locked_addresses
    with backend.db.read() as connection:
        dead = connection.scalars(select(imports.c.id).where(abandoned | unused).order_by(imports.c.shown_at)).all()
    for number in dead:
        rows.remove(backend.db, number)


def _import_jobs(dataset: Record) -> ColumnElement[bool]:
    return (job_rows.c.dataset_id == dataset.id) & (job_rows.c.kind == "import")


def unfinished_import(connection: Connection, dataset: Record) -> str | None:
    """Its job's id."""
    return connection.scalar(
        select(job_rows.c.uid).where(_import_jobs(dataset), job_rows.c.state.in_(queue.UNFINISHED))
    )


def drop_uploads(backend: Backend, connection: Connection, dataset: Record) -> None:
    """Delete the files that are kept for a retry."""
    kept = select(job_rows.c.uid).where(_import_jobs(dataset), job_rows.c.uid.in_(backend.files.names("uploads")))
    for uid in connection.scalars(kept).all():
        backend.files.delete(jobs.upload_key(uid))


def forget_in_reports(connection: Connection, dataset: Record, users: Collection[str]) -> None:
    """A report can give a customer's id as an example, in a note or among `case_twins`."""

    def mentions(note: str) -> bool:
        return any(re.search(rf"(?<!\w){re.escape(user)}(?!\w)", note) for user in users)

    def without(report: dict[str, Any]) -> dict[str, Any]:
        if "layout" not in report:
            return report
        twins = [ids for ids in report["case_twins"]["users"] if not any(map(mentions, ids))]
        notes = [note for note in report["layout"]["notes"] if not mentions(note)]
        return report | {
            "case_twins": report["case_twins"] | {"users": twins},
            "layout": report["layout"] | {"notes": notes},
        }

    rewrite(connection, imports.c.report, imports.c.dataset_id == dataset.id, without)
    rewrite(connection, job_rows.c.result, _import_jobs(dataset), without)
