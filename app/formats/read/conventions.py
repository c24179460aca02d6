"""Find a file's decimal mark, date order and currency: from the options, else its values, else by asking."""

import re
from collections.abc import Callable, Iterator

import polars as pl

from app.errors import BadInput
from app.formats.money import SIGN, currency_of
from app.formats.read.clocks import zone_named
from app.formats.read.columns import Columns
from app.formats.read.grid import Grid
from app.formats.read.headings import LINE_TOTAL, reads_as
from app.formats.read.numbers import AMBIGUOUS_NUMBER, infer_decimal, normalised, to_numbers
from app.formats.read.options import RECEIPT_COLUMNS, Ambiguous, DateOrder, DecimalMark, ReadOptions
from app.formats.read.report import Layout
from app.formats.read.times import (
    NEEDS_ORDER,
    TIME,
    Numbering,
    is_local,
    numbering_of,
    orders_possible,
    parted,
    to_times,
)
from app.formats.read.values import without_currency

Scan = Callable[[], Iterator[pl.Series]]  # one column, through the whole file
_NOTES = {
    "spreadsheet": "The times were read as a spreadsheet's day numbers.",
    "days": "The days are only numbered, so day 0 was taken as 1 January 1970.",
}
_UNKNOWN_ZONE = "Some lines name a time zone that is not known, so they were read in the dataset's."


def attribute_marks(grid: Grid, columns: Columns, options: ReadOptions) -> dict[int, DecimalMark]:
    """Return the decimal mark for each attribute column whose own values are ambiguous, such as 1.250 and 3.400.

    These columns are normalised on import, since the rest of the file is not available when they are used.
    """
    doubtful = [
        at
        for name, at in columns.extras.items()
        if (name not in RECEIPT_COLUMNS or (name == "price" and options.table != "interactions"))
        and (_is_continental(grid, columns, at) or options.decimal or grid.separator not in (None, ",", "::"))
        and (text := without_currency(columns.values(at))).str.contains(AMBIGUOUS_NUMBER).any()
        and infer_decimal(text) is None
        and normalised(text, ".").count() > 0.9 * text.len()
    ]
    if not (doubtful and grid.hand_edited):
        return {}
    decimal = options.decimal or infer_decimal(without_currency(pl.concat(text.rename("") for text in columns.sample)))
    if decimal is None and (unclear := [at for at in doubtful if _is_continental(grid, columns, at)]):
        problem = f"The numbers in {columns.names[unclear[0]]!r} could have decimal marks or thousands separators."
        raise Ambiguous(problem, "decimal", [".", ","])
    return dict.fromkeys(doubtful, decimal) if decimal else {}


def _is_continental(grid: Grid, columns: Columns, at: int) -> bool:
    """Whether the column is written as it is where a comma is the decimal mark."""
    return grid.separator == ";" or columns.values(at).str.ends_with("€").any()


def currency_column(columns: Columns) -> int | None:
    return next((at for at in columns.free("(order)?currency(code)?") if columns.values(at).len()), None)


def find_currency(columns: Columns, options: ReadOptions, expected: str | None) -> str | None:
    """The commonest among the first rows: in a column of its own, in the prices, or in their heading."""
    money = [at for role, at in columns.roles.items() if role in ("price", "amount", "sale_price")]
    stated = currency_column(columns) if money else None
    signs = [] if stated is None else columns.values(stated).str.to_uppercase().to_list()
    for at in [] if signs else money:
        signs += columns.values(at).str.replace(r"^-?(\D*?)\s*[0-9.,]+\s*(\D*)$", "${1}${2}").to_list()
        signs += re.findall(rf"(?<=[ _(\[])(?:{SIGN})(?=[)\]]?$)", columns.names[at])
    codes = [code for sign in signs if re.fullmatch(SIGN, sign) and (code := currency_of(sign, expected))]
    found = expected if expected in codes else max(codes, key=codes.count, default=None)
    if expected and found not in (None, expected) and (stated is None or options.table != "interactions"):
        raise BadInput(
            f"The file's prices are in {found}, and the dataset's in {expected}. Convert them, or set its `currency`."
        )
    return found


