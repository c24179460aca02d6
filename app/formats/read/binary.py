"""Workbooks and Parquet, with every value turned into the text that a CSV export would hold."""

import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import fastexcel
import polars as pl

from app.errors import BadInput, TooLarge
from app.formats.read import grid
from app.formats.read.grid import Chunk, Grid
from app.formats.read.headings import count_known
from app.formats.read.options import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, Ambiguous, ReadOptions


def workbook_grid(path: Path, options: ReadOptions) -> Grid:
    _check_workbook_size(path)
    with _as_bad_input("an xlsx workbook"):
        name, cells = _sheet(fastexcel.read_excel(path.read_bytes()), options)
    grid.check_width(cells.width, options)

    def chunks(first_line: int, width: int) -> Iterator[Chunk]:
        step = grid.rows_per_batch(width)
        for start in range(first_line - 1, cells.height, step):
            frame = grid.numbered(cells.slice(start, step).select(_no_nul(pl.all())), start + 1, width)
            yield grid.tidied(frame, strip=True), min(1.0, (start + step) / cells.height)

    return Grid("xlsx", grid.head_of(next(chunks(1, cells.width))[0]), chunks, sheet=name)


def _check_workbook_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if sum(info.file_size for info in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise TooLarge(f"The workbook unpacks to more than {MAX_WORKBOOK_BYTES:,} bytes. Save the sheet as CSV.")
        for name in archive.namelist():
            if not name.startswith("xl/worksheets/"):
                continue
            with archive.open(name) as sheet:
                corner = re.search(r'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096).decode("latin-1"))
            if corner and _column_number(corner[1]) * int(corner[2]) > MAX_SHEET_CELLS:
                raise TooLarge(
                    f"A sheet reaches to cell {corner[1]}{corner[2]}, past the limit of {MAX_SHEET_CELLS:,} cells. "
                    "Delete its unused rows and columns, or save it as CSV."
                )


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _sheet(workbook: fastexcel.ExcelReader, options: ReadOptions) -> tuple[str, pl.DataFrame]:
    """Return the requested sheet, else the one named after the table, else the only one that holds such a table."""
    wanted = (options.sheet or options.table).casefold()
    names = [name for name in workbook.sheet_names if name.casefold() == wanted]
    if options.sheet and not names:
        raise Ambiguous(f"The workbook has no sheet {options.sheet!r}.", "sheet", workbook.sheet_names)
    candidates = names or workbook.sheet_names
    sheets = (workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in candidates)
    used = [sheet for sheet in sheets if sheet.height and (names or sheet.visible == "visible")]
    if not used:
        raise BadInput("The sheet is empty. Export it again.")
    if len(used) > 1:
        used = [sheet for sheet in used if _has_familiar_header(sheet.to_polars(), options)] or used
    if len(used) > 1:
        raise Ambiguous("The workbook has several sheets.", "sheet", [sheet.name for sheet in used])
    return used[0].name, used[0].to_polars()


def _has_familiar_header(cells: pl.DataFrame, options: ReadOptions) -> bool:
    return any(count_known(row, options) > 1 for row in cells.head(20).iter_rows())


def parquet_grid(path: Path, options: ReadOptions) -> Grid:
    with _as_bad_input("a Parquet file"):
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        schema = scan.collect_schema()
        height = scan.select(pl.len()).collect().item()
    grid.check_width(len(schema), options)
    text = [_no_nul(_as_text(pl.nth(at), dtype)).alias(str(at)) for at, dtype in enumerate(schema.dtypes())]

    def read(start: int, length: int) -> pl.DataFrame:
        with _as_bad_input("a Parquet file"):
            cells = scan.slice(start, length).collect().select(text)
        return grid.tidied(grid.numbered(cells, start + 1, cells.width), strip=False)

    def chunks(first_line: int, width: int) -> Iterator[Chunk]:
        step = grid.rows_per_batch(width)
        for start in range(first_line - 1, height, step):
            yield read(start, step), min(1.0, (start + step) / height)

    return Grid("parquet", grid.head_of(read(0, grid.HEAD_ROWS)) if height else [], chunks, names=schema.names())


def _as_text(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_float():
        return column.cast(pl.String).str.strip_suffix(".0")
    if isinstance(dtype, pl.Datetime):
        utc = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if dtype.time_zone else column
        return utc.cast(pl.Datetime("ms")).cast(pl.String).str.strip_suffix(".000") + "Z" * bool(dtype.time_zone)
    if isinstance(dtype, pl.List) and not dtype.inner.is_nested():
        return column.cast(pl.List(pl.String)).list.join("|")
    if dtype.is_nested():
        return column.map_batches(_as_json, return_dtype=pl.String)
    return column.dt.to_string() if isinstance(dtype, pl.Duration) else column.cast(pl.String)


def _as_json(values: pl.Series) -> pl.Series:
    return pl.Series([json.dumps(each, default=str) if each else None for each in values.to_list()], dtype=pl.String)


def _no_nul(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all("\0", "", literal=True)


@contextmanager
def _as_bad_input(form: str) -> Iterator[None]:
    try:
        yield
    except (fastexcel.FastExcelError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise BadInput(f"The file cannot be read as {form} ({cause}). Export it again, or as CSV.") from error
