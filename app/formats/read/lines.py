"""Reads the rows of a table of interactions: who, what, how many, when, and what the receipt says."""

import polars as pl

from app.formats.read.clocks import date_and_time, zone_column
from app.formats.read.columns import NO_TEXT, Columns
from app.formats.read.conventions import Conventions, check_unit_prices, currency_column
from app.formats.read.destination import Destination
from app.formats.read.grid import Grid, cell
from app.formats.read.numbers import to_numbers
from app.formats.read.options import FOR_GOOD, FOR_NOW, MONEY, RECEIPT_COLUMNS, ReadOptions
from app.formats.read.report import EXAMPLES, Layout
from app.formats.read.rows import NOT_A_NUMBER, NOT_A_TIME, RowReader, encoded, fault, is_kept, skip
from app.formats.read.statuses import CANCELLED, FAILED, NO_PURCHASE, RETURNED, Statuses
from app.formats.read.times import TIME
from app.formats.read.values import NOTHING, as_written, without_currency

_NO_TIME = [
    *NOTHING,
    "NaT",
    "0000-00-00",
    "0000-00-00 00:00:00",
    "0001-01-01T00:00:00Z",
    "0001-01-01 00:00:00 +0000 UTC",
]
_CANCELLED_AS = {CANCELLED: FOR_GOOD, FAILED: FOR_NOW}
_LARGEST_VALUE = 1e15
_OFF_SCALE = "a rating outside the dataset's scale"
_FOREIGN = "Lines in another currency than {} count as purchases, but have no price or amount."


