"""The common form of every file: numbered rows of text cells."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from app.errors import TooLarge
from app.formats.read.options import MAX_COLUMNS, MAX_WIDE_COLUMNS, ReadOptions
from app.formats.read.report import Form

HEAD_ROWS = 200
BATCH_ROWS = 200_000
BATCH_CELLS = 2_000_000

TOO_MANY_CELLS = "more cells than the table has columns"
TOO_FEW_CELLS = "fewer cells than the table has columns"

Cells = Sequence[str | None]


class Row(NamedTuple):
    line: int
    cells: Cells
    fault: str | None = None

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


# A frame of `line`, `fault` and the cells "0", "1", ... (null when empty), with the share of the file read so far.
Chunk = tuple[pl.DataFrame, float]


@dataclass(frozen=True)
class Grid:
    form: Form
    head: list[Row]
    chunks: Callable[[int, int], Iterator[Chunk]]  # (first line, width); each call reads the file anew
    names: list[str] | None = None  # for formats that store column names separately from the rows
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None

    @property
    def hand_edited(self) -> bool:
        """Whether a person may have laid it out, with titles, totals and stray spaces."""
        return self.names is None

    @property
    def unit(self) -> str:
        return {"text": "line", "jsonl": "line", "json": "record"}.get(self.form, "row")


def cell(position: int) -> pl.Expr:
    return pl.col(str(position))


def all_cells() -> pl.Expr:
    return pl.exclude("line", "fault")


def rows_per_batch(width: int) -> int:
    return max(1, min(BATCH_ROWS, BATCH_CELLS // max(width, 1)))


def check_width(width: int, options: ReadOptions) -> None:
    limit = MAX_WIDE_COLUMNS if options.wide else MAX_COLUMNS
    if width > limit:
        raise TooLarge(
            f"The file has {width:,} columns; the limit is {MAX_COLUMNS:,}, or {MAX_WIDE_COLUMNS:,} with `wide`. "
            "Remove the columns that are not needed."
        )


def frame_of(rows: Sequence[Row], width: int) -> pl.DataFrame:
    """Build a chunk's frame from rows of any length. Cells past `width` are dropped."""
    padded = ([*row.cells[:width], *[None] * (width - len(row.cells))] for row in rows)
    columns = list(zip(*padded, strict=True)) or [()] * width
    return pl.DataFrame(
        [
            pl.Series("line", [row.line for row in rows], pl.Int64),
            pl.Series("fault", [row.fault for row in rows], pl.String),
            *(pl.Series(str(position), column, pl.String) for position, column in enumerate(columns)),
        ]
    )


def numbered(cells: pl.DataFrame, first_line: int, width: int) -> pl.DataFrame:
    """Build a chunk's frame from consecutive rows of text. A row with a value past `width` gets a fault."""
    beyond = [pl.nth(position).str.strip_chars() != "" for position in range(width, cells.width)]
    return cells.select(
        pl.int_range(first_line, first_line + cells.height, dtype=pl.Int64).alias("line"),
        pl.when(pl.any_horizontal(False, *beyond)).then(pl.lit(TOO_MANY_CELLS)).alias("fault"),
        *(pl.nth(position).alias(str(position)) for position in range(width)),
    )


def tidied(frame: pl.DataFrame, strip: bool) -> pl.DataFrame:
    text = all_cells().str.strip_chars() if strip else all_cells()
    return frame.with_columns(text).with_columns(pl.when(all_cells() != "").then(all_cells()).name.keep())


def head_of(frame: pl.DataFrame) -> list[Row]:
    return [Row(line, cells, fault) for line, fault, *cells in frame.head(HEAD_ROWS).iter_rows()]
