"""Separated text. polars parses regular blocks whole; an irregular block is parsed line by line."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from functools import partial
from itertools import islice

import polars as pl

from app.formats.read import grid
from app.formats.read.grid import Chunk, Grid, Row
from app.formats.read.headings import count_known
from app.formats.read.options import MAX_COLUMNS, ReadOptions
from app.formats.read.text import TextFile

_SEPARATORS = ["::", "\t", ";", "|", ",", " "]  # a tie goes to the earlier, which is less likely to be content
_STAND_IN = "\x1f"  # CSV parsers take separators of one byte
_UNCLOSED_QUOTE = "a quote that is not closed"
# Exports guard cells so that a spreadsheet does not run them as formulas ('=x) or drop leading zeros (="007", '007).
_FORMULA = r"(?:\s*[=+\-@＝＋－＠]|[\t\n])"
_GUARDED = rf"""^(?:'({_FORMULA}(?s:.*)|[0-9][0-9 -]*)|="([^"]*)")$"""
_ANY_GUARD = re.compile(f"'(?:{_FORMULA}|[0-9])")


def delimited_grid(file: TextFile, options: ReadOptions) -> Grid:
    declared = re.match(r'"?sep=(.)"?\n', file.start)
    separator = options.separator or (declared[1] if declared else _separator(file.start, options))
    head = _head(file.start, separator)
    return Grid("text", head, partial(_chunks, file, separator), encoding=file.encoding, separator=separator)


def _separator(start: str, options: ReadOptions) -> str:
    def fit(separator: str) -> tuple[int, float]:
        rows = [row for row in _head(start, separator) if row.filled]
        if not rows:
            return 0, 0.0
        width, count = max(Counter(len(row.cells) for row in rows).items(), key=lambda pair: pair[::-1])
        named = max(count_known(row.cells[:MAX_COLUMNS], options) for row in rows if len(row.cells) == width)
        evenness = count / len(rows) * (0.3 if separator == " " else 1.0)  # ordinary text has spaces
        return named, evenness if width > 1 else 0.0

    fits = {separator: fit(separator) for separator in _SEPARATORS if separator in start or separator == ","}
    if any(all(each) for separator, each in fits.items() if separator != " "):
        fits.pop(" ", None)  # the words of headings such as `Variant Price` are known names too
    best = max(fits, key=fits.__getitem__)
    return best if fits[best][1] else ","


def _head(start: str, separator: str) -> list[Row]:
    block, mark = _one_byte(start, separator)
    rows = islice(_split(_lines(block), 1, mark, iter(())), grid.HEAD_ROWS)
    return [row._replace(cells=[(cell or "").strip() or None for cell in row.cells]) for row in rows]


def _one_byte(block: str, separator: str) -> tuple[str, str]:
    if len(separator.encode()) == 1:
        return block, separator
    return block.replace(separator, _STAND_IN), _STAND_IN


def _lines(block: str) -> deque[str]:
    return deque(block.removesuffix("\n").split("\n"))


def _chunks(file: TextFile, separator: str, first_line: int, width: int) -> Iterator[Chunk]:
    mark = _one_byte("", separator)[1]
    blocks = ((_one_byte(block, separator)[0], share) for block, share in file.line_blocks())
    following = (block for block, _ in blocks)
    line = 1
    for block, share in blocks:
        if line < first_line:
            *above, block = block.split("\n", first_line - line)
            line += len(above)
        if not block:
            continue
        cells = _regular(block, mark, width)
        whole = [] if cells is None else [(grid.numbered(cells, line, width), line + cells.height)]
        frames = whole or _irregular(block, line, mark, width, following)
        guarded = '="' in block or ("'" in block and _ANY_GUARD.search(block))
        for frame, line in frames:  # noqa: B007 - the last value numbers the next block
            text = grid.all_cells()
            if mark != separator and '"' in block:
                frame = frame.with_columns(text.str.replace_all(mark, separator, literal=True))
            frame = grid.tidied(frame, strip=True)
            yield (frame.with_columns(text.str.replace(_GUARDED, "${1}${2}")) if guarded else frame), share


def _regular(block: str, mark: str, width: int) -> pl.DataFrame | None:
    """Return the block's cells, or None unless each line is one row and all rows are equally long."""
    quoted = '"' in block
    if quoted and (block.count('"') % 2 or f'{mark} "' in block):
        return None
    lines, marks = block.count("\n"), block.count(mark)
    if marks < lines * (width - 1):
        return None
    try:
        # The leading line keeps polars from taking the first cell's bytes for a compression signature.
        length = max(width, 1 + marks // lines) if not quoted else width
        source = (mark.join(map(str, range(length))) + "\n" + block).encode()
        cells = pl.read_csv(source, separator=mark, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    if quoted:
        marks -= sum(cells.select(pl.all().str.count_matches(mark, literal=True).sum()).row(0))
    if cells.height != lines or marks != lines * (cells.width - 1):
        return None
    return None if mark == " " and any(cells.null_count().row(0)) else cells


def _irregular(
    block: str, line: int, mark: str, width: int, following: Iterator[str]
) -> Iterator[tuple[pl.DataFrame, int]]:
    """Yield frames of the block's rows, each with the number of the next line."""
    rows = _split(_lines(block), line, mark, following)
    while batch := list(islice(rows, grid.rows_per_batch(width))):
        last = batch[-1]
        after = last.line + 1 + sum(cell.count("\n") for cell in last.filled)
        yield grid.frame_of([_with_width_fault(row, width) for row in batch], width), after


def _with_width_fault(row: Row, width: int) -> Row:
    if len(row.cells) == width or row.fault:
        return row
    if len(row.cells) < width:
        return row._replace(fault=grid.TOO_FEW_CELLS)
    return row._replace(fault=grid.TOO_MANY_CELLS) if any(cell and cell.strip() for cell in row.cells[width:]) else row


def _split(lines: deque[str], number: int, mark: str, following: Iterator[str]) -> Iterator[Row]:
    """Split lines into rows. A quoted cell may span several lines, and continue into the following blocks."""
    while lines:
        if '"' not in lines[0]:
            text = lines.popleft()
            yield Row(number, text.split(None if mark == " " else mark))
            number += 1
            continue
        taken: list[str] = []
        source = (text.strip(" ") if mark == " " else text for text in _take(lines, following, taken))
        try:
            reader = csv.reader((text + "\n" for text in source), delimiter=mark, skipinitialspace=True, strict=True)
            yield Row(number, next(reader))
            number += len(taken)
        except csv.Error:
            lines.extendleft(reversed(taken[1:]))
            yield _split_unquoted(taken[0], number, mark)
            number += 1


def _take(lines: deque[str], following: Iterator[str], taken: list[str]) -> Iterator[str]:
    while True:
        if not lines:
            if (block := next(following, None)) is None:
                return
            lines.extend(_lines(block))
        taken.append(lines.popleft())
        yield taken[-1]


def _split_unquoted(text: str, number: int, mark: str) -> Row:
    """Split a line whose quotes are part of its text, as in `"Weird Al" Live`."""
    cells = [re.sub(r'^\s*"([^"]*)"\s*$', r"\1", cell) for cell in text.split(mark)]
    unclosed = any(cell.lstrip().startswith('"') and cell.count('"') % 2 for cell in cells)
    return Row(number, cells, _UNCLOSED_QUOTE if unclosed else None)
