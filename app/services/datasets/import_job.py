"""The import job: short transactions that nobody sees, then one that shows them all."""

import hashlib
import tempfile
from pathlib import Path
from typing import Any

import polars as pl
from sqlalchemy import Table as SqlTable
from sqlalchemy import update

from app.formats.read.options import ReadOptions
from app.formats.read.table import Table, open_table
from app.services.common.records import by_id
from app.services.datasets import rows
from app.services.datasets.data_end import stray_dates
from app.services.datasets.datasets import OWNERS, counts_of, survey
from app.services.datasets.ids import number_all, read_names
from app.services.datasets.imports import begin_import, show_import
from app.services.datasets.rows import View
from app.services.datasets.snapshot import list_non_merchandise
from app.services.jobs.context import Run
from app.services.jobs.jobs import upload_key
from app.storage.bulk import BATCH_ROWS
from app.storage.tables import customers, datasets, imports, items

MAX_EXAMPLES = 20


def run_import(run: Run) -> None:
    options = ReadOptions(**run.job.arguments["options"])
    replaces = run.job.arguments["mode"] == "replace"
    upload = Path(tempfile.gettempdir()) / "upload"
    run.backend.files.download(upload_key(run.job.uid), upload)
    with open_table(upload, options, run.dataset.kind, run.dataset.scale) as table:
        with run.write() as connection:
            number = begin_import(connection, run.dataset, options.table, token=run.job.token, replaces=replaces)
        written = _write(run, number, table, options)
    upload.unlink()
    run.progress(0.9, "checking")
    with run.backend.db.read() as connection:
        dataset = by_id(connection, datasets, run.dataset.id)
    view = View(dataset, dataset.revision, options.table, pending=number)
    before = 0 if replaces else counts_of(run.backend, dataset).interactions
    after, lines_by_day = survey(run.backend, view.of("interactions"))
    report = {"import": number, "table": options.table, "layout": table.layout.model_dump()}
    report |= _account(view, table, written, after.interactions - before)
    report |= _observations(run, view, written, lines_by_day)
    with run.write() as connection:
        revision = show_import(connection, view, replaces, report)
        if revision == dataset.revision + 1:  # nothing was posted while we counted
            connection.execute(update(datasets).where(datasets.c.id == dataset.id).values(counts=after.model_dump()))
        run.succeed(connection, report)


class _Numbering:
    """Turns ids into numbers, and asks the database only about those that the file has not had before."""

    def __init__(self, run: Run, table: SqlTable) -> None:
        self._run, self._table = run, table
        self._known = pl.DataFrame(schema={"name": pl.String, "number": pl.Int32})

    def __call__(self, ids: pl.Series) -> pl.Series:
        new = (
            ids.unique(maintain_order=True)
            .to_frame("name")
            .join(self._known, on="name", how="anti", maintain_order="left")
        )
        for some in new.iter_slices(10_000):
            with self._run.write() as connection:
                numbers = number_all(connection, self._table, self._run.dataset, some["name"].to_list())
            self._known.extend(some.with_columns(number=pl.Series(numbers, dtype=pl.Int32)))
        return ids.to_frame("name").join(self._known, on="name", how="left", maintain_order="left")["number"]

    def __len__(self) -> int:
        return self._known["number"].n_unique()


def _write(run: Run, number: int, table: Table, options: ReadOptions) -> dict[str, int]:
    """Store the file's rows. Returns how many there were, and how many distinct ids each id column had."""
    if options.table == "interactions":
        keys = {"user": ("customer_id", _Numbering(run, customers)), "item": ("item_id", _Numbering(run, items))}
    else:
        keys = {"id": ("owner_id", _Numbering(run, OWNERS[options.table]))}
    fingerprint, total = hashlib.sha256(), 0
    for batch in table.batches():
        if run.dataset.kind == "purchases":
            fingerprint.update(batch.write_csv(include_header=False).encode())
        numbered = batch.drop(keys).hstack(
            [numbering(batch[key]).alias(name) for key, (name, numbering) in keys.items()]
        )
        for piece in numbered.iter_slices(BATCH_ROWS):
            with run.write() as connection:
                rows.append(connection, number, piece)
        total += batch.height
        run.progress(0.9 * table.share_read, "importing")
    with run.write() as connection:
        described = {"row_count": total, "fingerprint": fingerprint.hexdigest(), "extra_columns": table.layout.extras}
        connection.execute(update(imports).where(imports.c.id == number).values(described))
    return {"rows": total} | {key: len(numbering) for key, (_, numbering) in keys.items()}


def _account(view: View, table: Table, written: dict[str, int], added: int) -> dict[str, Any]:
    """rows = stored + replaced + the sum of skipped."""
    skipped, replaced, stored = dict(table.tally.skipped), 0, written["rows"]
    if view.table_name == "interactions":
        stored, repeated = added, written["rows"] - added
        if view.dataset.kind == "ratings":
            replaced = repeated
        elif repeated:
            skipped["already imported"] = repeated
    return table.tally.model_dump() | {"stored": stored, "replaced": replaced, "skipped": skipped}


def _observations(run: Run, view: View, written: dict[str, int], lines_by_day: pl.DataFrame) -> dict[str, Any]:
    """What the admin should know, though it stops nothing."""
    notes = []
    if "id" in written and (repeats := written["rows"] - written["id"]):
        notes.append(f"{repeats:,} rows repeat an earlier row's id. All of an id's values are kept, parted by `|`.")
    with run.backend.db.read() as connection:
        twins = {name: _case_twins(read_names(connection, table, view.dataset.id)) for name, table in OWNERS.items()}
    if any(twins.values()):
        notes.append("Some ids differ only in letter case. They are kept apart; `case_twins` has examples.")
    found: dict[str, Any] = {"notes": notes, "case_twins": twins}
    if view.table_name == "interactions" and (strays := stray_dates(lines_by_day)):
        notes.append(strays.note)
        found["stray_dates"] = strays.model_dump(mode="json")
    if view.dataset.kind == "purchases" and view.table_name == "interactions":
        found["non_merchandise"] = list_non_merchandise(run.backend, view)
    return found


def _case_twins(names: pl.DataFrame) -> list[list[str]]:
    folded = pl.col("name").str.to_lowercase()
    twins = names.filter(folded.is_duplicated()).group_by(folded.alias("folded")).agg(pl.col("name").sort())
    return twins.sort("folded")["name"].head(MAX_EXAMPLES).to_list()
