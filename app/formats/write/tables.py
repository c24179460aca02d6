"""Write tables as CSV that is safe to open in a spreadsheet, and as Parquet."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import IO

import polars as pl

CSV_ROWS = 50_000
FORMULA_START = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"
PLAIN_NUMBER = r"^[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?$"


def beside(fixed: pl.DataFrame, attributes: Mapping[str, pl.Series], *, reserved: Iterable[str] = ()) -> pl.DataFrame:
    """Add attribute columns. One that is named like a fixed column gets a prefix."""
    taken = {*fixed.columns, *reserved}
    columns = []
    for name, values in attributes.items():
        while name in taken:
            name = f"attribute_{name}"
        taken.add(name)
        columns.append(values.alias(name))
    return fixed.hstack(columns)


def as_text(cells: pl.Series, guard: str = "'") -> pl.Series:
    """Put `guard` before whatever a spreadsheet would run as a formula."""
    risky = cells.str.contains(FORMULA_START) & ~cells.str.contains(PLAIN_NUMBER)
    return cells.zip_with(~risky.fill_null(False), guard + cells) if risky.any() else cells


def csv_chunks(table: pl.DataFrame, more: Iterable[pl.DataFrame] = ()) -> Iterator[bytes]:
    """Yield the table as CSV, followed by the `more` frames, which have the same columns."""
    header = pl.DataFrame([as_text(pl.Series(table.columns)).to_list()], orient="row")
    yield header.write_csv(include_header=False).encode()
    for rows in chain(table.iter_slices(CSV_ROWS), more):
        safe = pl.DataFrame([as_text(column) if column.dtype == pl.String else column for column in rows])
        yield safe.write_csv(include_header=False).encode()


def write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Write frames with the same columns to one file, holding only one of them in memory at a time."""
    with tempfile.TemporaryDirectory() as folder:
        paths: list[str] = []
        for frame in frames:
            paths.append(f"{folder}/{len(paths)}.parquet")
            frame.write_parquet(paths[-1])
        pl.scan_parquet(paths, glob=False).sink_parquet(file)
