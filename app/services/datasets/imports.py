"""Take uploads, list imports, undo one, and remove those that no longer count."""

import shutil
import tempfile
import time
from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from typing import IO, Literal, get_args

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Select, exists, or_, select, true
from sqlalchemy.orm import Session, aliased

from app.errors import Conflict, NotFound
from app.formats.read.options import ReadOptions, TableName
from app.formats.read.report import Layout, Preview, Tally
from app.formats.read.table import preview
from app.services.common.folders import DAY, HOUR, Folder
from app.services.common.paging import Page, Paging
from app.services.common.rows import find, find_locked, lock_dataset, raise_revision
from app.services.datasets import rows
from app.services.datasets.data_end import StrayDates
from app.services.datasets.datasets import DatasetSettings, DatasetSummary
from app.services.datasets.ids import is_mentioned
from app.services.datasets.rows import TableView
from app.services.datasets.snapshot import NonMerchandise
from app.services.jobs import jobs, queue
from app.storage.backend import Backend
from app.storage.tables import DatasetRow, Document, ImportRow, JobRow

Mode = Literal["append", "replace"]
UNDO_SECONDS = 7 * DAY  # for which the rows of a replaced table are kept
HIDDEN_GRACE_SECONDS = 600  # an export that began before the change may still be reading the hidden rows


def _retriable_uploads() -> Select[str]:
    recent = or_(JobRow.finished_at.is_(None), JobRow.finished_at > time.time() - DAY)
    return select(JobRow.uid).where(JobRow.kind == "import", JobRow.state != "succeeded", recent)


UPLOADS = Folder("uploads", _retriable_uploads, grace_seconds=HOUR)


class ImportReport(Tally, validate_by_name=True):
    """The import job's result. rows = stored + replaced + the sum of skipped."""

    number: int = Field(alias="import")
    table: TableName
    layout: Layout
    stored: int
    replaced: int
    notes: list[str]
    case_twins: dict[str, list[list[str]]] = Field(description="Examples of ids that differ only in letter case.")
    stray_dates: StrayDates | None = Field(None, exclude_if=lambda value: value is None)
    non_merchandise: list[NonMerchandise] | None = Field(None, exclude_if=lambda value: value is None)


class Import(BaseModel, from_attributes=True):
    id: int
    table: TableName = Field(validation_alias="table_name")
    rows: int = Field(validation_alias="row_count")
    replaces: bool
    undoable_until: datetime | None = Field(description="If it replaced the table. An append can always be undone.")
    report: ImportReport | None = Field(description="As in its job's result; null for posted rows.")
    created_at: datetime

    @property
    def undoable(self) -> bool:
        return not self.replaces or bool(self.undoable_until and self.undoable_until.timestamp() > time.time())


def queue_import(backend: Backend, name: str, file: IO[bytes], options: ReadOptions, mode: Mode) -> jobs.Job:
    uid = queue.new_uid()
    with backend.db.read() as session:
        dataset = find(session, DatasetRow, name)
    backend.files.put(jobs.upload_path(uid), file)
    with backend.db.write() as session:
        lock_dataset(session, dataset.id)
        arguments = {"options": options.model_dump(exclude_defaults=True), "mode": mode}
        return jobs.Job.model_validate(queue.add(session, "import", dataset.id, name, arguments, uid))


def import_request(backend: Backend, uid: str) -> tuple[str, ReadOptions, Mode]:
    """The dataset, options and mode that an import job was given."""
    with backend.db.read() as session:
        job = jobs.find_job(session, uid)
    if job.kind != "import":
        raise NotFound(f"There is no import job {uid!r}.")
    return job.subject, ReadOptions(**job.arguments["options"]), job.arguments["mode"]


def preview_import(file: IO[bytes], options: ReadOptions, dataset: DatasetSummary | DatasetSettings | None) -> Preview:
    """How the file would be read into that dataset. Without one, the file's columns tell the kind."""
    with tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        copy.flush()
        return preview(Path(copy.name), options, dataset.kind if dataset else None, dataset.scale if dataset else None)


def _current(dataset: DatasetRow) -> Select[ImportRow]:
    return select(ImportRow).where(or_(*(TableView.current(dataset, table).condition for table in get_args(TableName))))


def list_imports(backend: Backend, name: str, paging: Paging) -> Page[Import]:
    with backend.db.read() as session:
        query = _current(find(session, DatasetRow, name)).order_by(ImportRow.shown_at.desc())
        return paging.of_query(session, query, Import.model_validate)


def undo_import(backend: Backend, name: str, number: int) -> None:
    with backend.db.write() as session:
        dataset = find_locked(session, DatasetRow, name)
        found = session.scalar(_current(dataset).filter_by(id=number))
        if found is None:
            raise NotFound(f"Dataset {name!r} has no import {number}, or it was undone or replaced.")
        if not Import.model_validate(found).undoable:
            raise Conflict("The rows that this import replaced are kept for a week, and are gone. Replace it instead.")
        found.hidden_at, found.idempotency_key = raise_revision(dataset), None
        found.sweep_after = time.time() + HIDDEN_GRACE_SECONDS


def prune_imports(backend: Backend, still_needed: ColumnElement[bool]) -> None:
    """Delete the rows of imports that were abandoned, undone, or replaced over a week ago."""
    now, later = time.time(), aliased(ImportRow)
    abandoned = ImportRow.shown_at.is_(None) & ~queue.is_held(ImportRow.token)
    replaced = exists().where(
        later.dataset_id == ImportRow.dataset_id,
        later.replaces == true(),
        later.table_name == ImportRow.table_name,
        later.shown_at > ImportRow.shown_at,
        later.hidden_at.is_(None),
        later.undoable_until < now - HIDDEN_GRACE_SECONDS,
    )
    being_read = exists().where(JobRow.dataset_id == ImportRow.dataset_id, queue.IS_RUNNING)
    unused = ((ImportRow.sweep_after < now) | replaced) & ~being_read & ~still_needed
    with backend.db.read() as session:
        dead = session.scalars(select(ImportRow.id).where(abandoned | unused).order_by(ImportRow.shown_at)).all()
    for number in dead:
        rows.remove(backend.db, number)


def require_no_import(session: Session, dataset: DatasetRow) -> None:
    if uid := queue.unfinished_import(session, dataset.id):
        raise Conflict(f"Import job {uid} may hold the customer's rows. Wait for it, or cancel it, then erase.")


def forget_customers(backend: Backend, session: Session, dataset: DatasetRow, ids: Collection[str]) -> None:
    """Delete the uploads that are kept for a retry, and take the ids out of the examples in reports."""

    def names_none(text: str) -> bool:
        return not any(is_mentioned(id, text) for id in ids)

    def without_ids(stored: Document) -> Document:
        report = ImportReport.model_validate(stored)
        report.case_twins["users"] = [twins for twins in report.case_twins["users"] if all(map(names_none, twins))]
        report.layout.notes = list(filter(names_none, report.layout.notes))
        return report.model_dump(mode="json", by_alias=True)

    uploads = backend.files.names(UPLOADS.name)
    for job in session.scalars(select(JobRow).filter_by(dataset_id=dataset.id, kind="import")).all():
        if job.uid in uploads:
            backend.files.delete(jobs.upload_path(job.uid))
        if job.state == "succeeded" and job.result:
            job.result = without_ids(job.result)
    reported = select(ImportRow).filter_by(dataset_id=dataset.id).where(ImportRow.report.is_not(None))
    for each in session.scalars(reported).all():
        each.report = each.report and without_ids(each.report)