class LineReader(RowReader):
    def __init__(
        self,
        grid: Grid,
        columns: Columns,
        options: ReadOptions,
        conventions: Conventions,
        destination: Destination,
        layout: Layout,
    ) -> None:
        super().__init__(grid, columns, options)
        self._conventions, self._scale = conventions, destination.scale
        self._currency = destination.currency or layout.currency
        self._statuses = None if options.wide else Statuses(columns, options)
        self._previous: pl.DataFrame | None = None
        self._has_begun = False

    def read(self, frame: pl.DataFrame) -> pl.DataFrame:
        frame = self._begin(frame).with_columns(**self._of_the_order())
        frame = self._unpivoted(frame) if self._options.wide else self._as_lines(frame)
        if self._statuses:
            frame = skip(
                frame.with_columns(status=self._statuses.meaning()), pl.col("status") == NO_PURCHASE, NO_PURCHASE
            )
        frame = skip(frame, pl.col("user").is_null(), "no customer")
        frame = skip(frame, pl.col("item").is_null(), "no item")
        frame = self._with_time(self._with_value(self._check_ids(frame, "user", "item")))
        frame = self._drop_rejected(frame)
        if self._options.wide:
            return frame.select("user", "item", "value", "timestamp", extra=NO_TEXT)
        frame = self._with_cancelled(frame) if self._statuses else frame
        typed, extras = self._receipt(frame)
        frame = frame.with_columns(*typed, extra=encoded(extras))
        lines = frame.select(
            "user", "item", "value", "timestamp", *(each.name for each in typed), "extra", pl.col("^cancelled$")
        )
        if not self._has_begun:
            check_unit_prices(lines, self._columns, self._options)
        self._has_begun = True
        return lines

    def _of_the_order(self) -> dict[str, pl.Expr]:
        """The cells that an order's later lines may leave blank."""
        columns = self._columns
        guest = columns.named(columns.export.guest) if "user" not in self._options.columns else []
        unnamed = pl.concat_str(map(cell, guest), separator=", ") if len(guest) > 1 else NO_TEXT
        zone, currency = zone_column(columns), currency_column(columns)
        found = {
            "user": pl.coalesce(self._ids("user"), unnamed) if guest else self._ids("user"),
            "when": date_and_time(columns),
        }
        if zone is not None and not self._options.wide:
            found["zone"] = cell(zone)
        return found | (
            {} if currency is None or not self._currency else {"currency": cell(currency).str.to_uppercase()}
        )

    def _as_lines(self, frame: pl.DataFrame) -> pl.DataFrame:
        value = self._columns.cell("rating" if self._columns.kind == "ratings" else "quantity")
        frame = frame.with_columns(item=self._ids("item"), text=value)
        if not (self._grid.hand_edited and "order" in self._columns.roles):
            return frame
        own = frame.select("user", "when", pl.col("^(currency|zone)$"), order=self._columns.cell("order"))
        lines = own if self._previous is None else pl.concat([self._previous, own])
        order = pl.col("order")
        continues = (order == order.shift()).fill_null(False)
        for name in own.columns[:-1]:
            source = pl.when(~continues | pl.col(name).is_not_null()).then(pl.int_range(pl.len())).forward_fill()
            lines = lines.with_columns(pl.col(name).gather(source))
        self._previous = lines.tail(1)
        return frame.with_columns(lines.tail(frame.height).drop("order"))

    def _with_cancelled(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A cancelled line counts as skipped. It is passed on if its order number can find an earlier one."""
        status, value = pl.col("status"), pl.col("value")
        is_off = status.is_in(list(_CANCELLED_AS)).fill_null(False)
        if len(lines := frame.filter(is_off)["line"]):
            self.tally.skip(CANCELLED, len(lines), lines.head(EXAMPLES).to_list())
        return frame.with_columns(
            value=pl.when(status == RETURNED).then(-value.abs()).otherwise(value),
            cancelled=status.replace_strict(_CANCELLED_AS, default=None, return_dtype=pl.Int32),
        ).filter(~is_off | self._columns.cell("order").is_not_null())

    def _receipt(self, frame: pl.DataFrame) -> tuple[list[pl.Series], dict[str, pl.Expr]]:
        """A line's typed columns, and its attributes."""
        typed, extras = [], self._attributes()
        for role in (role for role in RECEIPT_COLUMNS if role in extras):
            text = frame.select(extras.pop(role).alias(role)).to_series()
            if role not in MONEY:
                typed.append(text)
                continue
            is_plain = text.cast(pl.Float64, strict=False).null_count() == text.null_count()
            bare = self._unless_foreign(frame, text if is_plain else without_currency(text))
            typed.append(numbers := self._conventions.money(bare, frame["line"]).alias(role))
            if (has_more := (bare != text) | (numbers.is_null() & ~text.is_in(NOTHING))).any():
                extras[as_written(role)] = pl.when(has_more).then(text)
                self.attribute_names[as_written(role)] = None
        return typed, extras

    def _unless_foreign(self, frame: pl.DataFrame, text: pl.Series) -> pl.Series:
        if "currency" not in frame:
            return text
        is_foreign = (frame["currency"].str.contains("^[A-Z]{3}$") & (frame["currency"] != self._currency)).fill_null(
            False
        )
        if is_foreign.any() and (note := _FOREIGN.format(self._currency)) not in self._columns.notes:
            self._columns.notes.append(note)
        return text.set(is_foreign, None)

    def _unpivoted(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return a row for each cell of a wide sheet. A line that is skipped or unreadable as a whole stays one row."""
        items = {str(at): item for item, at in self._columns.extras.items()}
        kept = ["line", "fault", "skip", "culprit", "user", "when"]
        cells = frame.unpivot(list(items), index=kept, variable_name="item", value_name="text")
        cells = cells.filter(is_kept() | (pl.col("item") == next(iter(items))))
        return cells.with_columns(pl.col("item").replace_strict(items)).sort("line", maintain_order=True)

    def _with_value(self, frame: pl.DataFrame) -> pl.DataFrame:
        text, value, ratings = pl.col("text"), pl.col("value"), self._columns.kind == "ratings"
        absent = "no rating" if ratings else "no quantity"
        if ratings or self._options.wide:
            frame = skip(frame, text.is_null(), absent)
        elif self._grid.form == "xlsx" and "quantity" in self._columns.roles:  # error cells arrive empty
            frame = fault(frame, text.is_null(), "a quantity that is empty or a formula error", "text")
        if marker := self._options.not_rated:
            frame = skip(frame, text.str.to_lowercase() == marker.strip().lower(), absent)
        numbers = self._conventions.numbers(_where_kept(frame, text), frame["line"])
        frame = frame.with_columns(value=numbers)
        if marker and (number := to_numbers(pl.Series([marker]), None)[0]) is not None:
            frame = skip(frame, value == number, absent)
        if self._options.wide and not ratings:
            frame = skip(frame, value == 0, absent)
        unusable = text.is_not_null() & (value.abs() > _LARGEST_VALUE).fill_null(True)
        frame = fault(frame, unusable, NOT_A_NUMBER, "text")
        if ratings and self._scale:
            reason = f"{_OFF_SCALE} of {self._scale[0]:g} to {self._scale[1]:g}"
            frame = fault(frame, ~value.is_between(*self._scale), reason, "text")
        return frame.with_columns(value.fill_null(1.0))

    def _with_time(self, frame: pl.DataFrame) -> pl.DataFrame:
        if "timestamp" not in self._columns.roles:
            return frame.with_columns(timestamp=pl.lit(None, TIME))
        text = _where_kept(frame, pl.when(~pl.col("when").is_in(_NO_TIME)).then("when"))
        times = self._conventions.times(text, frame["line"], frame.get_column("zone", default=None))
        frame = frame.with_columns(timestamp=times)
        return fault(frame, pl.lit(text.is_not_null() & times.is_null()), NOT_A_TIME, "when")


def _where_kept(frame: pl.DataFrame, text: pl.Expr) -> pl.Series:
    return frame.select(pl.when(is_kept()).then(text)).to_series()
