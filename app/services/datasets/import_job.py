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
from app.services.common.rows import by_id, lock_dataset, raise_revision, refresh_editions
from app.services.datasets import attributes, tallies
from app.services.datasets.catalogue import Sales
from app.services.datasets.changes import Change, Edit
from app.services.datasets.data_end import stray_dates
from app.services.datasets.datasets import local_time_imports
from app.services.datasets.destination import destination_of
from app.services.datasets.ids import ID_ROWS, OWNERS
from app.services.datasets.imports import UNDO_SECONDS, Days, ImportReport
from app.services.datasets.prices import settled
from app.services.datasets.snapshot import list_non_merchandise
from app.services.datasets.staging import KeyAssigner, StagedLines
from app.services.datasets.steps import replay_days, write_edit
from app.services.datasets.views import BUYERS, TableView
from app.services.datasets.vocabulary import read_attributes_of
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
    replaces = context.job.arguments["mode"] == "replace"
    destination = destination_of(
        context.backend, dataset, replaces and options.table != "offers" and not context.job.arguments.get("days")
    )
    with open_table(file, options, destination) as table:
        with context.backend.db.read() as session:
            table.adopt_spellings(TableView.current(dataset, options.table).extra_columns(session))
        new = ImportRow(dataset_id=dataset.id, table_name=options.table, token=context.token, created_at=time.time())
        new.replaces = replaces
        (_import_lines if options.table == "interactions" else _import_attributes)(context, table, new)


def _import_attributes(context: JobContext, table: Table, new: ImportRow) -> None:
    owners, total = KeyAssigner(context, ID_ROWS[OWNERS[new.table_name]]), 0
    with context.write() as session:
        session.add(new)
    for batch in table.batches():
        _write_attributes(context, new, batch.select("extra", owner_key=owners(batch["id"])))
        total += batch.height
        context.progress(0.9 * table.share_read, "importing")
    report = _report(context, table, new, {OWNERS[new.table_name]: owners}, stored=total)
    report.matched = table.match.matched
    if new.table_name != "offers" and (repeats := total - owners.keys.n_unique()):
        report.notes.insert(
            0,
            f"{repeats:,} rows repeat an earlier row's id. The first title and picture count, "
            "and all of an id's other values are kept, parted by `|`.",
        )
    with context.write() as session:
        row = by_id(session, ImportRow, new.id)
        row.row_count, row.extra_columns = total, table.layout.extras
    if new.table_name == "items" and "price" in table.layout.extras:
        _name_conflicting_prices(context, new, owners, report)
    with context.write() as session:
        row, dataset = by_id(session, ImportRow, new.id), lock_dataset(session, context.dataset.id)
        row.shown_at, row.token = raise_revision(dataset), None
        refresh_editions(session, dataset)
        _succeed(context, session, row, report)


def _write_attributes(context: JobContext, new: ImportRow, rows: pl.DataFrame) -> None:
    for piece in rows.iter_slices(BATCH_ROWS):
        with context.write() as session:
            attributes.append(session, new.id, piece)


def _name_conflicting_prices(context: JobContext, new: ImportRow, owners: KeyAssigner, report: ImportReport) -> None:
    view = TableView(context.dataset, context.revision, "items", pending=new.id)
    prices = read_attributes_of(context.backend, view, owners.keys, ["price"])["price"]
    if len(ids := owners.table["id"].filter(prices.is_not_null() & settled(prices).is_null()).sort()):
        report.conflicting_prices = ids.head(1000).to_list()
        report.notes.append(
            f"Items with two different prices have none until a file gives them one: "
            f"{len(ids):,}, such as {', '.join(ids[:5])}."
        )


def _write_buyers(context: JobContext, new: ImportRow, lines: StagedLines) -> ImportRow | None:
    """What the orders say about their customers, as an import that is still to be shown."""
    rows, names = lines.buyers.table()
    with context.backend.db.read() as session:
        if not (names or (new.replaces and TableView.current(context.dataset, BUYERS).extra_columns(session))):
            return None
    buyers = ImportRow(dataset_id=new.dataset_id, table_name=BUYERS, token=context.token, created_at=new.created_at)
    buyers.replaces, buyers.row_count, buyers.extra_columns = new.replaces, rows.height, names
    with context.write() as session:
        session.add(buyers)
    _write_attributes(context, buyers, rows)
    return buyers


def _import_lines(context: JobContext, table: Table, new: ImportRow) -> None:
    lines, days = StagedLines(context, table), Days(**context.job.arguments.get("days", {}))
    new.row_count, new.extra_columns = lines.count - lines.cancelled, table.layout.extras
    if during := days.milliseconds(context.dataset):
        outside = lines.count_outside(during)
        if outside == lines.count:
            raise BadInput(f"No line of the file is dated from {days.starts} to {days.ends}, so nothing was replaced.")
        new.replaces, (new.starts, new.ends) = False, during
    change = _begin(context, new)
    if during:
        replay_days(context, change, during)
    sales, buyers = _merge(context, change, lines), _write_buyers(context, new, lines)
    if lines.count > 4 * tallies.SLICE_LINES:
        context.backend.db.analyse(interactions, CustomerRow.__table__)
    report = _report(context, table, new, lines.assigners, stored=change.added)
    if context.dataset.kind == "ratings":
        report.replaced = lines.count - change.added
    else:
        _account_for_purchases(report, new.row_count, change)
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
        if buyers:
            shown = by_id(session, ImportRow, buyers.id)
            shown.shown_at, shown.token = dataset.revision, None
            shown.undoable_until = time.time() + UNDO_SECONDS if shown.replaces else None
            refresh_editions(session, dataset)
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
                    sales.add_lines(some.filter(pl.col("cancelled").is_null()) if "cancelled" in some else some)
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
    if change.outdated:
        report.skipped["cancelled in an earlier import"] = change.outdated
        report.notes.append(
            f"Lines of orders that an earlier import showed as cancelled, and that stay so: {change.outdated:,}."
        )
    if repeated := lines - change.added - change.corrected - change.outdated:
        report.skipped["already imported"] = repeated


def _succeed(context: JobContext, session: Session, new: ImportRow, report: ImportReport) -> None:
    dataset = lock_dataset(session, context.dataset.id)
    if report.layout.currency and not dataset.currency:
        dataset.currency = report.layout.currency
        report.notes.append(f"The dataset's currency is now {dataset.currency}, as in this file.")
        refresh_editions(session, dataset)
    zone = None if dataset.time_zone or report.layout.local_times else report.layout.time_zone
    if zone and not local_time_imports(session, dataset):
        dataset.time_zone = zone
        report.notes.append(f"The dataset's time zone is now {dataset.time_zone}, as in this file.")
        refresh_editions(session, dataset)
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
    found["file"] = context.job.arguments.get("file")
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
