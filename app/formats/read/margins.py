"""Finds the rows that are not part of the table: blank rows, repeated headers, and totals and notes at the end."""

import re
from collections.abc import Iterator
from statistics import median_high

import polars as pl

from app.formats.read.grid import TOO_FEW_CELLS, Chunk, Row, all_cells, cell
from app.formats.read.header import Header

BLANK, TITLE, FOOTER, REPEATED_HEADER = "blank row", "title above the table", "footer", "repeated header"
_LONGEST_FOOTER = 1_000
_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|summe|gesamt|average|mean)( ?\(.*\))? ?:?", re.IGNORECASE)
_NOTE = re.compile(
    r"(source|notes?|totals?):|(exported|generated|printed|created) (on|by|at|from)\b|end of |page \d|"
    r"\(?\d+ (rows?|records?)\b|[*©]|# |```|[-=]{3}",
    re.IGNORECASE,
)


def with_margins(chunks: Iterator[Chunk], header: Header, ids: list[int], hand_edited: bool) -> Iterator[Chunk]:
    """Add the column `skip`: why a row is no part of the table, or null."""
    empty = pl.all_horizontal(all_cells().is_null())
    if not hand_edited:
        blank = pl.when(empty & pl.col("fault").is_null()).then(pl.lit(BLANK))
        yield from ((frame.with_columns(skip=blank), share) for frame, share in chunks)
        return
    skip = pl.when(empty & pl.col("fault").fill_null(TOO_FEW_CELLS).eq(TOO_FEW_CELLS)).then(pl.lit(BLANK))
    if header.present and (named := [(at, name) for at, name in enumerate(header.names) if name][:3]):
        repeated = pl.all_horizontal(cell(at).str.strip_prefix("\ufeff") == name for at, name in named)
        skip = skip.when(repeated).then(pl.lit(REPEATED_HEADER))  # type: ignore[assignment]
    usual_fill = median_high(sum(map(bool, row[2:])) for row in header.sample.iter_rows())
    for frame, share, is_last in _marking_last(chunks):
        footer = _footer_line(frame, ids, usual_fill) if is_last else None
        reason = skip if footer is None else skip.when(pl.col("line") >= footer).then(pl.lit(FOOTER))
        yield frame.with_columns(skip=reason), share


def _marking_last(chunks: Iterator[Chunk]) -> Iterator[tuple[pl.DataFrame, float, bool]]:
    """Yield the chunks with a flag on the last, recut so that the last holds the whole of any footer."""
    held: Chunk | None = None
    for frame, share in chunks:
        if held:
            cut = max(0, held[0].height - max(0, _LONGEST_FOOTER - frame.height))
            yield held[0].head(cut), held[1], False
            frame = pl.concat([held[0].slice(cut), frame])
        held = frame, share
    if held:
        yield *held, True


def _footer_line(frame: pl.DataFrame, ids: list[int], usual_fill: int) -> int | None:
    """Return the footer's first line: the topmost total or note among the last rows that are too empty to be data."""
    start: int | None = None
    below: Row | None = None
    for line, fault, *cells in frame.tail(_LONGEST_FOOTER).reverse().iter_rows():
        row = Row(line, cells, fault)
        if not row.filled:
            if below and " " in below.filled[0]:  # prose, set apart by a blank row
                start = below.line
            continue
        first = row.filled[0]
        has_ids = len(ids) > 1 and not fault and all(cells[at] for at in ids)
        if _TOTAL.fullmatch(first) and len(cells) > 1 and all(re.search(r"\d", each) for each in row.filled[1:]):
            start = line
        elif has_ids or len(cells) == 1 or len(row.filled) > max(usual_fill / 2, 2 if fault else 1):
            break
        elif _NOTE.match(first) or (fault == TOO_FEW_CELLS and len(first.split()) > 2):
            start = line
        below = row
    return start
