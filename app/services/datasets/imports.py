"""Take uploads, and list imports."""

import shutil
import tempfile
import time
from collections.abc import Collection
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal, Self, get_args

from pydantic import BaseModel, Field, ValidationInfo, field_validator, model_validator
from sqlalchemy import Select, or_, select
from sqlalchemy.orm import Session

from app.errors import BadInput, Conflict, NotFound
from app.formats.read.destination import Destination
from app.formats.read.options import MAX_ID_LENGTH, ReadOptions, TableName
from app.formats.read.report import Layout, Preview, Tally
from app.formats.read.table import preview
from app.services.common.folders import DAY, HOUR, Folder
from app.services.common.paging import Page, Paging
from app.services.common.rows import find, lock_dataset
from app.services.datasets.data_end import StrayDates
from app.services.datasets.destination import destination_of
from app.services.datasets.ids import is_mentioned
from app.services.datasets.snapshot import NonMerchandise
from app.services.datasets.views import TableView
from app.services.datasets.zones import span_of, zone_of
from app.services.jobs import jobs, queue
from app.storage.backend import Backend
from app.storage.tables import DatasetRow, Document, ImportRow, JobRow

Mode = Literal["append", "replace"]
UNDO_SECONDS = 7 * DAY  # for which the rows of a replaced table are kept


def _retriable_uploads() -> Select[str]:
    recent = or_(JobRow.finished_at.is_(None), JobRow.finished_at > time.time() - DAY)
    return select(JobRow.uid).where(JobRow.kind == "import", JobRow.state != "succeeded", recent)


UPLOADS = Folder("uploads", _retriable_uploads, grace_seconds=HOUR)


class Days(BaseModel):
    """The days whose interactions a replacement takes out. Without them it takes out the whole table."""

    starts: date | None = Field(None, description="With `mode=replace`: the first day to replace.")
    ends: date | None = Field(None, description="The last day to replace.")

    @field_validator("starts", "ends", mode="before")
    @classmethod
    def _empty_is_no_day(cls, value: Any) -> Any:
        return value or None

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if (self.starts is None) != (self.ends is None) or (self.starts and self.ends and self.starts > self.ends):
            raise ValueError("give both `starts` and `ends`, the first not after the second")
        return self

    def milliseconds(self, dataset: DatasetRow) -> tuple[int, int] | None:
        return span_of(self.starts, self.ends, zone_of(dataset)) if self.starts and self.ends else None


class ImportReport(Tally, validate_by_name=True):
    """The import job's result. rows = stored + replaced + the sum of skipped."""

    number: int = Field(alias="import")
    table: TableName
    file: str | None = Field(None, description="The name that it was uploaded under.")
    layout: Layout
    stored: int
    replaced: int
    corrected: int = Field(0, description="Purchase lines that changed an earlier one. They count as `replaced`.")
    removed: int = Field(
        0, description="Earlier lines that went: of the replaced days, or of a shortened or cancelled order."
    )
    matched: int | None = Field(None, description="Of a table of items or users: how many of its ids the dataset had.")
    conflicting_prices: list[str] = Field(
        [], description="Items to which the file gives different prices: up to 1,000."
    )
    notes: list[str]
    case_twins: dict[str, list[list[str]]] = Field(description="Examples of ids that differ only in letter case.")
    stray_dates: StrayDates | None = Field(None, exclude_if=lambda value: value is None)
    non_merchandise: list[NonMerchandise] | None = Field(None, exclude_if=lambda value: value is None)


class Import(BaseModel, from_attributes=True):
    id: int
    table: TableName = Field(validation_alias="table_name")
    rows: int = Field(validation_alias="row_count")
    replaces: bool
    starts: datetime | None = Field(description="If it replaced only some days: when they begin.")
    ends: datetime | None
    undoable_until: datetime | None = Field(description="If it replaced the table. An append can always be undone.")
    report: ImportReport | None = Field(description="As in its job's result; null for posted rows.")
    created_at: datetime

    @field_validator("starts", "ends", mode="before")
    @classmethod
    def _in_the_zone(cls, value: Any, info: ValidationInfo) -> Any:
        return datetime.fromtimestamp(value / 1000, info.context or UTC) if isinstance(value, int) else value

    @property
    def undoable(self) -> bool:
        return not self.replaces or bool(self.undoable_until and self.undoable_until.timestamp() > time.time())


def queue_import(
    backend: Backend,
    name: str,
    file: IO[bytes],
    options: ReadOptions,
    mode: Mode,
    days: Days | None = None,
    file_name: str | None = None,
) -> jobs.Job:
    arguments: Document = {"options": options.model_dump(exclude_defaults=True), "mode": mode}
    if file_name:
        arguments["file"] = "".join(filter(str.isprintable, file_name))[-MAX_ID_LENGTH:]
    if days and days.starts:
        if mode != "replace" or options.table != "interactions":
            raise BadInput("`starts` and `ends` name the days of interactions that `mode=replace` replaces.")
        arguments["days"] = days.model_dump(mode="json")
    uid = queue.new_uid()
    with backend.db.read() as session:
        dataset = find(session, DatasetRow, name)
    backend.files.put(jobs.upload_path(uid), file)
    with backend.db.write() as session:
        lock_dataset(session, dataset.id)
        return jobs.Job.model_validate(queue.add(session, "import", dataset.id, name, arguments, uid))


def import_request(backend: Backend, uid: str) -> tuple[str, ReadOptions, Mode, Days]:
    """The dataset, options, mode and days that an import job was given."""
    with backend.db.read() as session:
        job = jobs.find_job(session, uid)
    if job.kind != "import":
        raise NotFound(f"There is no import job {uid!r}.")
    given = job.arguments
    return job.subject, ReadOptions(**given["options"]), given["mode"], Days(**given.get("days", {}))


def preview_import(
    backend: Backend,
    file: IO[bytes],
    options: ReadOptions,
    dataset: str | Destination,
    mode: Mode = "append",
) -> Preview:
    """How the file would be read into the dataset of that name, or into a new one. The columns can tell its kind."""
    if isinstance(dataset, str):
        with backend.db.read() as session:
            destination = destination_of(
                backend, find(session, DatasetRow, dataset), mode == "replace" and options.table != "offers"
            )
    else:
        destination = dataset
    with tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        copy.flush()
        return preview(Path(copy.name), options, destination)


def current_imports(dataset: DatasetRow) -> Select[ImportRow]:
    return select(ImportRow).where(or_(*(TableView.current(dataset, table).condition for table in get_args(TableName))))


def list_imports(backend: Backend, name: str, paging: Paging) -> Page[Import]:
    with backend.db.read() as session:
        dataset = find(session, DatasetRow, name)
        query = current_imports(dataset).order_by(ImportRow.shown_at.desc())
        return paging.of_query(session, query, partial(Import.model_validate, context=zone_of(dataset)))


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
        report.file = report.file if names_none(report.file or "") else None
        return report.model_dump(mode="json", by_alias=True)

    uploads = backend.files.names(UPLOADS.name)
    for job in session.scalars(select(JobRow).filter_by(dataset_id=dataset.id, kind="import")).all():
        if job.uid in uploads:
            backend.files.delete(jobs.upload_path(job.uid))
        if not names_none(job.arguments.get("file") or ""):
            job.arguments = job.arguments | {"file": None}
        if job.state == "succeeded" and job.result:
            job.result = without_ids(job.result)
    reported = select(ImportRow).filter_by(dataset_id=dataset.id).where(ImportRow.report.is_not(None))
    for each in session.scalars(reported).all():
        each.report = each.report and without_ids(each.report)
