"""Reads a file's content whole, for the reader's tests."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import xlsxwriter

from app.formats.read.options import ReadOptions
from app.formats.read.table import open_table


def read(content, kind=None, scale=None, **options):
    with TemporaryDirectory() as folder:
        path = Path(folder) / "upload"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_table(path, ReadOptions(**options), kind, scale) as table:
            rows = [row for batch in table.batches() for row in batch.rows()]
    assert table.tally.rows == len(rows) + sum(table.tally.skipped.values())
    assert table.share_read == 1
    return SimpleNamespace(
        rows=[row[:-1][:3] for row in rows],
        times=[row[3] for row in rows if len(row) == 5],
        extras=[{name: text for name, text in json.loads(row[-1] or "{}").items() if text} for row in rows],
        kind=table.kind,
        layout=table.layout,
        skipped=table.tally.skipped,
        examples=table.tally.examples,
    )


def workbook(**sheets):
    with TemporaryDirectory() as folder:
        path = Path(folder) / "book.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy", "strings_to_formulas": False}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for at, row in enumerate(rows):
                    sheet.write_row(at, 0, row)
        return path.read_bytes()
