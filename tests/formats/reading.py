"""Reads a file's content whole, for the reader's tests."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import xlsxwriter

from app.formats.read.destination import Destination
from app.formats.read.options import RECEIPT_COLUMNS, ReadOptions
from app.formats.read.table import open_table


def read(content, kind=None, scale=None, shop=None, **options):
    with TemporaryDirectory() as folder:
        path = Path(folder) / "upload"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_table(path, ReadOptions(**options), Destination(kind, scale, **(shop or {}))) as table:
            rows = [row for batch in table.batches() for row in batch.to_dicts() if not row.get("cancelled")]
    assert table.tally.rows == len(rows) + sum(table.tally.skipped.values())
    assert table.share_read == 1
    return SimpleNamespace(
        rows=[tuple(row[name] for name in ("id", "user", "item", "value") if name in row) for row in rows],
        times=[row["timestamp"] for row in rows if "timestamp" in row],
        extras=[attributes(row) for row in rows],
        kind=table.kind,
        layout=table.layout,
        skipped=table.tally.skipped,
        examples=table.tally.examples,
    )


def attributes(row):
    found = {name: row.get(name) for name in RECEIPT_COLUMNS} | json.loads(row["extra"] or "{}")
    return {name: value for name, value in found.items() if value is not None}


def workbook(**sheets):
    with TemporaryDirectory() as folder:
        path = Path(folder) / "book.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy", "strings_to_formulas": False}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for at, row in enumerate(rows):
                    sheet.write_row(at, 0, row)
        return path.read_bytes()
