"""Find a file's decimal mark and date order: from the options, else from its values, else by raising Ambiguous."""

from collections.abc import Callable, Iterator

import polars as pl

from app.formats.read.grid import Grid
from app.formats.read.numbers import AMBIGUOUS_NUMBER, infer_decimal, normalised, to_numbers
from app.formats.read.options import RECEIPT_COLUMNS, Ambiguous, DateOrder, DecimalMark, ReadOptions
from app.formats.read.report import Layout
from app.formats.read.roles import Columns
from app.formats.read.times import NEEDS_ORDER, Numbering, numbering_of, orders_possible, to_times

Scan = Callable[[], Iterator[pl.Series]]  # one column, through the whole file


def attribute_marks(grid: Grid, columns: Columns, options: ReadOptions) -> dict[int, DecimalMark]:
    """Return the decimal mark for each attribute column whose own values are ambiguous, such as 1.250 and 3.400.

    These columns are normalised on import, since the rest of the file is not available when they are used.
    """
    if not grid.hand_edited or (options.decimal is None and grid.separator in (None, ",", "::")):
        return {}
    doubtful = [
        at
        for name, at in columns.extras.items()
        if name not in RECEIPT_COLUMNS
        and (text := columns.values(at)).str.contains(AMBIGUOUS_NUMBER).any()
        and infer_decimal(text) is None
        and normalised(text, ".").count() > 0.9 * text.len()
    ]
    if not doubtful:
        return {}
    decimal = options.decimal or infer_decimal(pl.concat(text.rename("") for text in columns.sample))
    if decimal is None and grid.separator == ";":
        problem = f"The numbers in {columns.names[doubtful[0]]!r} could have decimal marks or thousands separators."
        raise Ambiguous(problem, "decimal", [".", ","])
    return dict.fromkeys(doubtful, decimal) if decimal else {}


class Conventions:
    """Parses the value and time columns batch by batch, and records the conventions it finds in the layout."""

    def __init__(self, layout: Layout, options: ReadOptions, unit: str, numbers: Scan, dates: Scan) -> None:
        self._layout, self._unit = layout, unit
        self._scan_numbers, self._scan_dates = numbers, dates
        self._numbering: Numbering | None = None
        self._money_mark = options.decimal
        layout.decimal, layout.date_order = options.decimal, options.date_order

    def numbers(self, text: pl.Series, lines: pl.Series) -> pl.Series:
        if self._layout.decimal is None and text.str.contains("[.,]").any():
            self._layout.decimal = infer_decimal(text) or self._decimal_elsewhere(text, lines)
        return to_numbers(text, self._layout.decimal or ".")

    def money(self, text: pl.Series, lines: pl.Series) -> pl.Series:
        """A column of money may have its own decimal mark: a shop's software formats it, and not the quantities."""
        if self._money_mark is None and text.str.contains("[.,]").any():
            self._money_mark = infer_decimal(text) or self._layout.decimal or self._decimal_elsewhere(text, lines)
        return to_numbers(text, self._money_mark or ".")

    def times(self, text: pl.Series, lines: pl.Series) -> pl.Series:
        if self._numbering is None:
            self._numbering = numbering_of(text)
            if self._numbering == "spreadsheet":
                self._layout.notes.append("The times were read as a spreadsheet's day numbers.")
        times = to_times(text, self._layout.date_order, self._numbering or "unix")
        if self._layout.date_order is None and times.null_count() > text.null_count():
            undecided = text.str.contains(NEEDS_ORDER)
            if undecided.any():
                self._layout.date_order = self._date_order(self._first(text, lines, undecided))
                return self.times(text, lines)
        return times

    def _decimal_elsewhere(self, text: pl.Series, lines: pl.Series) -> DecimalMark | None:
        doubtful = text.str.contains(AMBIGUOUS_NUMBER)
        if not doubtful.any():
            return None
        # Numeric cells use a decimal point, and so do machine-written files.
        separator = self._layout.separator
        expects_point = separator in (None, ",", "::") or ("rating" in self._layout.roles and separator != ";")
        if expects_point and not text.filter(doubtful).str.contains(",", literal=True).any():
            return "."
        if shown := next(filter(None, map(infer_decimal, self._scan_numbers())), None):
            return shown
        problem = f"{self._first(text, lines, doubtful)} could have a decimal mark or a thousands separator."
        raise Ambiguous(problem, "decimal", [".", ","])

    def _date_order(self, example: str) -> DateOrder:
        days = pl.Series(dtype=pl.String)
        for text in self._scan_dates():
            found = text.str.extract(rf"({NEEDS_ORDER}[0-9]*)").drop_nulls().unique()
            days = pl.concat([days, found.rename("")]).unique()
        orders = orders_possible(days)
        if len(orders) == 1:
            return orders[0]
        if orders and all(to_times(days, order, "unix").equals(to_times(days, orders[0], "unix")) for order in orders):
            return orders[0]
        problem = f"{example} could be {' or '.join(orders)}, and no other date settles it."
        if not orders:
            problem = f"{example} is among dates of which some are day-first and some month-first."
        raise Ambiguous(problem, "date_order", list(orders) or ["day-first", "month-first"])

    def _first(self, text: pl.Series, lines: pl.Series, where: pl.Series) -> str:
        at = where.arg_true()[0]
        return f"{text[at][:60]!r} on {self._unit} {lines[at]}"
