"""Finds where a table starts, and what its columns are called."""

import re
from collections import Counter
from dataclasses import dataclass, field
from statistics import median_high

import polars as pl

from app.errors import BadInput
from app.formats.read.grid import Grid, Row, check_width, frame_of
from app.formats.read.headings import count_known, key
from app.formats.read.options import Ambiguous, ReadOptions

_NUMBER_OR_DATE = re.compile(r"[-+$£€]?\d[\d.,:/\-T ]*Z?")
_MOST_TITLE_ROWS = 50
_NO_ROWS = {"json": "JSON must be a list with an object per row."}


@dataclass(frozen=True)
class Header:
    names: list[str]  # empty where the file leaves a column unnamed
    present: bool
    first_line: int  # of the data
    sample: pl.DataFrame  # the first rows of data, as a chunk's frame
    above: list[Row] = field(default_factory=list)


def find_header(grid: Grid, options: ReadOptions) -> Header:
    rows = [row for row in grid.head if row.filled]
    if not rows:
        raise BadInput("The file has no rows of data at its start. " + _NO_ROWS.get(grid.form, "Export it again."))
    if grid.names is not None:
        return Header(_renamed(grid.names, options), True, 1, frame_of(rows, len(grid.names)))
    check_width(min(len(row.filled) for row in rows[:2]), options)
    start, height = _locate(rows, options)
    top, body = rows[start : start + height], rows[start + height :]
    if not body:
        raise BadInput("The file has a header but no rows. Export it again with its data.")
    width = _width(top, body)
    check_width(width, options)
    names = [_joined([row.cells[at] for row in top if at < len(row.cells)], options) for at in range(width)]
    above = [row for row in grid.head if row.line < body[0].line and row not in top]
    return Header(_renamed(names, options), bool(top), body[0].line, frame_of(body, width), above)


def _locate(rows: list[Row], options: ReadOptions) -> tuple[int, int]:
    """Return the index of the table's first row, and how many rows the header takes."""
    named = None if options.header_rows == 0 else _by_names(rows, options)
    start = _below_titles(rows, options) if named is None else named
    if options.header_rows is not None:
        # The familiar names may be the header's lower line, under a line of group names.
        end = start + 1
        while end < min(start + options.header_rows, len(rows)) and _has_no_values(rows[end]):
            end += 1
        return (max(0, end - options.header_rows) if options.header_rows and named else start), options.header_rows
    if named is None and (options.names or not (options.wide or _is_unfamiliar_header(rows[start:]))):
        return start, 0
    if _is_second_header_line(rows[start], rows[start + 1 :]):
        first, second = rows[start : start + 2]
        raise Ambiguous(
            f"The file seems to have a two-line header: line {second.line} ({', '.join(second.filled[:3])}) "
            f"may continue the column names of line {first.line}, or be the first row.",
            "header_rows",
            ["2", "1"],
        )
    return start, 1


def _by_names(rows: list[Row], options: ReadOptions) -> int | None:
    counts = [count_known(row.cells, options) for row in rows[:_MOST_TITLE_ROWS]]
    at = counts.index(max(counts))
    row = rows[at]
    if counts[at] > 1 and (at == 0 or _has_no_values(row) or options.wide):
        return at
    # A single known name could also be a value, or a label in a title.
    if not counts[at] or _is_title(row, _usual_fill(rows, options)):
        return None
    set_apart = all(len(above.filled) < len(row.filled) for above in rows[:at]) or row.line > rows[at - 1].line + 1
    return at if set_apart and (options.wide or not _is_value(row.filled[0])) and not _repeats(row, rows) else None


def _repeats(row: Row, rows: list[Row]) -> bool:
    """Whether the row's last cell is a value that other, different rows have too."""
    return any(other.cells != row.cells and other.filled[-1] == row.filled[-1] for other in rows)


def _usual_fill(rows: list[Row], options: ReadOptions) -> int:
    fills = [len(row.filled) for row in rows]
    return max(fills) if options.wide else median_high(fills)


def _below_titles(rows: list[Row], options: ReadOptions) -> int:
    usual = _usual_fill(rows, options)
    if options.names or options.header_rows == 0:  # with no header to mark the start, a sparse row may well be data
        return next((at for at, row in enumerate(rows) if not _is_lone_phrase(row, usual)), 0)
    return next((at for at, row in enumerate(rows) if not _is_title(row, usual)), 0)


def _is_lone_phrase(row: Row, usual_fill: int) -> bool:
    return len(row.filled) == 1 < usual_fill and " " in row.filled[0]


def _is_title(row: Row, usual_fill: int) -> bool:
    first = row.filled[0]
    if (first.endswith(":") and len(row.filled) <= 2) or first.startswith("# "):
        return True
    return len(row.filled) < 0.6 * usual_fill and not _is_value(first)


def _is_value(cell: str) -> bool:
    return bool(_NUMBER_OR_DATE.fullmatch(cell))


def _has_no_values(row: Row) -> bool:
    return not any(map(_is_value, row.filled))


def _is_unfamiliar_header(rows: list[Row]) -> bool:
    return _has_no_values(rows[0]) and not (len(rows) > 1 and _same_sort_of_code(rows[0], rows[1]))


def _same_sort_of_code(row: Row, below: Row) -> bool:
    """Whether both rows start with codes such as U17 and U203."""
    first, second = (re.sub(r"\d+", "0", each.filled[0]) for each in (row, below))
    return first == second and "0" in first


def _is_second_header_line(header: Row, rest: list[Row]) -> bool:
    """Whether the next row has no numbers, but has words above columns of numbers."""
    if len(rest) < 2 or not _is_unfamiliar_header(rest) or rest[0].cells == header.cells:
        return False
    row, below = rest[0], rest[1:21]
    misfits = 0
    for at, word in enumerate(row.cells):
        values = [value for other in below if at < len(other.cells) and (value := other.cells[at])]
        if word and values and key(word) not in ("", "na", "nan", "null", "none") and all(map(_is_value, values)):
            misfits += 1
    return misfits > 1 or (misfits == 1 and not (row.cells[0] and all(header.cells)))


def _width(top: list[Row], body: list[Row]) -> int:
    """Return the header's length, or else the commonest row length, without trailing empty columns."""
    lengths = Counter(len(row.cells) for row in body)
    width = max(len(row.cells) for row in top) if top else lengths.most_common(1)[0][0]
    used = (at for row in top + body for at, cell in enumerate(row.cells[:width], 1) if cell)
    return max(used, default=1)


def _joined(parts: list[str | None], options: ReadOptions) -> str:
    """Join a column's header cells into one name. If only one part is a known name, drop the unit or group."""
    words = [" ".join(part.split()) for part in parts if part]
    familiar = [word for word in words if count_known([word], options)]
    whole = " ".join(words)
    return familiar[-1] if familiar and not count_known([whole], options) else whole


def _renamed(found: list[str], options: ReadOptions) -> list[str]:
    if len(options.names) > len(found):
        raise BadInput(
            f"`names` lists {len(options.names)} columns, but the file has {len(found)}. Check it and `separator`."
        )
    return [name.replace("\0", "") for name in (*options.names, *found[len(options.names) :])]
