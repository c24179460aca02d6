"""Bring a database up to this release: its schema, and then the interactions that schema 0004 set aside.

Those are merged in a range of customers at a time. Each range is one transaction, so an upgrade that is cut short goes
on where it stopped, and the old table is dropped only at the end.
"""

import json
import logging
import math
from collections.abc import Sequence
from typing import Any

import polars as pl
from sqlalchemy import BigInteger, Column, Double, Integer, MetaData, Table, Text, delete, func, inspect, select, update
from sqlalchemy.orm import Session

from app import failpoints
from app.formats.read.options import MONEY, RECEIPT_COLUMNS
from app.formats.read.values import as_written, parse_numbers, without_currency
from app.services.common.rows import by_id
from app.services.datasets import tallies
from app.services.datasets.attributes import decoded
from app.services.datasets.changes import Change
from app.services.datasets.interactions import periods_of
from app.services.datasets.merging import POSTED, POSTED_WITH_KEY
from app.services.datasets.staging import fingerprint
from app.services.datasets.views import columns_of
from app.storage.bulk import is_among, read_frame, read_in_pages
from app.storage.database import UNMERGED, Database
from app.storage.tables import BatchRow, CustomerRow, DatasetRow, GenerationRow, ImportRow, interactions

OLD_COLUMNS: dict[str, Any] = {"batch_id": Integer, "customer_key": Integer, "line": Integer, "item_key": Integer}
OLD_COLUMNS |= {"value": Double, "timestamp": BigInteger, "extra": Text}
old = Table(UNMERGED, MetaData(), *(Column(name, kind) for name, kind in OLD_COLUMNS.items()))
log = logging.getLogger(__name__)


def upgrade(db: Database) -> None:
    db.migrate()
    with db.alone():
        with db.read() as session:
            if not inspect(session.connection()).has_table(UNMERGED):
                return
            generations = session.scalars(select(GenerationRow).order_by(GenerationRow.id)).all()
        for generation in generations:
            _merge_generation(db, generation)
        with db.write() as session:
            of_lines = select(ImportRow.id).filter_by(table_name="interactions")
            session.execute(delete(BatchRow).where(BatchRow.import_id.in_(of_lines)))
            old.drop(session.connection())
    db.drop_old_pages()


def _merge_generation(db: Database, generation: GenerationRow) -> None:
    with db.read() as session:
        dataset = by_id(session, DatasetRow, generation.dataset_id or 0)
        imports = _imports_of(session, dataset, generation)
        query = select(CustomerRow.key).filter_by(dataset_id=dataset.id)
        customers = read_in_pages(session, query, CustomerRow.key)
        batches = read_frame(session, select(BatchRow.id.label("batch_id"), BatchRow.import_id))
        done = session.scalar(select(func.max(tallies.keys(generation.id, "users").subquery().c.key))) or 0
        # Every line of a generation is written as the work of its first import, numbered on from the last step.
        written = session.scalar(select(func.max(interactions.c.line)).filter_by(generation_id=generation.id))
    if not imports:
        return
    sources = batches.join(_sources(imports), on="import_id")
    lines_each = math.ceil(sum(each.row_count for each in imports) / max(1, customers.height))
    change = Change(dataset, imports[0], generation, first_line=0 if written is None else written + 1)
    ranges = tallies.ranges_of(customers.filter(pl.col("key") > done).with_columns(lines=lines_each))
    for number, (first, last) in enumerate(ranges, 1):
        with db.write() as session:
            theirs = old.c.customer_key.between(max(first, done + 1), last)
            lines = read_frame(
                session, select(old).where(is_among(session, old.c.batch_id, sources["batch_id"].to_list()), theirs)
            )
            lines = _typed(lines.join(sources, on="batch_id").sort("batch_id", "line"), dataset)
            _note_written_out(session, lines)
            change.write(session, change.load(session, lines))
            change.tallies.save(session, generation.id)
            failpoints.reach("upgrade-step")
        log.info("Upgraded part %d of %d of dataset %r", number, len(ranges), dataset.name)
    with db.write() as session:
        merged = is_among(session, ImportRow.id, [each.id for each in imports])
        generation = by_id(session, GenerationRow, generation.id)
        generation.columns = columns_of(session, merged)
        session.execute(update(ImportRow).where(merged).values(periods=periods_of(generation)))


def _imports_of(session: Session, dataset: DatasetRow, generation: GenerationRow) -> Sequence[ImportRow]:
    """The imports that were not undone, from the generation's own up to the next one's."""
    starts = select(ImportRow.shown_at).join(GenerationRow).where(GenerationRow.dataset_id == dataset.id)
    first = session.scalar(starts.where(GenerationRow.id == generation.id)) or 0
    following = session.scalar(starts.where(GenerationRow.id > generation.id).order_by(GenerationRow.id).limit(1))
    query = select(ImportRow).filter_by(dataset_id=dataset.id, table_name="interactions", hidden_at=None)
    during = ImportRow.shown_at.between(first, (following or dataset.revision + 1) - 1)
    return session.scalars(query.where(during).order_by(ImportRow.shown_at)).all()


def _sources(imports: Sequence[ImportRow]) -> pl.DataFrame:
    def post(each: ImportRow) -> int | None:
        return None if each.report else POSTED_WITH_KEY if each.idempotency_key else POSTED

    rows = [
        (each.id, post(each), fingerprint(each.fingerprint) if each.report and each.fingerprint else None)
        for each in imports
    ]
    return pl.DataFrame(rows, {"import_id": pl.Int32, "post": pl.Int32, "fingerprint": pl.Int64}, orient="row")


def _typed(lines: pl.DataFrame, dataset: DatasetRow) -> pl.DataFrame:
    """Move the order, title, price and amount out of each line's attributes, as an import now stores them."""
    cells = lines.select(decoded(RECEIPT_COLUMNS)).to_series().struct.unnest().with_columns(lines["import_id"])
    for role in MONEY:
        text = cells[role]
        numbers = pl.repeat(None, len(text), dtype=pl.Float64, eager=True).alias(role)
        for theirs in cells.with_row_index().drop_nulls(role).partition_by("import_id"):  # each has its decimal mark
            numbers.scatter(theirs["index"], parse_numbers(theirs[role]))
        has_more = numbers.is_null() | (without_currency(text) != text)
        cells = cells.with_columns(numbers, pl.when(has_more).then(text).alias(as_written(role)))
    written_out = [as_written(role) for role in MONEY]
    others = [
        _without_receipt(extra, written_out, more)
        for extra, *more in zip(lines["extra"], *cells[written_out], strict=True)
    ]
    anonymous = pl.col("timestamp").is_null() & pl.col("order").is_null() & (dataset.kind == "purchases")
    lines = lines.with_columns(*cells.drop("import_id"), extra=pl.Series(others, dtype=pl.String))
    return lines.with_columns(fingerprint=pl.when(anonymous).then("fingerprint"))


def _without_receipt(extra: str | None, names: list[str], written_out: list[str | None]) -> str | None:
    if extra is None:
        return None
    kept = {name: text for name, text in json.loads(extra).items() if name not in RECEIPT_COLUMNS}
    kept |= {name: text for name, text in zip(names, written_out, strict=True) if text}
    return json.dumps(kept, ensure_ascii=False, separators=(",", ":")) if any(kept.values()) else None


def _note_written_out(session: Session, lines: pl.DataFrame) -> None:
    for name in map(as_written, MONEY):
        for number in lines.drop_nulls(name)["import_id"].unique():
            row = by_id(session, ImportRow, number)
            row.extra_columns = list(dict.fromkeys([*row.extra_columns, name]))
