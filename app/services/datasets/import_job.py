"""The import job. It writes rows in short transactions that readers ignore, and then shows them all in one."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from app.errors import BadInput
from app.formats.read.options import ReadOptions
from app.formats.read.table import Table, open_table
from app.services.common.rows import by_id, lock_dataset, raise_revision
from app.services.datasets import attributes, tallies
from app.services.datasets.catalogue import Sales
from app.services.datasets.changes import Change, Edit
from app.services.datasets.data_end import stray_dates
from app.services.datasets.ids import ID_ROWS
from app.services.datasets.imports import UNDO_SECONDS, Days, ImportReport
from app.services.datasets.snapshot import list_non_merchandise
from app.services.datasets.staging import KeyAssigner, StagedLines
from app.services.datasets.steps import replay_days, write_edit
from app.services.datasets.views import TableView
from app.services.jobs.context import JobContext
from app.services.jobs.jobs import upload_path
from app.storage.bulk import BATCH_ROWS, in_background, read_frame
from app.storage.tables import CustomerRow, GenerationRow, ImportRow, interactions

MAX_EXAMPLES, MAX_LOOKED_UP = 20, 10_000


def run_import(context: JobContext) -> None:
    upload = upload_path(context.job.uid)
    try:
        _import(context, upload)
    except BadInput:  # a retry would fail alike
        context.backend.files.delete(upload)
        raise
    context.backend.files.delete(upload)


def _import(context: JobContext, upload: str) -> None:
    options, dataset = ReadOptions(**context.job.arguments["options"]), context.dataset
    file = Path(tempfile.gettempdir()) / "upload"
    context.backend.files.download(upload, file)
    with open_table(file, options, dataset.kind, dataset.scale) as table:
        with context.backend.db.read() as session:
            table.adopt_spellings(TableView.current(dataset, options.table).extra_columns(session))
        new = ImportRow(dataset_id=dataset.id, table_name=options.table, token=context.token, created_at=time.time())
        new.replaces = context.job.arguments["mode"] == "replace"
        (_import_lines if options.table == "interactions" else _import_attributes)(context, table, new)


def _import_attributes(context: JobContext, table: Table, new: ImportRow) -> None:
    owners, total = KeyAssigner(context, ID_ROWS[new.table_name]), 0
    with context.write() as session:
        session.add(new)
    for batch in table.batches():
        for piece in batch.select("extra", owner_key=owners(batch["id"])).iter_slices(BATCH_ROWS):
            with context.write() as session:
                attributes.append(session, new.id, piece)
        total += batch.height
        context.progress(0.9 * table.share_read, "importing")
    report = _report(context, table, new, {new.table_name: owners}, stored=total)
    if repeats := total - owners.keys.n_unique():
        report.notes.insert(
            0, f"{repeats:,} rows repeat an earlier row's id. All of an id's values are kept, parted by `|`."
        )
    with context.write() as session:
        row = by_id(session, ImportRow, new.id)
        row.row_count, row.extra_columns = total, table.layout.extras
        row.shown_at, row.token = raise_revision(lock_dataset(session, context.dataset.id)), None
        _succeed(context, session, row, report)


def _import_lines(context: JobContext, table: Table, new: ImportRow) -> None:
    lines, days = StagedLines(context, table), Days(**context.job.arguments.get("days", {}))
    new.row_count, new.extra_columns = lines.count, table.layout.extras
    if during := days.milliseconds:
        outside = lines.count_outside(during)
        if outside == lines.count:
            raise BadInput(f"No line of the file is dated from {days.starts} to {days.ends}, so nothing was replaced.")
        new.replaces, (new.starts, new.ends) = False, during
    change = _begin(context, new)
    if during:
        replay_days(context, change, during)
    sales = _merge(context, change, lines)
    if lines.count > 4 * tallies.SLICE_LINES:
        context.backend.db.analyse(interactions, CustomerRow.__table__)
    report = _report(context, table, new, lines.assigners, stored=change.added)
    if context.dataset.kind == "ratings":
        report.replaced = lines.count - change.added
    else:
        _account_for_purchases(report, lines.count, change)
        report.non_merchandise = list_non_merchandise(
            context.backend, TableView.current(context.dataset), lines.assigners["items"].table, sales
        )
    if removed := change.added - change.growth:
        report.removed = removed
        report.notes.append(f"Earlier lines that were taken out: {removed:,}.")
    if during and outside:
        report.notes.append(f"Lines that are not dated within the replaced days were appended: {outside:,}.")
    with context.write() as session:
        dataset = lock_dataset(session, context.dataset.id)
        if not new.replaces:
            change.catch_up(session, change.generation)
        change.finish(session, dataset)
        if strays := stray_dates(tallies.lines_by_day(session, change.generation.id)):
            report.stray_dates = strays
            report.notes.append(strays.note)
        _succeed(context, session, by_id(session, ImportRow, new.id), report)


def _begin(context: JobContext, new: ImportRow) -> Change:
    with context.write() as session:
        dataset = lock_dataset(session, context.dataset.id)
        session.add(new)
        session.flush()
        if new.replaces:
            session.add(generation := GenerationRow(dataset_id=dataset.id, import_id=new.id, periods={}))
            session.flush()
        return Change(dataset, new, generation if new.replaces else TableView.current(dataset).generation(session))


def _merge(context: JobContext, change: Change, lines: StagedLines) -> Sales:
    """One range of customers is merged while the one before is written."""
    sales, done = Sales(), 0

    def edits() -> Iterator[tuple[Edit, int]]:
        with context.backend.db.read() as session:
            for some in lines.by_customer():
                if context.dataset.kind == "purchases":
                    sales.add_lines(some)
                yield change.append(session, some), some.height

    for edit, count in in_background(edits()):
        write_edit(context, change, edit)
        done += count
        context.progress(0.4 + 0.55 * done / lines.count, "importing")
    return sales


def _account_for_purchases(report: ImportReport, lines: int, change: Change) -> None:
    report.replaced = report.corrected = change.corrected
    if change.corrected:
        report.notes.append(f"Lines that correct an earlier quantity, price or amount: {change.corrected:,}.")
    if repeated := lines - change.added - change.corrected:
        report.skipped["already imported"] = repeated


def _succeed(context: JobContext, session: Session, new: ImportRow, report: ImportReport) -> None:
    if new.replaces:
        new.undoable_until = time.time() + UNDO_SECONDS
        # Posted rows that this takes away may be sent again under their old keys.
        earlier = update(ImportRow).filter_by(dataset_id=new.dataset_id, table_name=new.table_name)
        session.execute(earlier.where(ImportRow.idempotency_key.is_not(None)).values(idempotency_key=None))
    new.report = report.model_dump(mode="json", by_alias=True)
    context.succeed(session, report)


def _report(
    context: JobContext, table: Table, new: ImportRow, assigners: dict[str, KeyAssigner], stored: int
) -> ImportReport:
    twins = {name: _case_twins(context, assigners[name]) if name in assigners else [] for name in ID_ROWS}
    notes = [
        f"Some ids of {name} differ only in letter case. They are kept apart; `case_twins` has examples."
        for name, found in twins.items()
        if found
    ]
    found = {"import": new.id, "table": new.table_name, "layout": table.layout, "case_twins": twins}
    return ImportReport(**table.tally.model_dump() | found, stored=stored, replaced=0, notes=notes)


def _case_twins(context: JobContext, assigner: KeyAssigner) -> list[list[str]]:
    """Examples among the file's ids, and between its first ids and those already stored."""
    folded, model = pl.col("id").str.to_lowercase(), assigner.model
    ids = assigner.table.filter(folded != pl.col("id").str.to_uppercase())
    if ids.is_empty():
        return []
    query = select(model.key, model.id).filter_by(dataset_id=context.dataset.id)
    query = query.filter_by(same_as=None) if model is CustomerRow else query
    wanted = ids.head(MAX_LOOKED_UP).select(folded).to_series().to_list()
    with context.backend.db.read() as session:
        stored = read_frame(session, query.where(func.lower(model.id).in_(wanted)))
    ids = pl.concat([stored, ids]).unique("key", keep="first")
    twins = ids.filter(folded.is_duplicated()).group_by(folded.alias("folded")).agg(pl.col("id").sort())
    return twins.sort("folded")["id"].head(MAX_EXAMPLES).to_list()
