"""The import job. It writes rows in short transactions that readers ignore, and then shows them all in one."""

import hashlib
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import polars as pl
from sqlalchemy import update
from sqlalchemy.orm import Session

from app.errors import BadInput
from app.formats.read.options import ReadOptions
from app.formats.read.table import Table, open_table
from app.services.common.rows import by_id, lock_dataset, raise_revision
from app.services.datasets import rows
from app.services.datasets.data_end import stray_dates
from app.services.datasets.datasets import counts_of, survey
from app.services.datasets.ids import ID_ROWS, assign_keys, read_ids
from app.services.datasets.imports import UNDO_SECONDS, ImportReport
from app.services.datasets.rows import TableView
from app.services.datasets.snapshot import list_non_merchandise
from app.services.jobs.context import JobContext
from app.services.jobs.jobs import upload_path
from app.storage.backend import Backend
from app.storage.bulk import BATCH_ROWS
from app.storage.tables import CustomerRow, DatasetRow, IdRow, ImportRow, ItemRow

MAX_EXAMPLES = 20


def run_import(context: JobContext) -> None:
    upload = upload_path(context.job.uid)
    try:
        _import(context, upload)
    except BadInput:  # a retry would fail alike
        context.backend.files.delete(upload)
        raise
    context.backend.files.delete(upload)


def _import(context: JobContext, upload: str) -> None:
    backend, options = context.backend, ReadOptions(**context.job.arguments["options"])
    new = ImportRow(dataset_id=context.dataset.id, table_name=options.table, token=context.token)
    new.replaces, new.created_at = context.job.arguments["mode"] == "replace", time.time()
    file = Path(tempfile.gettempdir()) / "upload"
    backend.files.download(upload, file)
    with open_table(file, options, context.dataset.kind, context.dataset.scale) as table:
        with context.write() as session:
            table.adopt_spellings(TableView.current(context.dataset, options.table).extra_columns(session))
            session.add(new)
        written = _write(context, new.id, table, options.table)
    file.unlink()
    context.progress(0.9, "checking")
    with backend.db.read() as session:
        dataset = by_id(session, DatasetRow, context.dataset.id)
    view = TableView(dataset, dataset.revision, options.table, pending=new.id)
    before = 0 if new.replaces else counts_of(backend, dataset).interactions
    after, lines_by_day = survey(backend, view.of("interactions"))
    report = _report(backend, view, table, written, after.interactions - before, lines_by_day)
    with context.write() as session:
        dataset = lock_dataset(session, dataset.id)
        _show(session, dataset, by_id(session, ImportRow, new.id), report)
        if dataset.revision == view.revision + 1:  # nothing was posted during the count
            dataset.counts = after.model_dump()
        context.succeed(session, report)


def _show(session: Session, dataset: DatasetRow, new: ImportRow, report: ImportReport) -> None:
    if new.replaces:
        new.undoable_until = time.time() + UNDO_SECONDS
        # Posted rows that this takes away may be sent again under their old keys.
        earlier = update(ImportRow).filter_by(dataset_id=dataset.id, table_name=new.table_name)
        session.execute(earlier.values(idempotency_key=None))
    new.shown_at, new.token, new.report = raise_revision(dataset), None, report.model_dump(mode="json", by_alias=True)


class _KeyAssigner:
    """Turns ids into keys. It asks the database only about ids that the file has not had before."""

    def __init__(self, context: JobContext, model: type[IdRow]) -> None:
        self._context, self._model = context, model
        self.known = pl.DataFrame(schema={"id": pl.String, "key": pl.Int32})

    def __call__(self, ids: pl.Series) -> pl.Series:
        distinct = ids.unique(maintain_order=True).to_frame("id")
        new = distinct.join(self.known, on="id", how="anti", maintain_order="left")
        for some in new.iter_slices(10_000):
            with self._context.write() as session:
                keys = assign_keys(session, self._model, self._context.dataset, some["id"].to_list())
            self.known.extend(some.with_columns(key=pl.Series(keys, dtype=pl.Int32)))
        return ids.to_frame("id").join(self.known, on="id", how="left", maintain_order="left")["key"]


class _Written(NamedTuple):
    rows: int
    repeated_ids: int  # in a table of attributes


def _write(context: JobContext, import_id: int, table: Table, table_name: str) -> _Written:
    if table_name == "interactions":
        columns = {"user": ("customer_key", CustomerRow), "item": ("item_key", ItemRow)}
    else:
        columns = {"id": ("owner_key", ID_ROWS[table_name])}
    assigners = {column: _KeyAssigner(context, model) for column, (_, model) in columns.items()}
    fingerprint, total = hashlib.sha256(), 0
    for batch in table.batches():
        if context.dataset.kind == "purchases":
            fingerprint.update(batch.write_csv(include_header=False).encode())
        keys = [assigners[column](batch[column]).alias(name) for column, (name, _) in columns.items()]
        for piece in batch.drop(columns).hstack(keys).iter_slices(BATCH_ROWS):
            with context.write() as session:
                rows.append(session, import_id, piece)
        total += batch.height
        context.progress(0.9 * table.share_read, "importing")
    with context.write() as session:
        row = by_id(session, ImportRow, import_id)
        row.row_count, row.fingerprint, row.extra_columns = total, fingerprint.hexdigest(), table.layout.extras
    return _Written(total, total - assigners["id"].known["key"].n_unique() if "id" in assigners else 0)


def _report(
    backend: Backend, view: TableView, table: Table, written: _Written, added: int, lines_by_day: pl.DataFrame
) -> ImportReport:
    with backend.db.read() as session:
        twins = {name: _case_twins(read_ids(session, model, view.dataset)) for name, model in ID_ROWS.items()}
    found = {"import": view.pending, "table": view.table_name, "layout": table.layout, "case_twins": twins}
    report = ImportReport(**table.tally.model_dump() | found, stored=written.rows, replaced=0, notes=[])
    if written.repeated_ids:
        repeats = f"{written.repeated_ids:,} rows repeat an earlier row's id."
        report.notes.append(f"{repeats} All of an id's values are kept, parted by `|`.")
    for name in (name for name, found in twins.items() if found and view.table_name in (name, "interactions")):
        report.notes.append(
            f"Some ids of {name} differ only in letter case. They are kept apart; `case_twins` has examples."
        )
    if view.table_name != "interactions":
        return report
    report.stored, report.stray_dates = added, stray_dates(lines_by_day)
    if report.stray_dates:
        report.notes.append(report.stray_dates.note)
    if view.dataset.kind == "ratings":
        report.replaced = written.rows - added
    else:
        report.skipped |= {"already imported": written.rows - added} if written.rows != added else {}
        report.non_merchandise = list_non_merchandise(backend, view)
    return report


def _case_twins(ids: pl.DataFrame) -> list[list[str]]:
    folded = pl.col("id").str.to_lowercase()
    ids = ids.filter(pl.col("same_as").is_null()) if "same_as" in ids.columns else ids
    twins = ids.filter(folded.is_duplicated()).group_by(folded.alias("folded")).agg(pl.col("id").sort())
    return twins.sort("folded")["id"].head(MAX_EXAMPLES).to_list()