def check_unit_prices(lines: pl.DataFrame, columns: Columns, options: ReadOptions) -> None:
    """Ask if an item's price rises in step with its quantity, as a line's total does."""
    if "price" not in lines or "amount" in options.columns or "quantity" not in columns.roles:
        return
    price, quantity = pl.col("price").log(), pl.col("value").log()
    items = (
        lines.filter(pl.col("price") > 0, pl.col("value") > 0)
        .group_by("item")
        .agg(varies=quantity.var() > 0, is_total=(price - quantity).var() < price.var() / 4)
    )
    votes, at = items.filter("varies")["is_total"], columns.roles["price"]
    if votes.sum() > 0.7 * len(votes) or reads_as(columns.names[at], LINE_TOTAL):
        name = columns.label(at)
        problem = f"{columns.names[at]!r} behaves like the total of a line, not like the price of one unit."
        raise Ambiguous(problem, "columns", [f"amount={name},price=", f"price={name},amount="])


class Conventions:
    """Parses the value and time columns batch by batch, and records the conventions it finds in the layout."""

    def __init__(
        self, layout: Layout, options: ReadOptions, unit: str, numbers: Scan, dates: Scan, zone: str | None
    ) -> None:
        self._layout, self._unit, self._zone = layout, unit, zone
        self._scan_numbers, self._scan_dates = numbers, dates
        self._numbering: Numbering | None = None
        self._money_mark = options.decimal
        self.usual_order: DateOrder | None = None  # that of the platform, for dates that do not show theirs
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

    def times(self, text: pl.Series, lines: pl.Series, zones: pl.Series | None = None) -> pl.Series:
        """In UTC. One with no offset is in the zone that `zones` names for its line, or else in the dataset's."""
        if zones is None:
            return self._in_zone(text, lines, None)
        times = pl.Series(dtype=TIME).clear(len(text))
        for name in zones.filter(text.is_not_null()).unique(maintain_order=True):
            zone = name and zone_named(name)
            if name and not zone and _UNKNOWN_ZONE not in self._layout.notes:
                self._layout.notes.append(_UNKNOWN_ZONE)
            self._layout.time_zone = self._layout.time_zone or zone
            times = times.fill_null(self._in_zone(text.set(zones.ne_missing(name), None), lines, zone))
        return times

    def days(self, text: pl.Series, lines: pl.Series) -> pl.Series:
        return self._in_zone(text, lines, "UTC").dt.date()

    def _in_zone(self, text: pl.Series, lines: pl.Series, zone: str | None) -> pl.Series:
        if self._numbering is None:
            self._numbering = numbering_of(text, reads_as(self._layout.roles.get("timestamp", ""), ".*day"))
            if self._numbering in _NOTES:
                self._layout.notes.append(_NOTES[self._numbering])
        text, numbering = parted(text) if self._numbering == "digits" else text, self._numbering or "unix"
        self._layout.local_times |= not zone and bool(is_local(text.head(1000), numbering).any())
        times = to_times(text, self._layout.date_order, numbering, zone or self._zone)
        if self._layout.date_order is None and times.null_count() > text.null_count():
            undecided = text.str.contains(NEEDS_ORDER)
            if undecided.any():
                self._layout.date_order = self._date_order(self._first(text, lines, undecided))
                return self._in_zone(text, lines, zone)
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
            text = parted(text) if self._numbering == "digits" else text
            found = text.str.extract(rf"({NEEDS_ORDER}[0-9]*)").drop_nulls().unique()
            days = pl.concat([days, found.rename("")]).unique()
        orders = orders_possible(days)
        if self.usual_order in orders:
            return self.usual_order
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
